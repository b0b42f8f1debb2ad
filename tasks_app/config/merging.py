"""Bringing together two people's edits of one profile or one definition, for the second of them to look over."""

from dataclasses import dataclass, field
from typing import Any

Table = dict[str, Any]


@dataclass
class Merged:
    values: Table = field(default_factory=dict)
    contested: list[str] = field(default_factory=list)  # the dotted keys that both changed, which have my value


def merge(opened: Table, mine: Table, theirs: Table) -> Merged:
    """Returns `opened` with both people's changes. Tables are merged key by key, and lists item by item."""
    merged = Merged()
    for key in in_order(list(opened), list(mine), list(theirs)):
        before, my_value, their_value = opened.get(key), mine.get(key), theirs.get(key)
        value: Any
        if isinstance(my_value or their_value, dict):
            inner = merge(before or {}, my_value or {}, their_value or {})
            was_removed = not inner.values and None in (my_value, their_value)
            value = None if was_removed else inner.values
            merged.contested += [f"{key}.{name}" for name in inner.contested]
        elif my_value == before:
            value = their_value
        elif their_value in (before, my_value):
            value = my_value
        elif isinstance(my_value or their_value, list):
            value = merged_list(before or [], my_value or [], their_value or [])
        else:
            value = my_value
            merged.contested.append(key)
        if value is not None:
            merged.values[key] = value
    return merged


def merged_list(opened: list[Any], mine: list[Any], theirs: list[Any]) -> list[Any]:
    removed = [item for item in opened if item not in mine or item not in theirs]
    return [item for item in in_order(opened, mine, theirs) if item not in removed]


def in_order(opened: list[Any], mine: list[Any], theirs: list[Any]) -> list[Any]:
    """Returns the items of both, in the order of whoever rearranged them.

    What the other added stays ahead of whatever it was put before, since the first workload pattern that fits wins.
    """
    i_rearranged = [item for item in mine if item in opened] != [item for item in opened if item in mine]
    ordered, other = (list(mine), theirs) if i_rearranged else (list(theirs), mine)
    position = len(ordered)
    for item in reversed(other):
        if item in ordered:
            position = ordered.index(item)
        else:
            ordered.insert(position, item)
    return ordered
