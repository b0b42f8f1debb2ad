"""Drops the bodies of routine reads: those that only said that a task was queued, running or waiting for input."""

import uuid
from collections.abc import Sequence
from datetime import timedelta

from django.db.models import QuerySet

from tasks_app.models import Attempt, Call, Event, Payload, Retention, Task, clock
from tasks_app.rules.statuses import IN_PROGRESS
from tasks_app.tasks.transaction import open_transaction
from tasks_app.upkeep import forgetting, portions


def due(days: int) -> QuerySet[Task]:
    """Returns the tasks that are old enough to thin. The index `task_to_thin` holds only those not yet thinned."""
    ended = Task.objects.filter(thinned_at=None, ended_at__lt=clock.now() - timedelta(days=days))
    return ended.filter(portions.at_rest())


def thin_some() -> bool:
    """Thins a portion of tasks. Returns whether there may be more."""
    days = Retention.current().routine_days
    if days is None:
        return False
    seen = portions.light(due(days).order_by("ended_at"))
    if not seen:
        return False
    with open_transaction({task.provider_id for task in seen}) as tx:
        tasks = tx.load(due(days).filter(pk__in=[task.pk for task in seen]))
        routine = list(_routine_bodies(tasks))
        Payload.objects.filter(pk__in=routine[: portions.ROWS]).delete()
        if len(routine) <= portions.ROWS:
            for task in tasks:
                forgetting.note_thinned(tx, task)
    return True


def _routine_bodies(tasks: Sequence[Task]) -> set[uuid.UUID]:
    """Returns the bodies that only routine reads use. One body can serve several calls, and as a result or error."""
    calls = Call.objects.filter(task__in=tasks)
    stored = dict(Payload.objects.filter(task__in=tasks).values_list("pk", "source_id"))
    needed = {
        *stored.values(),
        *(key for task in tasks for key in (task.input_id, task.result_id, task.error_id, task.last_body_id)),
        *calls.exclude(outcome__in=IN_PROGRESS).values_list("body_id", flat=True),
    }
    for model in (Attempt, Event):
        needed.update(*model._default_manager.filter(task__in=tasks).values_list("result_id", "error_id"))
    return (stored.keys() & calls.filter(outcome__in=IN_PROGRESS).values_list("body_id", flat=True)) - needed
