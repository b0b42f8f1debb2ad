"""Reading, checking and writing the TOML file of profiles and providers. Nothing here needs an installation."""

import io
import json
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import tomli_w

from tasks_app.common.errors import Faults, Invalid
from tasks_app.common.limits import MIB
from tasks_app.common.text import plain_name
from tasks_app.providers.samples import require_passing
from tasks_app.providers.tables import ProviderTable, with_spelling_hints
from tasks_app.rules.profile import Profile

MAX_FILE_BYTES = 16 * MIB
_SECTIONS = "a file holds [profiles.NAME] and [providers.NAME] tables"
_LOOKALIKES = {
    "[“”‘’]": "curly quotes: use straight ones",
    "[\xa0\u200b\ufeff]": "an unusual space: type it again",
    "^```": "a Markdown fence: leave it out",
}
_LIST = re.compile(r"^(.+ = )\[\n((?:  [^\s\[{].*,\n)+)\]$", re.MULTILINE)
_LONGEST_LINE = 100
_ESCAPED_STRING = re.compile(r'^([\w-]+ = )(".*\\.*")$', re.MULTILINE)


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
    try:
        return tomllib.loads(text.removeprefix("\ufeff"))
    except tomllib.TOMLDecodeError as error:
        raise Invalid({"": f"is not valid TOML: {error}{_lookalike(text, error)}"}) from None
    except (RecursionError, ValueError):
        raise Invalid({"": "is not valid TOML: a value is too long or nested too deep"}) from None


def _lookalike(text: str, error: tomllib.TOMLDecodeError) -> str:
    place = re.search(r"\(at line (\d+)", str(error))
    line = text.split("\n")[int(place[1]) - 1] if place else ""
    return next((f". That line has {what}" for pattern, what in _LOOKALIKES.items() if re.search(pattern, line)), "")


def parse(text: str) -> ConfigFile:
    """Raises Invalid with every fault that the file has by itself, a broken sample included."""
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
    """As a person would write it: 60 for 60.0, a short list on one line, and JSON with no backslashes."""
    text = tomli_w.dumps(_with_whole_numbers(document), indent=2)
    return _ESCAPED_STRING.sub(_as_literal, _LIST.sub(_on_one_line, text))


def _on_one_line(found: re.Match[str]) -> str:
    items = found[2].removeprefix("  ").removesuffix(",\n").replace(",\n  ", ", ")
    line = f"{found[1]}[{items}]"
    return line if len(line) <= _LONGEST_LINE else found[0]


def _with_whole_numbers(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: child if key == "kept" else _with_whole_numbers(child) for key, child in value.items()}
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def _as_literal(line: re.Match[str]) -> str:
    text = tomllib.loads(f"value = {line[2]}")["value"]
    if "'''" in text or text.endswith("'") or not text.replace("\n", "").isprintable():
        return line[0]
    if "\n" in text:
        return f"{line[1]}'''\n{text}'''"
    return f"{line[1]}'''{text}'''" if "'" in text else f"{line[1]}'{text}'"
