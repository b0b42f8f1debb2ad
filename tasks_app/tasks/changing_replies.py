"""Bounds what is stored of replies that differ at each call, such as a growing log or a refusal with its time.

An attempt keeps its replies up to an allowance. Past that it keeps only the latest of each sort, such as the latest
that said "running" and the latest server error. Every call keeps its row.
"""

import uuid

from django.db.models import Exists

from tasks_app.common.limits import READ_BODIES_CHARACTERS
from tasks_app.models import Event, Payload, Task
from tasks_app.rules.statuses import ENDINGS, POLL_KINDS, Outcome
from tasks_app.tasks.calls import Observation

_LAST_ERROR = "error"


def to_store(task: Task, observation: Observation, body: Payload) -> Payload:
    """Returns the payload to store for a reply that is not the task's last one, and deletes any that it replaces."""
    if not _may_be_replaced(task, observation):
        return body
    if (stored := task.read_characters or 0) < READ_BODIES_CHARACTERS:
        task.read_characters = stored + len(body.text)
        return body
    sort, latest = f"{observation.call.kind} {observation.parsed.outcome}", task.latest_bodies or {}
    # It gets an id of its own, so that deleting it spares an earlier read that had the same text.
    body = Payload.of(task.id, body.form, body.text, private=True, size=body.size, apart=f"{task.attempt} {sort}")
    if (replaced := latest.get(sort)) != body.id.hex:
        if task.error_id and replaced == task.error_id.hex:  # a refusal is the task's error until the next one is
            replaced, latest = latest.get(_LAST_ERROR), latest | {_LAST_ERROR: replaced}
        if replaced and replaced != body.id.hex:
            _delete_unless_used(task, uuid.UUID(replaced))
        task.latest_bodies = latest | {sort: body.id.hex}
    return body


def _may_be_replaced(task: Task, observation: Observation) -> bool:
    """An acceptance and an ending stay, except for a success that is read again while it lacks its result."""
    parsed = observation.parsed
    if observation.call.is_from_the_queue:
        return parsed.reply is not None and parsed.reply.code >= 400
    if observation.call.kind not in POLL_KINDS:
        return False
    if parsed.outcome is Outcome.SUCCEEDED:
        return task.success_seen_at is not None and parsed.result is None
    return parsed.outcome not in ENDINGS


def _delete_unless_used(task: Task, key: uuid.UUID) -> None:
    """Deletes a reply, unless a result or an error was taken from it once its word had been mapped."""
    events = Event.objects.filter(task=task)
    uses = (events.filter(result_id=key), events.filter(error_id=key), Payload.objects.filter(task=task, source_id=key))
    if key not in (task.result_id, task.error_id):
        Payload.objects.filter(*(~Exists(use) for use in uses), pk=key).delete()
