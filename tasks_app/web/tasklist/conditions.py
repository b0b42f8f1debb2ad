"""Conditions on tasks that the overview counts by and the list filters by, each written so that it uses an index."""

from django.db.models import Func, Q, Value
from django.db.models.functions import Lower, Trim
from django.db.models.lookups import Exact

from tasks_app.db import queries
from tasks_app.models import Task
from tasks_app.rules.statuses import UNFINISHED


def comparable(text: str | Value) -> Func:
    """Words and codes are the same whatever their case and outer spaces."""
    return Lower(Trim(text))


def saying(field: str, text: str) -> Q:
    return Q(Exact(comparable(field), comparable(Value(text))))


def with_error_code(code: str) -> Q:
    return saying("error_code", code) & Q(error_code__gt="")  # the condition of its index


def with_raw_status(word: str) -> Q:
    """Matches the tasks whose last word from the provider is this one.

    Only the words of ended attempts have an index, which spares the poller. The rest are found by their status.
    """
    says_it = saying("raw_status", word)
    said = Task.objects.filter(says_it).values("pk")
    ended = said.filter(ended_at__isnull=False)
    unfinished = said.filter(status__in=UNFINISHED)
    by_index = Q(pk__in=ended.union(unfinished, all=True))
    return queries.quicker_of(ended[: queries.COMMON].count(), by_index=by_index, by_scan=says_it)
