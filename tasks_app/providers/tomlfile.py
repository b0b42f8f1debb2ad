"""Reading, checking and writing the TOML file of profiles and providers. Nothing here needs an installation."""

import io
import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import tomlkit
from tomlkit.items import Array, String, Table

from tasks_app.common.errors import Faults, Invalid
from tasks_app.common.limits import MIB
from tasks_app.common.lookalikes import hint_for
from tasks_app.common.text import plain_name, trimmed
from tasks_app.providers.samples import require_passing
from tasks_app.providers.tables import ProviderTable, with_spelling_hints
from tasks_app.rules.profile import Profile

MAX_FILE_BYTES = 16 * MIB
_SECTIONS = "a file holds [profiles.NAME] and [providers.NAME] tables"
_LONGEST_LINE = 100


@dataclass(frozen=True)
class ConfigFile:
    profiles: dict[str, Profile]
    providers: dict[str, ProviderTable]


def decode(content: bytes) -> str:
    if len(content) > MAX_FILE_BYTES:
        raise Invalid({"": f"is larger than {MAX_FILE_BYTES // MIB} MiB"})
    try:
        return io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content)).read()
    except UnicodeDecodeError as error:
        line = content[: error.start].count(b"\n") + 1
        raise Invalid({"": f"is not UTF-8 at line {line}: save it as UTF-8"}) from None


def loads(text: str) -> dict[str, Any]:
    """An error never quotes its line, which may hold a secret."""
    if len(text) > MAX_FILE_BYTES:
        raise Invalid({"": f"is larger than {MAX_FILE_BYTES // MIB} MiB"})
    text = text.removeprefix("\ufeff")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"\(at line (\d+)", str(error))
        line = int(place[1]) if place else text.rstrip("\n").count("\n") + 1
        raise Invalid({"": f"is not valid TOML: {error}{hint_for(text, line)}"}) from None
    except (RecursionError, ValueError):
        raise Invalid({"": "is not valid TOML: a value is too long or nested too deep"}) from None


def parse(text: str) -> ConfigFile:
    """Raises Invalid with every fault that the file has by itself, a broken sample included."""
    if not trimmed(text):
        raise Invalid({"": f"is empty: {_SECTIONS}"})
    document, parsed = loads(text), ConfigFile({}, {})
    sections: dict[str, Any] = {"profiles": (parsed.profiles, _profile), "providers": (parsed.providers, _provider)}
    with Faults() as faults:
        for section, tables in document.items():
            if section not in sections or not isinstance(tables, dict):
                faults.found[section] = f"{'must be a table' if section in sections else 'unknown key'}: {_SECTIONS}"
                continue
            found, parse_table = sections[section]
            for name, table in tables.items():
                with faults.under(f"{section}.{name}"):
                    if (plain := plain_name(name)) in found:
                        raise Invalid({"": "is given twice: names ignore case"})
                    found[plain] = parse_table(table)
    if not parsed.profiles and not parsed.providers:
        raise Invalid({"": f"defines nothing: {_SECTIONS}"})
    return parsed


def _profile(table: Any) -> Profile:
    try:
        return Profile.parse(table)
    except Invalid as error:
        raise with_spelling_hints(error, Profile) from None


def _provider(data: Any) -> ProviderTable:
    table = ProviderTable.parse(data)
    require_passing(table.definition, table.samples_with({}))
    return table


def dumps(document: Mapping[str, Any]) -> str:
    """Writes TOML as a person would: 60 for 60.0, a short list on one line, and JSON with no backslashes."""
    root = tomlkit.document()
    _fill(root, _with_whole_numbers(document))
    return tomlkit.dumps(root)


def _with_whole_numbers(value: Any) -> Any:
    """Turns 60.0 into 60, except in a sample's `kept` values, which must stay as the provider sent them."""
    if isinstance(value, Mapping):
        return {key: child if key == "kept" else _with_whole_numbers(child) for key, child in value.items()}
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return value


def _fill(table: tomlkit.TOMLDocument | Table, values: Mapping[str, Any]) -> None:
    """Adds the plain values and then the tables, since TOML needs them in that order."""
    for key, value in values.items():
        if isinstance(value, str):
            table.add(key, _string(value))
        elif isinstance(value, list | tuple):
            table.add(key, _array(key, value))
        elif not isinstance(value, Mapping):
            table.add(key, value)
    for key, value in values.items():
        if isinstance(value, Mapping):
            child = tomlkit.table()
            _fill(child, value)
            table.add(key, child)


def _string(text: str) -> String:
    """Uses a literal string where that saves backslashes, and TOML allows one."""
    escaped = tomlkit.string(text)
    can_be_literal = "'''" not in text and not text.endswith("'") and text.replace("\n", "").isprintable()
    if "\\" not in escaped.as_string() or not can_be_literal:
        return escaped
    if "\n" in text:  # starts on a line of its own; a reader drops that first line break
        return tomlkit.string(f"\n{text}", literal=True, multiline=True, escape=False)
    return tomlkit.string(text, literal=True, multiline="'" in text)


def _array(key: str, values: Sequence[Any]) -> Array:
    """Puts the items on one line if they fit, and else each on its own."""
    one_line = tomlkit.array()
    one_line.extend(values)
    if len(f"{key} = {one_line.as_string()}") <= _LONGEST_LINE:
        return one_line
    lines = tomlkit.array()
    for value in values:
        lines.add_line(value, indent="  ")
    lines.add_line(indent="")
    return lines
