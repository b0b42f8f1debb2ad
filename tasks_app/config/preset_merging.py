"""Bringing a preset's changes into a definition and its samples, beside the admin's own. Nothing here is stored."""

import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from tasks_app.common.errors import Invalid
from tasks_app.config.merging import in_order, merged_list
from tasks_app.providers.costs import ADMINS_KEYS
from tasks_app.providers.definition import Definition
from tasks_app.providers.presets.recognising import Leaves, leaves
from tasks_app.providers.samples import MAX_SAMPLES, Sample, Trial, following_new_words

# Their lists are merged word by word, since a word must have one meaning. Its path is (table, "", word).
_WORD_TABLES = ("statuses", "errors")
_OPTIONAL = [name for name, about in Definition.model_fields.items() if about.default is None]
_MOST_TABLES_TRIED = 3


@dataclass
class Key:
    """One key that is not the same in the preset as it was, in the provider, and in the preset as it is."""

    path: tuple[str, ...]
    original: Any
    own: Any
    latest: Any
    taken: bool = False  # the admin has chosen the preset's value over their own
    gives_prices_their_meaning: bool = False  # so the admin has made it their own by entering some
    held_back: str = ""  # why the definition would be invalid with its new value

    @property
    def name(self) -> str:
        return ".".join(filter(None, self.path))

    @property
    def label(self) -> str:
        """Its name for a heading, in which a status word or an error code stands apart from its table."""
        return f"{self.path[0]}: “{self.path[2]}”" if self.path[1:2] == ("",) else self.name

    @property
    def is_edited(self) -> bool:
        return self.own not in (self.original, self.latest) or self.gives_prices_their_meaning

    @property
    def collides(self) -> bool:
        return self.is_edited and self.latest != self.original and not self._only_adds_items

    @property
    def _only_adds_items(self) -> bool:
        """Whether it is a list that the admin only added to. One that they narrowed is not widened unasked."""
        are_lists = isinstance(self.own, list) and isinstance(self.latest, list)
        return are_lists and bool(self.original) and all(item in self.own for item in self.original)

    @property
    def wanted(self) -> Any:
        if self.taken or not self.is_edited:
            return self.latest
        return merged_list(self.original, self.own, self.latest) if self._only_adds_items else self.own

    @property
    def changes(self) -> bool:
        return self.wanted != self.own and not self.held_back


def merge_definitions(
    original: Definition, own: Definition, latest: Definition, take: Collection[str] = ()
) -> tuple[Definition, list[Key]]:
    """Returns `own` with the preset's changes, and the keys that differ.

    The admin's value stays where both have changed a key, unless `take` names it.
    """
    tables = [definition.as_written() for definition in (original, own, latest)]
    # A call that one of them lacks is added or removed whole.
    whole = [name for name in _OPTIONAL if not all(name in table for table in tables)]
    before, mine, theirs = (_flat(definition, whole) for definition in (original, own, latest))
    paths = in_order(list(before), list(mine), list(theirs))
    keys = [Key(path, before.get(path), mine.get(path), theirs.get(path)) for path in paths]
    keys = [key for key in keys if key.own != key.latest and not _is_the_admins_alone(key)]
    for key in keys:
        key.gives_prices_their_meaning = _is_relied_on(key, own)
        key.taken = key.is_edited and key.name in take

    def with_only(changed: list[Key]) -> Definition | Invalid:
        values = {path: mine.get(path) for path in paths} | {key.path: key.wanted for key in changed}
        try:
            return Definition.parse(_nested(values))
        except Invalid as error:
            return error

    changing = [key for key in keys if key.changes]
    applied = next(some for some in _largest_first(changing) if isinstance(with_only(some), Definition))
    for key in changing:
        if key not in applied:
            if isinstance(outcome := with_only([*applied, key]), Invalid):
                key.held_back = outcome.message
            else:
                applied.append(key)
    merged = with_only(applied) if applied else own
    assert isinstance(merged, Definition)
    return merged, keys


def _is_relied_on(key: Key, own: Definition) -> bool:
    """Whether the admin's prices would come to other amounts with the preset's value."""
    has_amounts = bool(own.cost.prices) or own.cost.charged_unit is not None
    return has_amounts and key.path[0] == "cost"


def _is_the_admins_alone(key: Key) -> bool:
    return key.path[0] == "cost" and key.path[1] in ADMINS_KEYS


def _largest_first(keys: list[Key]) -> list[list[Key]]:
    """All the keys, then all but those of one table, of two, and so on, and at last none."""
    tables = list(dict.fromkeys(key.path[0] for key in keys))
    left_out = (some for count in range(_MOST_TABLES_TRIED + 1) for some in itertools.combinations(tables, count))
    return [*([key for key in keys if key.path[0] not in some] for some in left_out), []]


def _flat(definition: Definition, whole: list[str]) -> Leaves:
    table = definition.as_written()
    flat: Leaves = {}
    for name in Definition.model_fields:
        if name in _WORD_TABLES:
            for meaning, words in getattr(definition, name).model_dump(exclude_defaults=True).items():
                is_list = isinstance(words, list)
                flat |= {(name, "", word): meaning for word in words} if is_list else {(name, meaning): words}
        elif name in table:
            flat |= {(name,): table[name]} if name in whole else leaves({name: table[name]})
    return flat


def _nested(flat: Leaves) -> dict[str, Any]:
    table: dict[str, Any] = {name: {} for name in _WORD_TABLES}
    for path, value in flat.items():
        if value is None:
            continue
        if path[0] in _WORD_TABLES and not path[1]:
            table[path[0]].setdefault(value, []).append(path[2])
        else:
            parent = table
            for name in path[:-1]:
                parent = parent.setdefault(name, {})
            parent[path[-1]] = value
    return table


@dataclass
class MergedSamples:
    samples: dict[str, Sample] = field(default_factory=dict)
    # What becomes of each that does not stay as it is. "overruled" is the admin's own, which now takes another branch.
    fates: dict[str, Literal["added", "replaced", "removed", "overruled"]] = field(default_factory=dict)
    left_out: list[Trial] = field(default_factory=list)  # the preset's, which fail because of the admin's edits

    @property
    def to_save(self) -> dict[str, Sample | None]:
        return {name: self.samples.get(name) for name in self.fates}


def merge_samples(
    original: Mapping[str, Sample], own: Mapping[str, Sample], latest: Mapping[str, Sample], definition: Definition
) -> MergedSamples:
    """Returns samples that pass the definition: the preset's where the admin has left them alone, and else theirs."""
    merged = MergedSamples()
    followed = following_new_words(definition, own)
    for name in dict.fromkeys([*own, *latest]):
        sample = followed.get(name)
        if own.get(name) == original.get(name) != latest.get(name):
            trial = Trial(name, latest[name], latest[name].verdict(definition)) if name in latest else None
            if trial and trial.fault:
                merged.left_out.append(trial)
            elif name in own or len(merged.samples) < MAX_SAMPLES:
                sample = latest.get(name)
                merged.fates[name] = "added" if name not in own else "replaced" if sample else "removed"
        if sample and (trial := Trial(name, sample, sample.verdict(definition))).fault:
            sample = sample.expecting(trial.verdict) if trial.verdict else None
            merged.fates[name] = "overruled" if sample else "removed"
        if sample:
            merged.samples[name] = sample
    return merged
