"""Inputs, results, errors and replies for showing, without loading one that is large or not for this person."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from django.urls import reverse

from tasks_app.models import Payload, Task
from tasks_app.rules.roles import Actor
from tasks_app.tasks.taskobject import shown
from tasks_app.web.ui.values import SHOWN_CHARACTERS


@dataclass(frozen=True)
class Shown:
    size: int
    url: str
    download: str
    withheld: bool
    large: bool  # loaded only when asked for
    value: Any


def for_showing(task: Task, actor: Actor, keys: Iterable[uuid.UUID | None]) -> dict[uuid.UUID | None, Shown]:
    """Describes these payloads, and loads the small ones. Those that are no longer stored are left out."""
    stored = list(task.payloads.filter(pk__in=[key for key in keys if key]).values_list("pk", "size", "private"))
    small = [pk for pk, size, _ in stored if size <= SHOWN_CHARACTERS]
    loaded = Payload.objects.select_related("source").in_bulk(small)
    return {
        pk: Shown(
            size=size,
            url=reverse("task_payload", args=[task.uid, pk]),
            download=reverse("task_download", args=[task.uid, pk]),
            withheld=private and not actor.sees_bodies,
            large=pk not in small,
            value=shown(loaded.get(pk), actor),
        )
        for pk, size, private in stored
    }
