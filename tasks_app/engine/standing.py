"""Where a task stands, for showing: the gate's answers and the customer's sentence. Load tasks `with_context()`."""

from dataclasses import dataclass
from datetime import datetime

from tasks_app.models import Lane, Task, clock
from tasks_app.providers.account import definition_of
from tasks_app.rules import gate, messages
from tasks_app.rules.roles import LEAST_ROLE, Action, Actor, too_low
from tasks_app.rules.statuses import ErrorKind, Flag, Status
from tasks_app.rules.traffic import Hold


@dataclass(frozen=True)
class Button:
    allowed: bool
    code: str = ""
    reason: str = ""  # why it is not allowed
    billed: bool = False  # the provider charges for it anew
    asks_reason: str = ""  # what the person must explain if the input is unchanged
    asks_input: bool = False


def facts_of(task: Task, now: datetime) -> gate.Facts:
    definition = definition_of(task.provider)
    cancel = definition.cancel
    return gate.Facts(
        status=Status(task.status),
        flags=Flag(task.flags),
        attempt=task.attempt,
        max_attempts=task.profile.max_attempts,
        error_kind=ErrorKind(task.error_kind) if task.error_kind else None,
        has_id=bool(task.provider_task_id),
        has_input=task.input_id is not None,
        sending=task.sending and task.lease_until is not None and task.lease_until > now,
        may_be_accepted=task.may_be_accepted or task.sending,
        retry_due=task.retry_due,
        awaiting_result=task.awaiting_result,
        resubmitted=task.resubmitted_as_id is not None,
        can_submit=definition.submit is not None,
        retries_in_place=bool(definition.retry and (task.provider_task_id or task.retries_id)),
        cancellable_while=(
            None
            if cancel is None
            else frozenset(map(Status, Status if cancel.only_while is None else cancel.only_while))
        ),
        archived=task.provider.archived_at is not None,
        erased=task.erased_at is not None,
    )


def buttons(task: Task, actor: Actor) -> dict[Action, Button]:
    facts = facts_of(task, clock.now())
    return {action: _button(action, facts, actor) for action in Action}


def button(task: Task, actor: Actor, action: Action) -> Button:
    return _button(action, facts_of(task, clock.now()), actor)


def _button(action: Action, facts: gate.Facts, actor: Actor) -> Button:
    if refused := gate.refusal(action, facts) or (None if actor.may(action) else too_low(LEAST_ROLE[action])):
        return Button(allowed=False, code=refused.code, reason=refused.message)
    return Button(
        allowed=True,
        billed=action is Action.RESUBMIT or (action is Action.RETRY and not facts.retries_in_place),
        asks_reason=gate.reason_needed(action, facts, input_changed=False),
        asks_input=action is Action.RESUBMIT and not facts.has_input,
    )


def hold_of(task: Task) -> Hold | None:
    """Why we are holding back the task's next call, if we are."""
    now = clock.now()
    if task.due_at is None or task.lease_until:
        return None
    traffic, submits = task.provider.traffic, task.lane == Lane.SEND
    return traffic.hold(now, submits=submits) if task.due_at <= now else traffic.stop(now, submits=submits)


def situation_of(task: Task) -> messages.Situation:
    status, flags = Status(task.status), Flag(task.flags)
    if task.lane == Lane.SEND:
        return messages.situation(status, flags, hold_of(task))
    if in_an_outage(task):  # only probes are sent, so its own reads may never fail often enough to flag it
        flags |= Flag.READ_FAILING
    return messages.situation(status, flags)


def in_an_outage(task: Task) -> bool:
    """It is at the provider, and we are backing off from that."""
    watched = task.lane == Lane.READ and task.due_at and not task.terminal and not task.retry_due
    return bool(watched and task.provider.traffic.backing_off_since)


def message_of(task: Task) -> str:
    return messages.message(task.uid, situation_of(task))
