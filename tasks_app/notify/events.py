"""Events as programs see them, in the feed and in webhooks."""

import uuid
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

from django.db.models import F, QuerySet
from pydantic import BaseModel, Field

from tasks_app.batches.batchobject import BatchObject, batch_object
from tasks_app.common.errors import Invalid
from tasks_app.common.limits import LARGE_VALUE
from tasks_app.common.text import folded
from tasks_app.db.prepared import Prepared
from tasks_app.models import Event, Payload, Task
from tasks_app.rules.roles import Actor
from tasks_app.rules.statuses import Status
from tasks_app.tasks.positions import Positions
from tasks_app.tasks.taskobject import TaskObject, task_object, with_payloads

BATCH_FINISHED = "batch.finished"
TYPES = [
    f"task.{name}"
    for name in ("created", *Status, "flagged", "unflagged", "updated", "resubmitted", "detached", "files_kept")
] + [BATCH_FINISHED]
VALUES = ("input", "result", "error")


class Reference(BaseModel):
    size: int = Field(description="Of the value as JSON, roughly in bytes.")
    url: str = Field(description="The path at which to GET the task, with the value as it is now.")


class EventObject(BaseModel):
    id: int = Field(description="Grows in the order in which things happened.")
    type: str = Field(description=", ".join(TYPES))
    at: datetime
    original_id: str = Field(description="The task's own id or, after resubmits, that of the first task.")
    task: TaskObject = Field(description="With the status, flags, attempt, result and error that it had then.")
    batch: BatchObject | None = Field(description="For `batch.finished`, as it is now. `task` is then one of its own.")
    omitted: dict[str, Reference] = Field(
        description="Which of `input`, `result` and `error` (its `detail`) are null here because they are large."
    )


def newest_id() -> int:
    (newest,) = _newest_id.first() or (0,)
    return newest


@Prepared
def _newest_id() -> QuerySet[Event, tuple[int]]:
    return Event.objects.order_by("-id").values_list("id")[:1]


def known_types(key: str, names: Iterable[str]) -> list[str]:
    wanted = {name if "." in name else f"task.{name}" for name in map(folded, names) if name}
    if not wanted <= set(TYPES):
        raise Invalid({key: f"must be among {', '.join(TYPES)}"})
    return [name for name in TYPES if name in wanted]


def between(after: int, through: int, *, owner_id: int | None = None, types: Sequence[str] = ()) -> QuerySet[Event]:
    events = Event.objects.filter(id__gt=after, id__lte=through).order_by("id")
    if owner_id:
        # The sum keeps the database from starting at the owner's tasks, which may be a million.
        events = events.alias(owner=F("task__owner_id") + 0).filter(owner=owner_id)
    return events.filter(type__in=types) if types else events


def event_objects(events: Sequence[Event], actor: Actor, *, omit_large: Collection[str] = ()) -> list[EventObject]:
    """As many of the first events as fit on one page. An event whose task has just been deleted is left out.

    Of the `VALUES` that `omit_large` names, a large one is not loaded, and the event has a reference in its place.
    """
    tasks = Task.objects.with_context().prefetch_related("tags", "files").in_bulk({event.task_id for event in events})
    events = [event for event in events if event.task_id in tasks]
    for event in events:
        event.task = tasks[event.task_id]
    then = [event.task_then() for event in events]
    # Whoever may not see an input never gets it, but it is needed to mask what an error quotes.
    large = _large_payloads(then, [name for name in omit_large if name != "input" or actor.sees_bodies])
    positions = Positions()
    objects = []
    for event, task in zip(events, with_payloads(then, except_for=large), strict=False):
        shown = task_object(task, actor, positions)
        objects.append(
            EventObject(
                id=event.pk,
                type=event.type,
                at=event.at,
                original_id=_original(task).uid,
                task=shown,
                batch=batch_object(task.batch) if event.type == BATCH_FINISHED and task.batch else None,
                omitted=_references(task, shown, large, actor),
            )
        )
    return objects


def _large_payloads(tasks: Sequence[Task], fields: Collection[str]) -> dict[uuid.UUID, tuple[int, bool]]:
    """Finds the payloads in these fields that are large, each with its size and whether it is private."""
    sizes = {task.input_id: task.input_size or 0 for task in tasks if task.input_id}  # in bytes
    keys = {getattr(task, f"{name}_id") for task in tasks for name in fields} - {None}
    rows = Payload.objects.filter(pk__in=keys).values_list("pk", "size", "private")
    return {pk: (sizes.get(pk, size), private) for pk, size, private in rows if sizes.get(pk, size) > LARGE_VALUE}


def _references(
    task: Task, shown: TaskObject, large: dict[uuid.UUID, tuple[int, bool]], actor: Actor
) -> dict[str, Reference]:
    """Refers to the large values that this actor would otherwise have got."""
    found = {}
    for name in VALUES:
        size, private = large.get(getattr(task, f"{name}_id"), (0, False))
        if size and (actor.sees_bodies or not private) and (name != "error" or shown.error):
            found[name] = Reference(size=size, url=f"/api/v1/tasks/{task.uid}")
    return found


def _original(task: Task) -> Task:
    while earlier := getattr(task, "resubmitted_from", None):
        task = earlier
    return task
