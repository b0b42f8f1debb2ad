"""What people and applications do to a task.

An action first reads the provider if it must. It then decides under the lock, and records the decision.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from tasks_app.common import money
from tasks_app.common.errors import Invalid, NotFound, Refused
from tasks_app.common.jsontext import same
from tasks_app.common.limits import MAX_REASON_LENGTH
from tasks_app.common.stamps import refusal_if_changed
from tasks_app.common.text import typed, typed_id
from tasks_app.models import Task, clock
from tasks_app.providers.account import account_of
from tasks_app.providers.costs import Quote
from tasks_app.providers.replies import ParsedReply
from tasks_app.rules import gate
from tasks_app.rules.profile import LONGEST_SPAN
from tasks_app.rules.roles import LEAST_ROLE, Action, Actor, too_low
from tasks_app.rules.statuses import ANSWERS, IN_PROGRESS, CallKind, Cause, Outcome
from tasks_app.tasks import attaching, attempt_keys, attempts, budgets, costs, create, evidence, manual, result_files
from tasks_app.tasks.action_calls import ActionCalls, FreshRead, has_another_id, moved_on, superseded
from tasks_app.tasks.action_stamps import stamp_for
from tasks_app.tasks.calls import PlannedCall
from tasks_app.tasks.create import Input
from tasks_app.tasks.describe import facts_of
from tasks_app.tasks.id_holders import IdHolders
from tasks_app.tasks.transaction import TaskTransaction, locked

_MAY_HAVE_BEEN_TAKEN = (Outcome.ACCEPTED, Outcome.TIMEOUT, Outcome.DROPPED, Outcome.SERVER_ERROR)


@dataclass(frozen=True)
class ActionRequest:
    """An action, with whatever it needs."""

    action: Action
    reason: str = ""
    input: Any = None  # resubmit; None keeps the task's own
    provider_task_id: str = ""  # attach; for detach, the id that is meant
    reused: bool = False  # attach: the provider has handed the id out again, after an older task had it
    seconds: float | None = None  # extend; None means the profile's deadline
    attempt: int | None = None  # the attempt that the person was looking at, so that a stale click does nothing
    stamp: str | None = None  # of what a form showed; see `action_stamps`
    price: str | None = None  # retry and resubmit: the estimate that was shown, as `costs.as_shown` spells it
    doubt: str | None = None  # the code of the doubt that was shown, or ""; with None, a reason answers any
    at: datetime | None = None  # prioritize; tasks that are moved at one time keep their order


@dataclass(frozen=True)
class ActionResult:
    task: Task  # after a resubmit, the new one
    changed: bool = False  # whether a recheck found another status or word
    read_error: str = ""  # why a recheck's read failed


@dataclass(frozen=True)
class FoundJob:
    """A job as the provider has it now, for a person to judge before its id is attached."""

    holders: IdHolders
    replies: list[ParsedReply]  # to the read, and to the fetch if there was one


def act(actor: Actor, task: Task, request: ActionRequest) -> ActionResult:
    """Carries the action out, or records the refusal and raises it. Call it outside any transaction."""
    outcome = _ACTIONS[request.action](_begin(actor, task, request))
    if isinstance(outcome, Refused):
        raise outcome
    return outcome


def look_at_job(actor: Actor, task: Task, request: ActionRequest) -> FoundJob:
    """Reads the id of a request to attach. The call and any refusal are recorded, but nothing of the job is kept."""
    outcome = _begin(actor, task, request).look()
    if isinstance(outcome, Refused):
        raise outcome
    return outcome


def _begin(actor: Actor, task: Task, request: ActionRequest) -> "_ActionRun":
    if not actor.may(request.action):
        raise too_low(LEAST_ROLE[request.action])
    current = Task.objects.visible_to(actor).with_context().filter(pk=task.pk).first()
    if current is None:
        raise NotFound("There is no such task.")
    return _ActionRun(actor, current, request)


def act_within(tx: TaskTransaction, actor: Actor, task: Task, request: ActionRequest) -> ActionResult | Refused:
    """Acts inside a transaction that is already open, for many tasks at once. No provider can be called there."""
    if not actor.may(request.action):
        raise too_low(LEAST_ROLE[request.action])
    return _ACTIONS[request.action](_ActionRun(actor, task, request, tx))


class _ActionRun:
    """One action on one task. `seen` is the task as it was before the lock was taken."""

    def __init__(self, actor: Actor, seen: Task, request: ActionRequest, held: TaskTransaction | None = None) -> None:
        self.actor, self.seen, self.request, self.held = actor, seen, request, held
        if seen.caller_name != actor.name or request.action in (Action.RETRY, Action.RESUBMIT):
            actor.require_provider(seen.provider.name)  # it may still look after what it has started there
        self.reason = typed("reason", request.reason, MAX_REASON_LENGTH)
        self.account = account_of(seen.provider)
        self.facts = facts_of(seen, clock.now())
        self.calls = ActionCalls(actor, seen, self.account, in_transaction=held is not None)

    def recheck(self) -> ActionResult | Refused:
        fresh = FreshRead() if gate.refusal(Action.RECHECK, self.facts) else self.calls.read_afresh(Cause.RECHECK)
        with self._lock() as (tx, task):
            fresh.record(tx, task)
            refused = gate.refusal(Action.RECHECK, self.facts)
            if not refused and not fresh.results:
                refused = Refused("held_back", f"The provider was not asked: {fresh.held_back}.")
            changed = (task.status, task.raw_status) != (self.seen.status, self.seen.raw_status)
            read_failed = bool(fresh.problem) and not changed and not refused
            unchanged = f"The read failed: {fresh.problem}." if read_failed else "Nothing has changed."
            self._decide(tx, task, refused, f"Now {task.status}." if changed else unchanged, read_failed=read_failed)
        return refused or ActionResult(task, changed, fresh.problem)

    def retry(self) -> ActionResult | Refused:
        quote, payer = costs.quote_again(self.seen), budgets.payer_for(self.actor, self.seen)
        fresh = self._read_first()
        with self._lock() as (tx, task):
            refused = self._pass_gate(tx, task, fresh) or self._unaffordable(tx, task, payer, quote)
            in_place = facts_of(task, tx.now).retries_in_place
            how = "for the provider's retry call" if in_place else "to be billed anew once it is sent"
            self._decide(tx, task, refused, f"Queued, {how}{_at_about(quote)}.")
            if not refused:
                attempts.start_next(tx, task, quote, payer, in_place=in_place)
        return refused or ActionResult(task)

    def resubmit(self) -> ActionResult | Refused:
        original = self.seen.input.value if self.seen.input else None
        value = original if self.request.input is None else self.request.input
        task_input = None if value is None else Input.of(value)
        drafted = self._draft_successor(task_input) if task_input and self._could_resubmit() else None
        tags = list(self.seen.tags.values_list("name", flat=True))
        fresh = self._read_first()
        with self._lock() as (tx, task):
            refused = self._pass_gate(tx, task, fresh)
            if refused or drafted is None:
                return self._refuse(tx, task, refused or gate.no_request())
            successor, quote = drafted
            refused = self._unaffordable(tx, task, successor.payer, quote)
            if refused := refused or self._unexplained(tx, task, input_changed=not same(value, original)):
                return self._refuse(tx, task, refused)
            create.store(tx, successor, task_input, tags)
            beside = " Its own job was still running." if fresh.outcome in IN_PROGRESS else ""
            self._decide(tx, task, None, f"Resubmitted as {successor.uid}{_at_about(quote)}.{beside}")
            manual.link_resubmission(tx, task, successor)
        return ActionResult(successor)

    def cancel(self) -> ActionResult | Refused:
        fresh = self._read_first()
        with self._lock() as (tx, task):
            if refused := self._pass_gate(tx, task, fresh):
                return self._refuse(tx, task, refused)
            if task.retry_due or not task.provider_task_id:
                self._decide(tx, task, None, "Nothing was running at the provider.")
                manual.cancel_unsent(tx, task)
                return ActionResult(task)
            self._decide(tx, task, None, "The provider is asked to cancel.")
        return self._ask_to_cancel(task)

    def look(self) -> FoundJob | Refused:
        candidate, fresh = self._read_candidate(Cause.LOOK, reused=True)
        with self._lock() as (tx, task):
            for result in fresh.results:
                evidence.store_observation(tx, task, evidence.count_call(tx, task, result))
            holders = IdHolders.of(task, candidate)
            if refused := self._cannot_attach(tx, holders, fresh, reused=True):
                return self._refuse(tx, task, refused)
        return FoundJob(holders, [result.parsed for result in fresh.results])

    def attach(self) -> ActionResult | Refused:
        candidate, fresh = self._read_candidate(Cause.GATE, reused=self.request.reused)
        with self._lock() as (tx, task):
            holders = IdHolders.of(task, candidate)
            refused = self._cannot_attach(tx, holders, fresh, reused=self.request.reused)
            refused = refused or refusal_if_changed(
                self.request.stamp, holders.stamp, "The list of other tasks with that id"
            )
            if not refused and holders.older and not self.reason:
                refused = Refused("reason_required", "Say how you know that the provider handed this id out again.")
            again = ", as an id that was handed out again" if holders.older else ""
            self._decide(tx, task, refused, f"Attached {candidate}{again}.")
            if not refused:
                attaching.attach(tx, task, candidate)
            fresh.record(tx, task)
        return refused or ActionResult(task)

    def detach(self) -> ActionResult | Refused:
        meant = typed_id(self.request.provider_task_id)
        with self._lock() as (tx, task):
            refused = self._pass_gate(tx, task, FreshRead())
            if not refused and meant not in ("", task.provider_task_id):
                refused = has_another_id()
            refused = refused or self._unexplained(tx, task)
            self._decide(tx, task, refused, f"Detached {task.provider_task_id}.")
            if not refused:
                attaching.detach(tx, task)
        return refused or ActionResult(task)

    def extend(self) -> ActionResult | Refused:
        seconds = self.seen.profile.deadline if self.request.seconds is None else self.request.seconds
        if not 0 < seconds <= LONGEST_SPAN:
            raise Invalid({"seconds": "must be more than 0 and at most a year"})
        with self._lock() as (tx, task):
            refused = self._pass_gate(tx, task, FreshRead())
            tx.decide(task, self.actor, Action.EXTEND, refused, reason=self.reason, delay=seconds)
            if not refused:
                manual.extend(tx, task, seconds)
        return refused or ActionResult(task)

    def abandon(self) -> ActionResult | Refused:
        with self._lock() as (tx, task):
            refused = self._pass_gate(tx, task, FreshRead()) or self._unexplained(tx, task)
            self._decide(tx, task, refused)
            if not refused:
                manual.abandon(tx, task)
        return refused or ActionResult(task)

    def prioritize(self) -> ActionResult | Refused:
        with self._lock() as (tx, task):
            refused = self._pass_gate(tx, task, FreshRead())
            self._decide(tx, task, refused, "Moved to the front of the queue.")
            if not refused:
                manual.prioritize(tx, task, self.request.at or tx.now)
        return refused or ActionResult(task)

    def save_files(self) -> ActionResult | Refused:
        with self._lock() as (tx, task):
            refused = self._pass_gate(tx, task, FreshRead())
            self._decide(tx, task, refused, "Its files are tried again.")
            if not refused:
                result_files.try_again(tx, task)
        return refused or ActionResult(task)

    def _lock(self) -> AbstractContextManager[tuple[TaskTransaction, Task]]:
        return nullcontext((self.held, self.seen)) if self.held else locked(self.seen)

    def _pass_gate(self, tx: TaskTransaction, task: Task, fresh: FreshRead) -> Refused | None:
        """Records the fresh read, then asks the gate about the task as that has left it."""
        fresh.record(tx, task)
        action, facts = self.request.action, facts_of(task, tx.now)
        problem = fresh.problem or "the task changed in the meantime"
        refused = self._gate_refusal(tx, task) or gate.unconfirmed(action, facts, fresh.outcome, problem)
        if refused or self.request.stamp is None:
            return refused
        return refusal_if_changed(self.request.stamp, stamp_for(action, task), "The task")

    def _unaffordable(self, tx: TaskTransaction, task: Task, payer: str, quote: Quote) -> Refused | None:
        repriced = costs.refusal_if_repriced(self.request.price, quote)
        return repriced or budgets.refusal(tx, task.provider_id, payer, [quote])

    def _unexplained(self, tx: TaskTransaction, task: Task, *, input_changed: bool = False) -> Refused | None:
        """Refuses for want of a reason that answers the present doubt.

        It is asked last, so that nobody writes one in vain.
        """
        facts = facts_of(task, tx.now)
        if self.request.doubt is None:  # a program abandons in order to resubmit, and gave its reason then
            facts = replace(facts, seen_unfinished=False)
        doubt = gate.doubt(self.request.action, facts, input_changed=input_changed)
        if doubt is None or (self.reason and self.request.doubt in (None, doubt.code)):
            return None
        return Refused("reason_required", doubt.question)

    def _gate_refusal(self, tx: TaskTransaction, task: Task) -> Refused | None:
        if refused := gate.refusal(self.request.action, facts_of(task, tx.now)):
            return refused
        was_shown_another = self.request.attempt and self.request.attempt != task.attempt
        return superseded(task) if was_shown_another else moved_on(self.seen, task)

    def _read_candidate(self, cause: Cause, *, reused: bool) -> tuple[str, FreshRead]:
        """Checks the id that is to be attached, and reads it unless no reply could let it through."""
        if not (candidate := typed_id(self.request.provider_task_id)):
            raise Invalid({"provider_task_id": "is required"})
        self.account.definition.check_typed_id(candidate)
        if gate.refusal(Action.ATTACH, self.facts) or IdHolders.of(self.seen, candidate).refusal(reused=reused):
            return candidate, FreshRead(held_back="the task changed in the meantime")  # said only if it has
        return candidate, self.calls.read_afresh(cause, candidate)

    def _cannot_attach(
        self, tx: TaskTransaction, holders: IdHolders, fresh: FreshRead, *, reused: bool
    ) -> Refused | None:
        return (
            self._gate_refusal(tx, holders.task)
            or holders.refusal(reused=reused, fresh=fresh.outcome)
            or _not_there(fresh)
        )

    def _decide(
        self,
        tx: TaskTransaction,
        task: Task,
        refused: Refused | None,
        explanation: str = "",
        *,
        read_failed: bool = False,
    ) -> None:
        action = self.request.action
        tx.decide(
            task, self.actor, action, refused, reason=self.reason, explanation=explanation, read_failed=read_failed
        )

    def _refuse(self, tx: TaskTransaction, task: Task, refused: Refused) -> Refused:
        self._decide(tx, task, refused)
        return refused

    def _read_first(self) -> FreshRead:
        if gate.needs_fresh_read(self.request.action, self.facts):
            return self.calls.read_afresh(Cause.GATE)
        return FreshRead()

    def _ask_to_cancel(self, seen: Task) -> ActionResult | Refused:
        try:
            result = self.calls.make(PlannedCall.about(seen, self.account, CallKind.CANCEL, Cause.GATE))
            problem = result.parsed.problem
        except Refused as held_back:
            result, problem = None, held_back.message
        with locked(seen) as (tx, task):
            if result:
                evidence.store_observation(tx, task, evidence.count_call(tx, task, result))
                manual.heed_retry_after(task, result.retry_after)
            if refused := moved_on(seen, task):
                return self._refuse(tx, task, refused)
            if result:
                costs.note_charge(tx, task, result.observation)
            if task.retry_due:  # it failed while the call was in flight, so the retry is all that is left to cancel
                manual.cancel_unsent(tx, task)
                return ActionResult(task)
            if result and result.parsed.outcome in _MAY_HAVE_BEEN_TAKEN:
                manual.await_cancellation(tx, task)
            if problem:
                return self._refuse(tx, task, Refused("cancel_failed", f"The cancel was not confirmed: {problem}."))
        return ActionResult(task)

    def _could_resubmit(self) -> bool:
        return self.facts.can_submit and not self.facts.archived

    def _draft_successor(self, task_input: Input) -> tuple[Task, Quote]:
        task = self.seen
        order = create.NewTask(
            task.provider.name,
            task_input.value,
            workload=task.workload,
            reference=task.reference,
            profile=task.profile_version.profile.name if task.named_profile else "",
            priority=task.priority,
            passed_headers=task.passed_headers,
        )
        key_seed = task.key_seed and attempt_keys.seed_of_resubmit(task.key_seed, task_input.text)
        successor = create.draft(self.actor, order, task.provider, key_seed, inherited_from=task)
        successor.owner_id, successor.caller = task.owner_id, task.caller_name  # it stays the caller's
        successor.batch_id, successor.batch_row = task.batch_id, task.batch_row
        quote = costs.quote(successor, task_input.value)
        costs.set_quote(successor, quote, budgets.payer_for(self.actor, task))
        return successor, quote


def _at_about(quote: Quote) -> str:
    return "" if quote.estimate is None else f", at about {money.shown(quote.estimate)}"


def _not_there(fresh: FreshRead) -> Refused | None:
    first = fresh.results[0].parsed.outcome if fresh.results else None
    if first is Outcome.NOT_FOUND:
        return Refused("not_found", "The provider does not know that id.")
    return None if first in ANSWERS else gate.read_failed(fresh.problem)


_ACTIONS: dict[Action, Callable[[_ActionRun], ActionResult | Refused]] = {
    Action.RECHECK: _ActionRun.recheck,
    Action.RETRY: _ActionRun.retry,
    Action.RESUBMIT: _ActionRun.resubmit,
    Action.CANCEL: _ActionRun.cancel,
    Action.ATTACH: _ActionRun.attach,
    Action.DETACH: _ActionRun.detach,
    Action.EXTEND: _ActionRun.extend,
    Action.ABANDON: _ActionRun.abandon,
    Action.PRIORITIZE: _ActionRun.prioritize,
    Action.SAVE_FILES: _ActionRun.save_files,
}
