"""Ready-made providers. Each TOML file here is an importable file, plus a `[preset]` table that describes it.

A file whose name starts with `_` holds what several presets share, and they name it as `preset.based_on`.
"""

import json
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

from pydantic import BaseModel, ConfigDict

from tasks_app.common.errors import Invalid, NotFound
from tasks_app.common.text import folded, trimmed
from tasks_app.providers.fields import tidy_base_url

ADDRESS = "address"  # the blank that is a whole URL
TRIED_WITH = {
    "server": "This preset has been run against the real server.",
    "sdk": (
        "This preset has been run against a stand-in that the vendor's own SDK accepts, "
        "but not against the live service, so probe a real id first."
    ),
    "documents": "This preset has been run only against replies that its vendor documents, so probe a real id first.",
}
BLANK = re.compile(r"<<(\w+)>>")
# Safe in a host name, a path, a query and a JMESPath string alike.
_PLAIN = re.compile(r"[A-Za-z0-9][\w-]*(?:[.:][\w-]+)*", re.ASCII)


class Blank(BaseModel):
    """Something that only the admin knows. The file has `<<name>>` wherever it goes."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    label: str
    example: str
    help: str = ""
    default: str = ""
    keys_for: dict[str, dict[str, str]] = {}  # for a value that breaks the pattern, the provider's keys that differ


class Sdk(BaseModel):
    """How a program that uses the vendor's SDK is pointed at the gateway."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    package: str  # on PyPI
    lines: str  # Python that makes `client`, with {address} for its base URL
    adds: str = ""  # the end of base_url's path, where the SDK appends that by itself
    limits: list[str] = []  # what it cannot do through the gateway

    def lines_for(self, base_url: str) -> str:
        return self.lines.replace("{address}", json.dumps(base_url.removesuffix(self.adds)))


@dataclass(frozen=True)
class Template:
    """A provider and its profiles, with blanks."""

    name: str
    fill: dict[str, Blank]
    document: dict[str, Any] = field(repr=False)

    def filled(self, values: Mapping[str, str]) -> dict[str, str]:
        """Each blank's value, tidied, or else its default."""
        faults = {key: "is not something that this preset asks for" for key in values if key not in self.fill}
        filled = {}
        for key, blank in self.fill.items():
            try:
                filled[key] = _tidy(key, trimmed(values.get(key, "")) or blank.default, blank)
            except ValueError as error:
                faults[key] = str(error)
        if faults:
            raise Invalid(faults)
        return filled

    def tables(self, values: Mapping[str, str] | None = None, name: str = "") -> dict[str, Any]:
        """The `profiles` and `providers` tables to import, with the provider called `name`."""
        filled = self.filled(values or {})
        document = _with_values(self.document, filled)
        for key, blank in self.fill.items():
            document["provider"] |= blank.keys_for.get(filled[key], {})
        return {"profiles": document["profiles"], "providers": {name or self.name: document["provider"]}}

    @property
    def example_values(self) -> dict[str, str]:
        return {key: blank.default or blank.example for key, blank in self.fill.items()}


@dataclass(frozen=True)
class Preset(Template):
    """A template, with what people are told of it."""

    title: str
    description: str
    key: str  # what the secret looks like; empty where there is none
    example_input: str  # JSON
    example_id: str
    limits: list[str]
    example_workload: str = ""
    about_costs: str = ""  # for whoever enters its prices
    tried_with: str = "documents"  # a key of TRIED_WITH
    sdk: Sdk | None = None
    no_gateway: str = ""  # why its definition turns the gateway off

    @property
    def how_far_tested(self) -> str:
        return TRIED_WITH[self.tried_with]


@cache
def all_presets() -> dict[str, Preset]:
    """By name, in the order of their titles."""
    found = []
    for file in files(__name__).iterdir():
        if file.name.endswith(".toml") and not file.name.startswith("_"):
            document = _read(name := file.name.removesuffix(".toml"))
            about = document.pop("preset")
            about["fill"] = {key: Blank(**blank) for key, blank in about.get("fill", {}).items()}
            about["sdk"] = Sdk(**about["sdk"]) if "sdk" in about else None
            found.append(Preset(name=name, document=document, **about))
    return {preset.name: preset for preset in sorted(found, key=lambda preset: preset.title.casefold())}


def preset_named(name: str) -> Preset:
    if preset := all_presets().get(folded(name)):
        return preset
    raise NotFound(f"there is no preset named {name!r}; there are {', '.join(all_presets())}")


def _read(name: str) -> dict[str, Any]:
    file = tomllib.loads(files(__name__).joinpath(f"{name}.toml").read_text(encoding="utf-8"))
    base = file["preset"].pop("based_on", None)
    own = {"preset": file["preset"], "profiles": file.get("profiles", {}), "provider": file["providers"][name]}
    return _merged(_read(base), own) if base else own


def _merged(base: Any, own: Any, key: str = "") -> Any:
    if isinstance(base, dict) and isinstance(own, dict):
        return base | {name: _merged(base.get(name), child, name) for name, child in own.items()}
    return own + base if key == "limits" and base else own


def _tidy(key: str, value: str, blank: Blank) -> str:
    if not value:
        raise ValueError("is required")
    if key == ADDRESS:
        return tidy_base_url(value)
    if len(value) > 200 or not _PLAIN.fullmatch(value):
        raise ValueError(f"must be letters, digits, dots and dashes, such as {blank.example}")
    return value


def _with_values(node: Any, values: Mapping[str, str]) -> Any:
    if isinstance(node, dict):
        return {key: _with_values(child, values) for key, child in node.items()}
    if isinstance(node, list):
        return [_with_values(child, values) for child in node]
    return BLANK.sub(lambda match: values[match[1]], node) if isinstance(node, str) else node
