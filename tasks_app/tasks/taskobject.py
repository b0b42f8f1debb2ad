"""A task as programs see it: in the API, the event feed and webhooks."""

import uuid
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from operator import attrgetter
from typing import Any, Self, TypeVar

from django.db import models
from pydantic import BaseModel, Field

from tasks_app.common import money
from tasks_app.common.limits import MAX_PAGE_CHARACTERS
from tasks_app.common.quotations import InputMask, may_quote
from tasks_app.db.instances import set_related
from tasks_app.db.prepared import Prepared
from tasks_app.models import FileState, Payload, ResultFile, Task
from tasks_app.models.attempts import AttemptState
from tasks_app.models.payloads import make_room, sizes_to_load
from tasks_app.providers.account import definition_of
from tasks_app.providers.links import links_in
from tasks_app.rules.ratelimit import Hold
from tasks_app.rules.roles import Action, Actor
from tasks_app.rules.statuses import FLAGS_BY_NAME, ErrorKind, Status
from tasks_app.tasks import costs, describe
from tasks_app.tasks.positions import Positions

Row = TypeVar("Row", bound=models.Model)


class ErrorObject(BaseModel):
    kind: ErrorKind
    detail: Any = Field(description="What the provider's `read.error` gives, else the whole body.")


class ActionObject(BaseModel):
    allowed: bool
    reason: str | None = Field(description="Why it is not allowed.")
    estimate: str | None = Field(description="What an allowed retry or resubmit would cost, where it has a price.")


class CostObject(BaseModel):
    amount: str = Field(description="An exact decimal, in the installation's currency.")
    estimated: bool = Field(description="False once the provider has said what it charged for all of it.")

    @classmethod
    def of(cls, cost: costs.TaskCost | None) -> Self | None:
        return cost and cls(amount=money.as_text(cost.amount), estimated=cost.is_estimate)


class FileObject(BaseModel):
    name: str
    content_type: str | None
    size: int | None = Field(description="In bytes, once it is kept.")
    sha256: str | None
    state: FileState
    problem: str | None = Field(description="Why the last try at downloading it failed.")
    link_expires_at: datetime | None = Field(description="Of the provider's own link, where that is known.")


class TaskObject(BaseModel):
    id: str
    provider: str
    workload: str | None
    reference: str | None
    tags: list[str]
    caller: str = Field(description="The person, or `token:NAME`, that asked for it.")
    batch: str | None
    batch_row: int | None = Field(description="Its place among its batch's items, from 0. A resubmit keeps it.")
    provider_task_id: str | None
    status: Status
    raw_status: str | None = Field(description="The provider's last word, verbatim.")
    terminal: bool
    flags: list[str] = Field(description=f"Doubts, none of which is an ending: {', '.join(FLAGS_BY_NAME)}.")
    message: str = Field(description="One plain sentence for a customer.")
    held: Hold | None = Field(description="Why Longwatch is holding back the task's next call, if it is.")
    priority: int
    queue_position: int | None = Field(description="1 is next, as things stand; null once it is sent.")
    cost: CostObject | None = Field(description="Of its attempts that were, or may have been, accepted.")
    estimate: str | None = Field(description="What its present attempt was expected to cost, sent or not.")
    attempt: int
    progress: float | None = Field(description="From 0 to 1, where the provider reports it.")
    result: Any
    result_expires_at: datetime | None = Field(description="When the first link in `result` dies, where that is known.")
    files: list[FileObject] = Field(description="What Longwatch keeps of the result. Their bytes are at `files/{n}`.")
    error: ErrorObject | None
    error_code: str | None
    input: Any
    input_size: int | None = Field(description="In bytes.")
    profile: str
    profile_version: int
    actions: dict[Action, ActionObject]
    resubmitted_from: str | None
    resubmitted_as: str | None
    reads: int = Field(description="Of the current attempt.")
    created_at: datetime
    submitted_at: datetime | None
    accepted_at: datetime | None
    changed_at: datetime = Field(description="When the status or the provider's word last changed.")
    last_read_at: datetime | None
    next_read_at: datetime | None
    deadline_at: datetime | None = Field(description="When Longwatch stops watching closely. It ends nothing.")
    deadline_fired_at: datetime | None = Field(description="When `client_deadline_exceeded` was raised.")
    ended_at: datetime | None
    erased_at: datetime | None = Field(description="When its input, replies, result and error were erased on request.")


def task_object(task: Task, actor: Actor, positions: Positions | None = None) -> TaskObject:
    """Returns the task as this actor may see it.

    For many tasks, load them `with_context()` and with their tags and files, use `with_payloads`, and share
    `positions`.
    """
    predecessor = getattr(task, "resubmitted_from", None)
    has_error = task.terminal and bool(task.error_kind)
    detail = shown_error(task, task.error, actor) if has_error else None
    result = shown(task.result, actor)
    return TaskObject(
        id=task.uid,
        provider=task.provider.name,
        workload=task.workload or None,
        reference=task.reference or None,
        tags=sorted(tag.name for tag in task.tags.all()),
        caller=task.caller_name,
        batch=task.batch_id,
        batch_row=task.batch_row,
        provider_task_id=task.provider_task_id or task.retries_id or None,
        status=Status(task.status),
        raw_status=task.raw_status,
        terminal=task.terminal,
        flags=task.flag_names,
        message=describe.message_of(task),
        held=describe.hold_of(task),
        priority=task.priority,
        queue_position=(positions or Positions()).of(task),
        cost=CostObject.of(costs.cost_of(task)),
        estimate=_amount(task.estimate),
        attempt=task.attempt,
        progress=1 if task.status == Status.SUCCEEDED else task.progress,
        result=result,
        result_expires_at=_first_expiry(task, result),
        files=[file_object(file) for file in files_of(task, actor)],
        error=ErrorObject(kind=ErrorKind(task.error_kind), detail=detail) if has_error else None,
        error_code=(shown_code(task.error_code, actor) or None) if has_error else None,
        input=shown(task.input, actor),
        input_size=task.input_size,
        profile=task.profile_version.profile.name,
        profile_version=task.profile_version.number,
        actions=_actions(task, actor),
        resubmitted_from=predecessor.uid if predecessor else None,
        resubmitted_as=task.resubmitted_as.uid if task.resubmitted_as else None,
        reads=task.reads,
        created_at=task.created_at,
        submitted_at=task.first_sent_at,
        accepted_at=task.accepted_at,
        changed_at=task.changed_at,
        last_read_at=task.last_read_at,
        next_read_at=task.due_at if task.provider_task_id else None,
        deadline_at=task.deadline_at,
        deadline_fired_at=task.deadline_fired_at,
        ended_at=task.ended_at if task.terminal else None,
        erased_at=task.erased_at,
    )


def _actions(task: Task, actor: Actor) -> dict[Action, ActionObject]:
    buttons = describe.buttons(task, actor)
    running_again = [action for action in (Action.RETRY, Action.RESUBMIT) if buttons[action].allowed]
    estimate = _amount(costs.quote_again(task).estimate) if running_again else None
    return {
        action: ActionObject(
            allowed=button.allowed, reason=button.reason or None, estimate=estimate if action in running_again else None
        )
        for action, button in buttons.items()
    }


def _amount(amount: int | None) -> str | None:
    return None if amount is None else money.as_text(amount)


def files_of(task: Task, actor: Actor) -> list[ResultFile]:
    """The files of the task's present attempt, in order, if this actor may see them."""
    if not task.attempt_has_ended:  # as it may not have, in an event
        return []
    files = sorted((file for file in task.files.all() if file.attempt == task.attempt), key=attrgetter("number"))
    return files if files and may_see_files(task, actor) else []


def may_see_files(task: Task, actor: Actor) -> bool:
    """Whoever may see the result, or the error, that names a file may have it."""
    named_in = files_named_in(task)
    return actor.sees_bodies or not (named_in and Payload.objects.filter(pk=named_in, private=True).exists())


def files_named_in(attempt: AttemptState) -> uuid.UUID | None:
    """The id of the result or the error in which an attempt's files were found."""
    return attempt.result_id if attempt.status == Status.SUCCEEDED else attempt.error_id


def file_object(file: ResultFile) -> FileObject:
    return FileObject(
        name=file.name,
        content_type=file.content_type or None,
        size=file.size if file.sha256 else None,
        sha256=file.sha256 or None,
        state=FileState(file.state),
        problem=file.problem or None,
        link_expires_at=file.link_expires_at,
    )


def _first_expiry(task: Task, result: Any) -> datetime | None:
    links = links_in(result, definition_of(task.provider).links, task.ended_at)
    return min((link.expires_at for link in links if link.expires_at), default=None)


def shown(payload: Payload | None, actor: Actor) -> Any:
    """A payload's value, or None if this actor may not see it."""
    return payload.value if payload and (actor.sees_bodies or not payload.private) else None


def shown_error(task: Task, error: Payload | None, actor: Actor) -> Any:
    """Does as `shown` for one of a task's errors. For support, it masks what the error quotes of the input."""
    value = shown(error, actor)
    if value is None or actor.sees_bodies or task.input_id is None:
        return value
    return InputMask(task.input.value).value(value) if task.input else None


def shown_code(error_code: str, actor: Actor | None) -> str:
    """An error's code, or "" if it may quote an input that this actor may not see. None stands for any reader."""
    return error_code if (actor and actor.sees_bodies) or not may_quote(error_code) else ""


def with_payloads(
    rows: Sequence[Row], fields: Iterable[str] = ("input", "result", "error"), except_for: Collection[uuid.UUID] = ()
) -> list[Row]:
    """As many of the rows as fit on one page, at least one, with these payloads loaded in two queries.

    Those in `except_for` are not loaded, and are None on the rows.
    """
    ids = [{name: getattr(row, f"{name}_id") for name in fields} for row in rows]
    wanted = {pk for row_ids in ids for pk in row_ids.values() if pk and pk not in except_for}
    sizes = sizes_to_load(wanted)
    count = characters = 0
    while count < len(rows) and characters < MAX_PAGE_CHARACTERS:
        characters += sum(sizes.get(pk, 0) for pk in ids[count].values())
        count += 1
    fitting = {pk for row_ids in ids[:count] for pk in row_ids.values() if pk in wanted}
    make_room(sum(sizes.get(pk, 0) for pk in fitting))
    payloads = {payload.pk: payload for payload in _payloads(keys=list(fitting))}
    for row, row_ids in zip(rows[:count], ids, strict=False):
        for name, pk in row_ids.items():
            set_related(row, name, payloads.get(pk))  # not by assignment, which would forget a pruned one's id
    return list(rows[:count])


@Prepared
def _payloads(*, keys: list[uuid.UUID]) -> models.QuerySet[Payload]:
    return Payload.objects.select_related("source").filter(pk__in=keys)
