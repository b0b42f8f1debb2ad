"""Events as programs see them, in the feed and in webhooks."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from django.db.models import F, QuerySet
from pydantic import BaseModel, Field

from tasks_app.common.errors import Invalid
from tasks_app.common.text import folded
from tasks_app.db.instances import has_related, set_related
from tasks_app.models import Event, Task
from tasks_app.rules.roles import Actor
from tasks_app.rules.statuses import Status
from tasks_app.tasks.positions import Positions
from tasks_app.tasks.taskobject import TaskObject, task_object, with_payloads

TYPES = [f"task.{name}" for name in ("created", *Status, "flagged", "unflagged", "updated", "resubmitted", "detached")]


class EventObject(BaseModel):
    id: int = Field(description="Grows in the order in which things happened.")
    type: str = Field(description=", ".join(TYPES))
    at: datetime
    original_id: str = Field(description="The task's own id or, after resubmits, that of the first task.")
    task: TaskObject = Field(description="With the status, flags, attempt, result and error that it had then.")


def newest_id() -> int:
    return Event.objects.order_by("-id").values_list("id", flat=True).first() or 0


def known_types(key: str, names: Iterable[str]) -> list[str]:
    wanted = {f"task.{name.removeprefix('task.')}" for name in map(folded, names) if name}
    if not wanted <= set(TYPES):
        raise Invalid({key: f"must be among {', '.join(TYPES)}"})
    return [name for name in TYPES if name in wanted]


def between(after: int, through: int, *, owner_id: int | None = None, types: Sequence[str] = ()) -> QuerySet[Event]:
    events = Event.objects.filter(id__gt=after, id__lte=through).order_by("id")
    if owner_id:
        # The sum keeps the database from starting at the owner's tasks, which may be a million.
        events = events.alias(owner=F("task__owner_id") + 0).filter(owner=owner_id)
    return events.filter(type__in=types) if types else events


def event_objects(events: Sequence[Event], actor: Actor, *, largest_input: float = float("inf")) -> list[EventObject]:
    """As many of the first events as fit on one page. An event whose task has just been deleted is left out."""
    tasks = Task.objects.with_context().prefetch_related("tags").in_bulk({event.task_id for event in events})
    events = with_payloads([event for event in events if event.task_id in tasks], ("result", "error"))
    for event in events:
        event.task = tasks[event.task_id]
    then = [event.task_then() for event in events]
    with_input = [task for task in then if (task.input_size or 0) <= largest_input]
    fitting = len(with_payloads(with_input, ["input"]))
    if fitting < len(with_input):
        # By identity, since two copies of one task are equal.
        first_left_out = next(place for place, task in enumerate(then) if task is with_input[fitting])
        del then[first_left_out:]
    for task in then:
        if not has_related(task, "input"):
            set_related(task, "input", None)  # it is too large to send
    positions = Positions()
    return [
        EventObject(
            id=event.pk,
            type=event.type,
            at=event.at,
            original_id=_original(task).uid,
            task=task_object(task, actor, positions),
        )
        for event, task in zip(events, then, strict=False)
    ]


def _original(task: Task) -> Task:
    while earlier := getattr(task, "resubmitted_from", None):
        task = earlier
    return task
