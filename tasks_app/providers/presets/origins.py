"""A provider's origin: the preset that it was made from, as that preset then was.

It is what tells an admin's own edits from the preset's later fixes.
"""

import base64
import json
import zlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tasks_app.common.errors import Invalid
from tasks_app.common.limits import MIB
from tasks_app.providers.definition import Definition
from tasks_app.providers.fields import Table
from tasks_app.providers.presets import Template
from tasks_app.providers.samples import Sample
from tasks_app.rules.profile import Profile

_Name = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_.-]{0,63}$")]


class WrittenOrigin(Table):
    """The `preset` table of a provider in a file, or in the API."""

    name: _Name
    blanks: dict[_Name, str] = {}
    # Compressed, so that a search and replace in the file changes the provider and not what it is compared with.
    original: Annotated[str, Field(max_length=MIB, description="The preset as it then was. Leave it as it is.")]


class Origin(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    blanks: dict[str, str]  # empty for one that is not known
    definition: Definition
    samples: dict[_Name, Sample]
    profiles: dict[_Name, Profile]

    @classmethod
    def of(cls, template: Template, blanks: Mapping[str, str]) -> Self:
        """Fills a preset in. A blank that is not known has its example in its place."""
        tables = template.tables(template.example_values | dict(blanks))
        table = dict(tables["providers"][template.name])
        samples = table.pop("samples", {})
        parts = {"definition": table, "samples": samples, "profiles": tables["profiles"]}
        return cls.model_validate(
            {"name": template.name, "blanks": dict.fromkeys(template.fill, "") | dict(blanks), **parts}
        )

    @classmethod
    def parse(cls, data: Any) -> Self:
        """Reads what `as_written` gave."""
        if not isinstance(data, dict):
            raise Invalid({"": "must be the table that `longwatch preset show` or an export wrote, or false"})
        written = WrittenOrigin.parse(data)
        try:
            original = json.loads(zlib.decompressobj().decompress(base64.b64decode(written.original), MIB))
            origin = cls.model_validate(original | {"blanks": written.blanks})
        except (ValueError, TypeError, RecursionError, ValidationError, zlib.error):
            fault = "is damaged, or from a newer Longwatch: copy it again, or leave the preset table out"
            raise Invalid({"original": fault}) from None
        if origin.name != written.name:
            raise Invalid({"name": f"must stay {origin.name}, which `original` holds. Or leave the preset table out"})
        return origin

    def as_written(self) -> dict[str, Any]:
        original = self.model_dump_json(exclude={"blanks"}, exclude_none=True).encode()
        packed = base64.b64encode(zlib.compress(original, 9)).decode()
        return WrittenOrigin(name=self.name, blanks=self.blanks, original=packed).model_dump(exclude_defaults=True)


# False: an admin has said that the provider follows no preset. None: it is not known to be from one.
MaybeOrigin = Origin | Literal[False] | None


def tables_with_origin(template: Template, values: Mapping[str, str], name: str = "") -> dict[str, Any]:
    """A preset's tables to import, in which the provider says what it is made from."""
    tables = template.tables(values, name)
    tables["providers"][name or template.name] |= written_form(Origin.of(template, template.filled(values)))
    return tables


def written_form(origin: MaybeOrigin) -> dict[str, Any]:
    """What a provider's table says of its origin."""
    return {} if origin is None else {"preset": origin and origin.as_written()}


def stored_form(origin: MaybeOrigin) -> str:
    """The text of `ProviderVersion.origin`."""
    if origin is None:
        return ""
    return origin.model_dump_json(exclude_none=True) if origin else "false"


@lru_cache(maxsize=512)
def stored_origin(text: str) -> MaybeOrigin:
    if not text:
        return None
    return False if text == "false" else Origin.model_validate_json(text)
