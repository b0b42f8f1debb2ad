"""Conditions on tasks that the overview counts by and the list filters by, each written so that it uses an index."""

import unicodedata
from typing import Any

from django.db.models import Func, Q, QuerySet, Value
from django.db.models.functions import Lower, Trim
from django.db.models.lookups import In

from tasks_app.common.text import folded
from tasks_app.db import queries
from tasks_app.models import Tag, Task
from tasks_app.rules.statuses import UNFINISHED


def comparable(text: str | Value) -> Func:
    """Words and codes are the same whatever their case and outer spaces."""
    return Lower(Trim(text))


def saying(field: str, texts: list[str], rows: QuerySet[Any]) -> Q:
    """Matches where the field has any of the texts, in any letter case.

    SQLite, and PostgreSQL in the C locale, fold only ASCII. So for other letters, the spellings that `rows` have are
    folded here, and the database is asked for those that match.
    """
    spellings = set(texts)
    if wanted := {folded(text) for text in texts if _needs_more_than_ascii_folding(text)}:
        stored = rows.order_by().values_list(comparable(field), flat=True).distinct()
        spellings.update(text for text in stored.iterator() if text and folded(text) in wanted)
    return Q(In(comparable(field), [comparable(Value(text)) for text in sorted(spellings)]))


def _needs_more_than_ascii_folding(text: str) -> bool:
    letters = unicodedata.normalize("NFC", text)
    return any(not letter.isascii() and letter.lower() != letter.upper() for letter in letters)


def with_text(field: str, texts: list[str]) -> Q:
    return saying(field, texts, Task.objects.all())


def with_tag(tags: list[str]) -> Q:
    return Q(pk__in=Tag.objects.filter(saying("name", tags, Tag.objects.all())).values("task_id"))


def with_error_code(codes: list[str]) -> Q:
    has_one = Q(error_code__gt="")  # the condition of its index
    return saying("error_code", codes, Task.objects.filter(has_one)) & has_one


def with_raw_status(words: list[str]) -> Q:
    """Matches the tasks whose last word from the provider is one of these.

    Only the words of ended attempts have an index, which spares the poller. The rest are found by their status.
    """
    says_it = with_text("raw_status", words)
    said = Task.objects.filter(says_it).values("pk")
    ended = said.filter(ended_at__isnull=False)
    unfinished = said.filter(status__in=UNFINISHED)
    by_index = Q(pk__in=ended.union(unfinished, all=True))
    return queries.quicker_of(ended[: queries.COMMON].count(), by_index=by_index, by_scan=says_it)
