"""What is shown of a task: the gate's answers and the customer's sentence. Load tasks `with_context()`."""

from dataclasses import dataclass
from datetime import datetime

from tasks_app.models import GatewaySubmit, ProviderState, Task, clock
from tasks_app.providers.account import definition_of
from tasks_app.providers.definition import Definition
from tasks_app.rules import gate, messages
from tasks_app.rules.admission import Blocked, Blocker
from tasks_app.rules.phase import UNACCEPTED, Phase
from tasks_app.rules.ratelimit import Hold
from tasks_app.rules.roles import LEAST_ROLE, Action, Actor, too_low
from tasks_app.rules.statuses import ErrorKind, Flag, Status
from tasks_app.tasks import budgets
from tasks_app.tasks.orders import Order


@dataclass(frozen=True)
class Button:
    allowed: bool
    code: str = ""
    reason: str = ""  # why it is not allowed
    billed: bool = False  # the provider charges for it anew
    asks_reason: str = ""  # what the person must explain if the input is unchanged
    doubt: str = ""  # the code of that
    asks_input: bool = False


def facts_of(task: Task, now: datetime) -> gate.Facts:
    definition = definition_of(task.provider)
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
        retries_in_place=bool(
            definition.retry and (task.provider_task_id or task.retries_id) and not task.id_reused_at
        ),
        retry_makes_a_job=bool(definition.retry and definition.retry.id),
        cancellable_while=_cancellable_while(definition),
        in_queue=task.queued_at is not None,
        seen_unfinished=task.heard_at is not None and task.unfinished_at == task.heard_at,
        id_reused=task.id_reused_at is not None,
        attached=task.attached_at is not None,
        archived=task.provider.archived_at is not None,
        erased=task.erased_at is not None,
    )


def _cancellable_while(definition: Definition) -> frozenset[Status] | None:
    if definition.cancel is None:
        return None
    only_while = definition.cancel.only_while
    return frozenset(Status) if only_while is None else frozenset(map(Status, only_while))


def buttons(task: Task, actor: Actor) -> dict[Action, Button]:
    facts = facts_of(task, clock.now())
    return {action: _button(action, facts, actor) for action in Action}


def button(task: Task, actor: Actor, action: Action) -> Button:
    return _button(action, facts_of(task, clock.now()), actor)


def _button(action: Action, facts: gate.Facts, actor: Actor) -> Button:
    forbidden = None if actor.may(action) else too_low(LEAST_ROLE[action])
    if refused := gate.refusal(action, facts) or forbidden:
        return Button(allowed=False, code=refused.code, reason=refused.message)
    doubt = gate.doubt(action, facts, input_changed=False)
    retry_is_billed = facts.retry_makes_a_job or not facts.retries_in_place
    return Button(
        allowed=True,
        billed=action is Action.RESUBMIT or (action is Action.RETRY and retry_is_billed),
        asks_reason=doubt.question if doubt else "",
        doubt=doubt.code if doubt else "",
        asks_input=action is Action.RESUBMIT and not facts.has_input,
    )


def order_warning(order: Order) -> str:
    """Warns, before a task that has not succeeded is run again, that its order's work is done or being done."""
    if any(task.status == Status.SUCCEEDED for task in order.tasks):
        return "Another task of this order has succeeded."
    if was_taken_back(order.chain.deciding_task):
        return "Its caller may have asked again, as another task."
    return "Another task of this order has not ended." if order.others_unfinished else ""


def is_waiting(task: Task) -> bool:
    """Says whether the task is in the queue.

    It is also right for a task as an event shows it, which has the status of then and the phase of now.
    """
    return task.phase == Phase.WAITING and task.status == Status.PENDING and not task.provider_task_id


def queue_blocked(state: ProviderState, workload: str, now: datetime) -> Blocked | None:
    """What keeps a workload's waiting tasks from being sent, if anything but their turn or their cost."""
    definition, admission = definition_of(state.provider), state.admission
    stop = state.stop(now, submits=True)
    if stop is Hold.PAUSED:
        return Blocked(Blocker.PAUSED)
    if stop is Hold.RETRY_AFTER:
        return Blocked(Blocker.READS_THROTTLED, state.blocked_until)
    if stop is Hold.BACKING_OFF:
        return Blocked(Blocker.READS_FAILING)
    is_capped = bool(admission.full_among(definition.caps_on(workload)))
    if is_capped or admission.limited_by is Blocker.MAX_RUNNING:
        return Blocked(Blocker.MAX_RUNNING)
    if blocked := admission.blocked(definition.workload_key(workload)):
        return blocked
    if admission.limited_by and admission.limited_by is not Blocker.BUDGET:
        return Blocked(admission.limited_by)
    return Blocked(Blocker.RATE_LIMIT) if state.hold(now, submits=True) is Hold.RATE_LIMIT else None


def blocked(task: Task) -> Blocked | None:
    """What keeps this task from being sent, if it is waiting for anything but its turn."""
    if not is_waiting(task):
        return None
    now = clock.now()
    found = queue_blocked(task.provider.state, task.workload, now)
    is_paused = found and found.by is Blocker.PAUSED
    if not is_paused and budgets.holds(task, task.provider.state.admission):
        return Blocked(Blocker.BUDGET)
    if found:
        return found
    if task.due_at and task.due_at > now:  # it alone is refused
        cause = Blocker.KEY_REJECTED if task.rejected_since else Blocker.PROVIDER_BUSY
        return Blocked(cause, task.due_at, asked=task.due_at == task.quiet_until)
    return None


def hold_of(task: Task) -> Hold | None:
    """Why we are holding back the task's next call, if we are."""
    if task.phase == Phase.WAITING:
        return found.hold if (found := blocked(task)) else None
    if task.due_at is None or task.lease_until:
        return None
    now, state = clock.now(), task.provider.state
    submits = task.phase in UNACCEPTED
    return state.hold(now, submits=submits) if task.due_at <= now else state.stop(now, submits=submits)


def situation_of(task: Task) -> messages.Situation:
    status, flags = Status(task.status), Flag(task.flags)
    if is_waiting(task) and not task.may_be_accepted:
        return messages.situation_in_line(flags, hold_of(task), task.attempt)
    if expired_unsent(task) or was_taken_back(task):
        return messages.expired_unsent(task.attempt)
    # An upload starts no job. A delayed task gets here in an event, or during one more try.
    is_unaccepted = status is Status.PENDING and not (task.provider_task_id or task.may_be_accepted)
    if is_unaccepted and (task.is_uploading or Flag.START_DELAYED in flags):
        return messages.situation_in_line(flags, None, task.attempt)
    if in_an_outage(task):  # only outage checks are made, so its own reads may never flag it
        flags |= Flag.READ_FAILING
    return messages.situation(status, flags)


def expired_unsent(task: Task) -> bool:
    """Says whether the task expired in the queue. A retry call that was never accepted leaves the earlier id."""
    never_accepted = not task.accepted_at and (task.retries_id or not task.provider_task_id)
    return task.status == Status.EXPIRED and bool(never_accepted)


def was_taken_back(task: Task) -> bool:
    """Says whether the gateway cancelled the task unsent, because its caller could wait no longer."""
    if task.status != Status.CANCELLED or task.provider_task_id or task.batch_id:
        return False
    return GatewaySubmit.objects.filter(pk=task.pk, answer=GatewaySubmit.Answer.TAKEN_BACK).exists()


def in_an_outage(task: Task) -> bool:
    """Says whether the task is being watched at a provider that we are backing off from."""
    watched = task.provider_task_id and task.due_at and not task.attempt_has_ended
    return bool(watched and task.provider.state.backing_off_since)


def message_of(task: Task) -> str:
    return messages.message(task.uid, situation_of(task))
