"""Telling from its content which preset a provider was made from, where nothing says so, as nothing did in 0.1.0."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any

from tasks_app.common.errors import Invalid
from tasks_app.providers.definition import Definition
from tasks_app.providers.presets import BLANK, Blank, Template
from tasks_app.providers.presets.origins import MaybeOrigin, Origin

# The share of a preset's keys that a provider must have unchanged. Someone who describes the same API by hand arrives
# at many of the same keys, but never at the preset's samples.
_WITH_ITS_SAMPLES = 0.5
_WITHOUT_ITS_SAMPLES = 0.85
_TO_KEEP_A_KNOWN_ORIGIN = 0.4

Leaves = dict[tuple[str, ...], Any]


@cache
def released_presets() -> dict[str, Template]:
    """The presets of 0.1.0. Later ones need no copy here, since a provider carries its own."""
    released = json.loads(files(__package__).joinpath("0.1.0.json").read_text(encoding="utf-8"))
    return {
        name: Template(name, {key: Blank(**blank) for key, blank in it["fill"].items()}, it["document"])
        for name, it in released.items()
    }


def origin_after(
    known: MaybeOrigin, definition: Definition, sample_bodies: Collection[str], templates: Iterable[Template]
) -> MaybeOrigin:
    """The origin of a provider that is given a whole definition which names none.

    The known one stays, unless the definition is closer to one of the templates, or has little of it left.
    """
    if known is False:
        return False
    recognised = recognise(definition, sample_bodies, templates)
    if known is None:
        return recognised
    own, original = leaves(definition.as_written()), leaves(known.definition.as_written())
    if recognised and _distance(own, leaves(recognised.definition.as_written())) < _distance(own, original):
        return recognised
    unchanged = sum(own.get(path) == value for path, value in original.items())
    return known if unchanged >= _TO_KEEP_A_KNOWN_ORIGIN * len(original) else None


def recognise(definition: Definition, sample_bodies: Collection[str], templates: Iterable[Template]) -> Origin | None:
    """The template that fits best, if it fits well and no other preset fits as well. Of equals, the first counts."""
    own = leaves(definition.model_dump(mode="json"))
    fitting = []
    for template in templates:
        keys = _keys_of(template)
        unchanged = sum(_match(value, own.get(path)) is not None for path, value in keys.items())
        samples = template.document["provider"].get("samples", {}).values()
        bodies = [sample["body"] for sample in samples if sample.get("body")]
        present = sum(body in sample_bodies for body in bodies)
        has_its_samples = present >= 2 and present >= len(bodies) / 2
        if unchanged >= (_WITH_ITS_SAMPLES if has_its_samples else _WITHOUT_ITS_SAMPLES) * len(keys):
            changed, absent = len(keys) - unchanged, len(bodies) - present
            fitting.append((unchanged - changed + (present - absent if present else 0), template))
    best_score = max((score for score, _ in fitting), default=0)
    best = [template for score, template in fitting if score == best_score]
    if len({template.name for template in best}) != 1:
        return None
    return Origin.of(best[0], blanks_in(definition, best[0]))


def blanks_in(definition: Definition, template: Template) -> dict[str, str]:
    """The blanks whose values the definition shows: the same, in every key that still has the preset's form."""
    own = leaves(definition.model_dump(mode="json"))
    seen = defaultdict(set)
    for path, value in _keys_of(template).items():
        for blank, text in _match(value, own.get(path)) or ():
            seen[blank].add(text)
    found = {}
    for blank, (text, *others) in seen.items():
        with suppress(Invalid):
            if not others:
                found[blank] = template.filled(template.example_values | {blank: text})[blank]
    return found


def leaves(table: Mapping[str, Any], path: tuple[str, ...] = ()) -> Leaves:
    """Each value of a table and of the tables in it, by its path."""
    found: Leaves = {}
    for key, value in table.items():
        found |= leaves(value, (*path, key)) if isinstance(value, Mapping) else {(*path, key): value}
    return found


def _keys_of(template: Template) -> Leaves:
    return leaves({key: value for key, value in template.document["provider"].items() if key != "samples"})


def _match(written: Any, value: Any) -> list[tuple[str, str]] | None:
    """The blanks that turn a preset's value into this one, or None if none do."""
    if not (isinstance(written, str) and isinstance(value, str)):
        return [] if written == value else None
    parts = BLANK.split(written.strip())
    texts, blanks = parts[::2], parts[1::2]
    if not blanks:
        return [] if written.strip() == value.strip() else None
    found = re.fullmatch((r"(\S+)" if texts == ["", ""] else r"([\w.:-]+)").join(map(re.escape, texts)), value)
    return list(zip(blanks, found.groups(), strict=True)) if found else None


def _distance(first: Leaves, second: Leaves) -> int:
    return sum(first.get(path) != second.get(path) for path in first | second)
