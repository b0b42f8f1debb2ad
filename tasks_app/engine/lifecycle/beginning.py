"""A new task, and the next attempt of an old one."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from tasks_app.engine import attemptkeys
from tasks_app.engine.lifecycle import pacing
from tasks_app.engine.lifecycle.ledger import Ledger
from tasks_app.models import Attempt, Parameters, Payload, SearchKey, Tag, Task
from tasks_app.models.tasks import AttemptProgress, AttemptState
from tasks_app.rules.errors import Invalid, TooLarge
from tasks_app.rules.jsontext import TOO_DEEP, compact, deeper_than
from tasks_app.rules.limits import MAX_INPUT_BYTES, MAX_JSON_DEPTH, MIB
from tasks_app.rules.parameters import parameters_of
from tasks_app.rules.text import folded


@dataclass(frozen=True)
class Input:
    """An input within the limits, made ready outside the transaction."""

    value: Any
    text: str
    size: int

    @classmethod
    def of(cls, value: Any) -> Self:
        if deeper_than(value, MAX_JSON_DEPTH):
            raise Invalid({"input": TOO_DEEP})
        text = compact(value)
        if (size := len(text.encode())) > MAX_INPUT_BYTES:
            raise TooLarge(f"The input is over {MAX_INPUT_BYTES // MIB} MiB.")
        return cls(value, text, size)


def create(ledger: Ledger, task: Task, task_input: Input | None, tags: Iterable[str]) -> Task:
    """Stores an unsaved task: to be watched if it has a provider id, else to be sent."""
    task.created_at = task.changed_at = ledger.now
    if task.provider_task_id:
        task.due_at = ledger.now
        pacing.start_watching(task, ledger.now)
    else:
        _join_queue(ledger, task)
    task.phase = task.current_phase
    task.save()
    ledger.track(task)
    ledger.traffic[task.provider_id].written_at = ledger.now
    if task_input:
        ledger.add(payload := Payload.of(task.pk, Payload.Form.JSON, task_input.text, private=True))
        ledger.add(Parameters(task=task, values=parameters_of(task_input.value)))
        task.input_id, task.input_size = payload.pk, task_input.size
    for name in tags:
        ledger.add(Tag(task=task, name=name))
    for text in (task.uid, task.reference, task.provider_task_id):
        make_findable(ledger, task, text)
    _add_attempt(ledger, task)
    ledger.event(task, "created")
    return task


def next_attempt(ledger: Ledger, task: Task, *, in_place: bool) -> None:
    """`in_place`: through the provider's retry call, which keeps the id."""
    ledger.copy_to_attempt(task)
    retries_id, kept = task.provider_task_id or task.retries_id, task.kept
    for field in AttemptProgress._meta.fields:
        setattr(task, field.attname, field.get_default())
    if in_place:
        task.retries_id, task.kept = retries_id, kept
    task.attempt += 1
    task.key = attemptkeys.key_of(task.key_seed, task.attempt)
    task.due_at = task.quiet_until if task.quiet_until and task.quiet_until > ledger.now else None
    _join_queue(ledger, task)
    _add_attempt(ledger, task)
    ledger.announce(task)


def make_findable(ledger: Ledger, task: Task, text: str) -> None:
    if text:
        ledger.add(SearchKey(task=task, text=folded(text)))


def _join_queue(ledger: Ledger, task: Task) -> None:
    task.queued_at, task.caller = ledger.now, task.caller or task.created_by
    pacing.set_queue_alarm(task)
    ledger.traffic[task.provider_id].wake_queue(ledger.now)


def _add_attempt(ledger: Ledger, task: Task) -> None:
    state = {field.attname: getattr(task, field.attname) for field in AttemptState._meta.fields}
    ledger.add(Attempt(task=task, number=task.attempt, created_at=ledger.now, **state))
