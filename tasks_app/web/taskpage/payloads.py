"""Inputs, results, errors and replies for showing, without loading one that is large or not for this person."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from django.urls import reverse

from tasks_app.models import Payload, Task
from tasks_app.models.payloads import make_room, sizes_to_load
from tasks_app.rules.roles import Actor
from tasks_app.tasks.taskobject import shown, shown_error
from tasks_app.web.ui.values import SHOWN_CHARACTERS


@dataclass(frozen=True)
class Shown:
    size: int
    url: str
    download: str
    withheld: bool
    large: bool  # loaded only when asked for
    value: Any


def value_for(task: Task, payload: Payload | None, actor: Actor) -> Any:
    """A payload's value as this actor may see it. All but the result may be an error, of this attempt or an earlier."""
    is_the_result = payload and payload.pk == task.result_id
    return shown(payload, actor) if is_the_result else shown_error(task, payload, actor)


def for_showing(task: Task, actor: Actor, keys: Iterable[uuid.UUID | None]) -> dict[uuid.UUID | None, Shown]:
    """Describes these payloads, and loads the small ones. Those that are no longer stored are left out."""
    stored = list(task.payloads.filter(pk__in=[key for key in keys if key]).values_list("pk", "size", "private"))
    small = [pk for pk, size, _ in stored if size <= SHOWN_CHARACTERS]
    make_room(sum(sizes_to_load(small).values()))  # a small result can be a part of a large reply
    loaded = Payload.objects.select_related("source").in_bulk(small)
    return {
        pk: Shown(
            size=size,
            url=reverse("task_payload", args=[task.uid, pk]),
            download=reverse("task_download", args=[task.uid, pk]),
            withheld=private and not actor.sees_bodies,
            large=pk not in small,
            value=value_for(task, loaded.get(pk), actor),
        )
        for pk, size, private in stored
    }
