"""Which tasks may be touched, and how many at once. The poller waits for the same lock, so a portion is small."""

import time
from collections.abc import Callable, Collection
from datetime import datetime
from typing import NamedTuple

from django.db.models import Q, QuerySet, Sum

from tasks_app.common.limits import MIB
from tasks_app.models import Payload, Task, clock
from tasks_app.rules.statuses import TERMINAL, Status

TASKS = 100
ROWS = 1000
_CHARACTERS = 8 * MIB
_SLICE_SECONDS = 3
_REST = 2  # times the length of a portion, which leaves the database to others two thirds of the time


class Seen(NamedTuple):
    """The little that is read of a task before its lock is taken."""

    pk: int
    provider_id: int
    ended_at: datetime
    reads: int
    attempt: int


def at_rest() -> Q:
    """Matches the tasks that have ended, with no follow-up read to come and no call in flight."""
    return ended_as(TERMINAL) & Q(due_at=None) & no_call_in_flight()


def no_call_in_flight() -> Q:
    return Q(lease_until=None) | Q(lease_until__lt=clock.now())


def ended_as(statuses: Collection[str]) -> Q:
    """Matches the tasks that have one of these statuses.

    It is said in the negative, or SQLite would go by the index of statuses, and sort a million rows for each portion.
    """
    return ~Q(status__in=[status for status in Status if status not in statuses])


def light(ordered: QuerySet[Task]) -> list[Seen]:
    """Returns as many of the first tasks as one transaction can clear quickly, and at least one if there is any."""
    tasks = [Seen(*row) for row in ordered.values_list(*Seen._fields)[:TASKS]]
    payloads = Payload.objects.filter(task_id__in=[task.pk for task in tasks])
    sizes = dict(payloads.values_list("task_id").annotate(Sum("size")))
    rows = characters = 0
    for count, task in enumerate(tasks):
        rows += task.reads + task.attempt
        characters += sizes.get(task.pk, 0)
        if count and (rows > ROWS or characters > _CHARACTERS):
            return tasks[:count]
    return tasks


def repeat(portion: Callable[[], bool]) -> bool:
    """Calls `portion` for a few seconds, or until it says that there is no more. Returns whether there is more."""
    until = time.monotonic() + _SLICE_SECONDS
    while (began := time.monotonic()) < until:
        if not portion():
            return False
        took = time.monotonic() - began
        time.sleep(min(took * _REST, 1))
    return True
