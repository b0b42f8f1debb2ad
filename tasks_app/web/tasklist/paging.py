"""Paging by key, newest first: a late page costs what the first does, and new rows do not shift it."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from django.db.models import Model, QuerySet
from django.http import QueryDict

from tasks_app.common.errors import Invalid

PAGE_SIZE = 50
POSITIONS = ("before", "after")  # the parameters that say which page
Row = TypeVar("Row", bound=Model)


@dataclass(frozen=True)
class Page(Generic[Row]):
    rows: list[Row]
    newer: int | None  # the value of `after` that leads to newer rows
    older: int | None  # the value of `before`


def page_of(rows: QuerySet[Row], query: QueryDict, loading: QuerySet[Row] | None = None) -> Page[Row]:
    """The page of `rows` that the query's `before` or `after` asks for.

    Keys are chosen from `rows`, which is cheap to sort. The page itself is then read through `loading`.
    """
    before, after = (_key(query, name) for name in POSITIONS)
    keys = rows.values_list("pk", flat=True)
    if after is not None:
        above = list(keys.filter(pk__gt=after).order_by("pk")[: PAGE_SIZE + 1])
        before = above[-1] if len(above) > PAGE_SIZE else None
    if before is not None:
        keys = keys.filter(pk__lt=before)
    found = list(keys.order_by("-pk")[: PAGE_SIZE + 1])
    source = rows if loading is None else loading
    return Page(
        list(source.filter(pk__in=found[:PAGE_SIZE]).order_by("-pk")),
        newer=None if before is None else before - 1,
        older=found[PAGE_SIZE - 1] if len(found) > PAGE_SIZE else None,
    )


def _key(query: QueryDict, name: str) -> int | None:
    text = query.get(name, "")
    if text and not (text.isascii() and text.isdigit() and len(text) < 19):
        raise Invalid({name: "must be a whole number"})
    return int(text) if text else None
