"""A provider's table as someone gives it: the definition, and beside it a secret, samples and its origin."""

import difflib
import re
import typing
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import BaseModel

from tasks_app.common.errors import Faults, Invalid
from tasks_app.common.lookalikes import lookalike_in
from tasks_app.common.text import plain_name, trimmed, typed
from tasks_app.providers.auth import stored_form
from tasks_app.providers.definition import Definition
from tasks_app.providers.presets.origins import MaybeOrigin, Origin
from tasks_app.providers.samples import Sample, following_new_words

_LONGEST_SECRET = 16 * 1024
_BESIDE_THE_DEFINITION = ("secret", "samples", "preset")
# How shells, Compose, CI systems and template languages name a variable. The forms that a real key or password could
# hold count only where they are all of it.
_VARIABLE = re.compile(
    r"\$\{\{.+\}\}|\$\{[A-Za-z_][\w.]*(:?[-?=:][^}]*)?\}"
    r"|^(\w+ )?(\$[A-Z][A-Z0-9_]+|\$env:\w+|%[A-Z][A-Z0-9_]+%|\$\(.+\)|\{\{.+\}\})$"
)


@dataclass(frozen=True)
class ProviderTable:
    definition: Definition
    secret: str | None = field(repr=False)  # None keeps the stored one
    samples: dict[str, Sample | None]  # None removes the stored one
    origin: MaybeOrigin = None

    @classmethod
    def parse(cls, data: Any) -> Self:
        if not isinstance(data, dict):
            raise Invalid({"": "a provider must be a table of keys"})
        with Faults() as faults:
            with faults.under(""):
                definition = parse_definition({key: data[key] for key in data if key not in _BESIDE_THE_DEFINITION})
                secret = tidy_secret(data.get("secret"), definition)
            with faults.under("samples"):
                samples = _parse_samples(data.get("samples", {}))
            with faults.under("preset"):
                written = data.get("preset")
                origin = written if written is None or written is False else Origin.parse(written)
        return cls(definition, secret, samples, origin)

    def samples_with(self, stored: Mapping[str, Sample]) -> dict[str, Sample]:
        """Merges this table's samples into the stored ones.

        A stored sample stays unless it is named, so leaving one out is no way round it.
        """
        merged = {**following_new_words(self.definition, stored), **self.samples}
        return {name: sample for name, sample in sorted(merged.items()) if sample}


def parse_definition(data: Any) -> Definition:
    try:
        return Definition.parse(data)
    except Invalid as error:
        raise _with_lookalikes(with_spelling_hints(error, Definition, *_BESIDE_THE_DEFINITION), data) from None


def _with_lookalikes(error: Invalid, data: Any) -> Invalid:
    """Adds to each fault what its value has that only looks right."""
    faults = dict(error.faults)
    for key in faults:
        value = data
        for part in key.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        if isinstance(value, str) and (what := lookalike_in(value)):
            faults[key] = f"{faults[key].rstrip('.')}. It has {what}"
    return Invalid(faults)


def profiles_named(definition: Definition) -> dict[str, str]:
    """Each key that names a profile, with that name."""
    named = {f"workload_profiles.{workload}": name for workload, name in definition.workload_profiles.items()}
    if definition.profile is None:
        return named
    return {"profile": definition.profile} | named


def _parse_samples(tables: Any) -> dict[str, Sample | None]:
    if not isinstance(tables, dict):
        raise Invalid({"": "must be a table with a table for each sample"})
    samples: dict[str, Sample | None] = {}
    with Faults() as faults:
        for name, table in tables.items():
            with faults.under(name):
                if (plain := plain_name(name)) in samples:
                    raise Invalid({"": "is given twice: names ignore case"})
                try:
                    samples[plain] = None if table is False else Sample.parse(table)
                except Invalid as error:
                    raise with_spelling_hints(error, Sample) from None
    return samples


def tidy_secret(secret: Any, definition: Definition) -> str | None:
    """Checks a typed secret, and returns it as it is stored. None, which keeps the stored one, passes through."""
    if secret is None:
        return None
    if not isinstance(secret, str):
        raise Invalid({"secret": "must be text"})
    if names_a_variable(secret):
        remedy = "Give the key itself, as with `longwatch provider set-secret NAME`, which reads standard input"
        raise Invalid({"secret": f"names a variable, and Longwatch fills in none. {remedy}"})
    try:
        return stored_form(typed("secret", secret, _LONGEST_SECRET), definition)
    except ValueError as error:
        # The fault of a key file already names what its line has.
        what = "" if definition.auth.kind == "google" else lookalike_in(trimmed(secret))
        raise Invalid({"secret": f"{error}. It has {what}" if what else str(error)}) from None


def names_a_variable(secret: str) -> bool:
    """Whether this is something like `${API_KEY}`, which its author expected to be replaced."""
    return len(secret) <= _LONGEST_SECRET and bool(_VARIABLE.search(trimmed(secret).strip("'\"")))


def with_spelling_hints(error: Invalid, model: type[BaseModel], *more_keys: str) -> Invalid:
    """Adds to each unknown key the known one that it is closest to."""
    faults = dict(error.faults)
    for key in error.unknown_keys:
        *path, name = key.split(".")
        known = _keys_at(model, path)
        if not path:
            known += more_keys
        if close := difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.7):
            faults[key] += f" (did you mean {close[0]}?)"
    return Invalid(faults)


def _keys_at(model: type[BaseModel], path: list[str]) -> list[str]:
    """The keys that the table at `path` may have."""
    if not path:
        return list(model.model_fields)
    if path[0] not in model.model_fields:
        return []
    annotation = model.model_fields[path[0]].annotation
    options = (annotation, *typing.get_args(annotation))
    tables = [option for option in options if isinstance(option, type) and issubclass(option, BaseModel)]
    return _keys_at(tables[0], path[1:]) if tables else []
