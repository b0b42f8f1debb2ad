"""What people and applications do to a task. Each action looks first, then decides under the lock, on the record."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from tasks_app.engine import attemptkeys, intake
from tasks_app.engine.errands import Errand, Report, perform_now
from tasks_app.engine.lifecycle import beginning, evidence, reading, sending, steering
from tasks_app.engine.lifecycle.beginning import Input
from tasks_app.engine.lifecycle.ledger import Ledger, locked
from tasks_app.engine.standing import facts_of
from tasks_app.engine.turns import turn
from tasks_app.models import Task, clock
from tasks_app.providers.account import account_of
from tasks_app.rules import gate
from tasks_app.rules.errors import Invalid, NotFound, Refused
from tasks_app.rules.jsontext import same
from tasks_app.rules.limits import MAX_REASON_LENGTH
from tasks_app.rules.profile import LONGEST_SPAN
from tasks_app.rules.roles import LEAST_ROLE, Action, Actor, too_low
from tasks_app.rules.statuses import ANSWERS, CallKind, Cause, Outcome
from tasks_app.rules.text import typed, typed_id

_MAY_HAVE_BEEN_TAKEN = (Outcome.ACCEPTED, Outcome.TIMEOUT, Outcome.DROPPED, Outcome.SERVER_ERROR)


@dataclass(frozen=True)
class Asked:
    """An action, with whatever it needs."""

    action: Action
    reason: str = ""
    input: Any = None  # resubmit; None keeps the task's own
    provider_task_id: str = ""  # attach
    seconds: float | None = None  # extend; None means the profile's deadline
    attempt: int | None = None  # the attempt that the person was looking at, so that a stale click does nothing
    at: datetime | None = None  # prioritize; tasks that are moved at one time keep their order


@dataclass(frozen=True)
class Done:
    task: Task  # after a resubmit, the new one
    changed: bool = False  # whether a recheck found another status or word
    read_error: str = ""  # why a recheck's read failed


@dataclass
class Look:
    """A fresh read, with its fetch if the provider needs one."""

    reports: list[Report] = field(default_factory=list)
    held_back: str = ""

    @property
    def outcome(self) -> Outcome | None:
        return self.reports[-1].finding.outcome if self.reports and not self.held_back else None

    @property
    def problem(self) -> str:
        return self.held_back or (self.reports[-1].finding.problem if self.reports else "")

    def record(self, ledger: Ledger, task: Task) -> None:
        for report in self.reports:
            reading.record_read(ledger, task, report)


def act(actor: Actor, task: Task, asked: Asked) -> Done:
    """Raises Refused after recording the refusal. Call it outside any transaction."""
    if not actor.may(asked.action):
        raise too_low(LEAST_ROLE[asked.action])
    current = Task.objects.visible_to(actor).with_context().filter(pk=task.pk).first()
    if current is None:
        raise NotFound("There is no such task.")
    outcome = _ACTIONS[asked.action](_Deed(actor, current, asked))
    if isinstance(outcome, Refused):
        raise outcome
    return outcome


def act_within(ledger: Ledger, actor: Actor, task: Task, asked: Asked) -> Done | Refused:
    """For many tasks of one ledger, and only where no provider is called: extend, abandon, or a task with no id."""
    if not actor.may(asked.action):
        raise too_low(LEAST_ROLE[asked.action])
    return _ACTIONS[asked.action](_Deed(actor, task, asked, ledger))


class _Deed:
    """One action on one task. `seen` is the task as it stood before the lock was taken."""

    def __init__(self, actor: Actor, seen: Task, asked: Asked, held: Ledger | None = None) -> None:
        self.actor, self.seen, self.asked, self.held = actor, seen, asked, held
        self.reason = typed("reason", asked.reason, MAX_REASON_LENGTH)
        self.account = account_of(seen.provider)
        self.facts = facts_of(seen, clock.now())

    def recheck(self) -> Done | Refused:
        look = Look() if gate.refusal(Action.RECHECK, self.facts) else self._look(Cause.RECHECK)
        with self._lock() as (ledger, task):
            look.record(ledger, task)
            refused = gate.refusal(Action.RECHECK, self.facts)
            if not refused and not look.reports:
                refused = Refused("held_back", f"The provider was not asked: {look.held_back}.")
            changed = (task.status, task.raw_status) != (self.seen.status, self.seen.raw_status)
            unchanged = f"The read failed: {look.problem}." if look.problem else "Nothing has changed."
            self._decide(ledger, task, refused, f"Now {task.status}." if changed else unchanged)
        return refused or Done(task, changed, look.problem)

    def retry(self) -> Done | Refused:
        look = self._look_first()
        with self._lock() as (ledger, task):
            refused = self._pass_gate(ledger, task, look)
            in_place = facts_of(task, ledger.now).retries_in_place
            self._decide(ledger, task, refused, "Through the provider's retry call." if in_place else "Billed anew.")
            if not refused:
                beginning.next_attempt(ledger, task, in_place=in_place)
        return refused or Done(task)

    def resubmit(self) -> Done | Refused:
        original = self.seen.input.value if self.seen.input else None
        value = original if self.asked.input is None else self.asked.input
        task_input = None if value is None else Input.of(value)
        successor = self._draft_successor(task_input) if task_input and self._could_resubmit() else None
        tags = list(self.seen.tags.values_list("name", flat=True))
        look = self._look_first()
        with self._lock() as (ledger, task):
            refused = self._pass_gate(ledger, task, look)
            if refused or successor is None:
                return self._refuse(ledger, task, refused or gate.no_request())
            if refused := self._unexplained(ledger, task, input_changed=not same(value, original)):
                return self._refuse(ledger, task, refused)
            beginning.create(ledger, successor, task_input, tags)
            self._decide(ledger, task, None, f"Resubmitted as {successor.uid}.")
            steering.link_resubmission(ledger, task, successor)
        return Done(successor)

    def cancel(self) -> Done | Refused:
        look = self._look_first()
        with self._lock() as (ledger, task):
            if refused := self._pass_gate(ledger, task, look):
                return self._refuse(ledger, task, refused)
            if task.retry_due or not task.provider_task_id:
                self._decide(ledger, task, None, "Nothing was running at the provider.")
                steering.cancel_unsent(ledger, task)
                return Done(task)
            self._decide(ledger, task, None, "The provider is asked to cancel.")
        return self._ask_to_cancel(task)

    def attach(self) -> Done | Refused:
        if not (candidate := typed_id(self.asked.provider_task_id)):
            raise Invalid({"provider_task_id": "is required"})
        self.account.definition.check_typed_id(candidate)
        worth_reading = not (gate.refusal(Action.ATTACH, self.facts) or _taken(self.seen, candidate))
        look = self._look(Cause.GATE, candidate) if worth_reading else Look()
        with self._lock() as (ledger, task):
            refused = self._standing_refusal(ledger, task) or _taken(task, candidate) or _not_there(look)
            self._decide(ledger, task, refused, f"Attached {candidate}.")
            if not refused:
                sending.accept(ledger, task, candidate, {}, ledger.now)
                ledger.announce(task)
            look.record(ledger, task)
        return refused or Done(task)

    def extend(self) -> Done | Refused:
        seconds = self.seen.profile.deadline if self.asked.seconds is None else self.asked.seconds
        if not 0 < seconds <= LONGEST_SPAN:
            raise Invalid({"seconds": "must be more than 0 and at most a year"})
        with self._lock() as (ledger, task):
            refused = self._pass_gate(ledger, task, Look())
            ledger.decide(task, self.actor, Action.EXTEND, refused, reason=self.reason, delay=seconds)
            if not refused:
                steering.extend(ledger, task, seconds)
        return refused or Done(task)

    def abandon(self) -> Done | Refused:
        with self._lock() as (ledger, task):
            refused = self._pass_gate(ledger, task, Look()) or self._unexplained(ledger, task)
            self._decide(ledger, task, refused)
            if not refused:
                steering.abandon(ledger, task)
        return refused or Done(task)

    def prioritize(self) -> Done | Refused:
        with self._lock() as (ledger, task):
            refused = self._pass_gate(ledger, task, Look())
            self._decide(ledger, task, refused, "Moved to the front of the queue.")
            if not refused:
                steering.prioritize(ledger, task, self.asked.at or ledger.now)
        return refused or Done(task)

    def _lock(self) -> AbstractContextManager[tuple[Ledger, Task]]:
        return nullcontext((self.held, self.seen)) if self.held else locked(self.seen)

    def _pass_gate(self, ledger: Ledger, task: Task, look: Look) -> Refused | None:
        """Records the fresh read, then asks the gate about the task as that has left it."""
        look.record(ledger, task)
        action, facts = self.asked.action, facts_of(task, ledger.now)
        problem = look.problem or "the task changed in the meantime"
        return self._standing_refusal(ledger, task) or gate.unconfirmed(action, facts, look.outcome, problem)

    def _unexplained(self, ledger: Ledger, task: Task, *, input_changed: bool = False) -> Refused | None:
        """Asked last, so that nobody writes a reason for what would be refused anyway."""
        needed = gate.reason_needed(self.asked.action, facts_of(task, ledger.now), input_changed=input_changed)
        return Refused("reason_required", needed) if needed and not self.reason else None

    def _standing_refusal(self, ledger: Ledger, task: Task) -> Refused | None:
        if refused := gate.refusal(self.asked.action, facts_of(task, ledger.now)):
            return refused
        if {self.seen.attempt, self.asked.attempt or task.attempt} != {task.attempt}:
            return _superseded(task)
        return None

    def _decide(self, ledger: Ledger, task: Task, refused: Refused | None, explanation: str = "") -> None:
        ledger.decide(task, self.actor, self.asked.action, refused, reason=self.reason, explanation=explanation)

    def _refuse(self, ledger: Ledger, task: Task, refused: Refused) -> Refused:
        self._decide(ledger, task, refused)
        return refused

    def _look_first(self) -> Look:
        return self._look(Cause.GATE) if gate.needs_fresh_read(self.asked.action, self.facts) else Look()

    def _look(self, cause: Cause, provider_task_id: str = "") -> Look:
        look, read = Look(), Errand.about(self.seen, self.account, CallKind.READ, cause)
        read.scope["id"] = provider_task_id or read.scope["id"]
        try:
            look.reports.append(report := self._call(read))
            if fetch := report.fetch:
                look.reports.append(self._call(fetch))
        except Refused as refused:
            look.held_back = refused.message
        return look

    def _call(self, errand: Errand) -> Report:
        if self.held:
            raise Refused("held_back", "the task changed in the meantime")  # no call is made inside a transaction
        # A Retry-After on a good reply is advice on polling; after a failed read it is a request to stay away.
        not_before = self.seen.quiet_until if self.seen.failed_reads else None
        with turn(self.account, errand.timeout, not_before, background=self.actor.in_background):
            if Task.objects.filter(pk=self.seen.pk, id_reused_at__isnull=False).exists():  # while it waited
                raise gate.id_reused()
            return perform_now(errand)

    def _ask_to_cancel(self, seen: Task) -> Done | Refused:
        try:
            report = self._call(Errand.about(seen, self.account, CallKind.CANCEL, Cause.GATE))
            problem = report.finding.problem
        except Refused as held_back:
            report, problem = None, held_back.message
        with locked(seen) as (ledger, task):
            if report:
                evidence.store_call(ledger, task, report)
                steering.heed_retry_after(task, report.retry_after)
            if task.attempt != seen.attempt:
                return self._refuse(ledger, task, _superseded(task))
            if task.retry_due:  # it failed while the call was in flight, so the retry is all that is left to cancel
                steering.cancel_unsent(ledger, task)
                return Done(task)
            if report and report.finding.outcome in _MAY_HAVE_BEEN_TAKEN:
                steering.await_cancellation(ledger, task)
            if problem:
                return self._refuse(ledger, task, Refused("cancel_failed", f"The cancel was not confirmed: {problem}."))
        return Done(task)

    def _could_resubmit(self) -> bool:
        return self.facts.can_submit and not self.facts.archived

    def _draft_successor(self, task_input: Input) -> Task:
        task = self.seen
        order = intake.Order(
            task.provider.name,
            task_input.value,
            workload=task.workload,
            reference=task.reference,
            profile=task.profile_version.profile.name if task.named_profile else "",
            priority=task.priority,
        )
        key_seed = task.key_seed and attemptkeys.seed_of_resubmit(task.key_seed, task_input.text)
        successor = intake.draft(self.actor, order, task.provider, key_seed)
        successor.owner_id, successor.caller = task.owner_id, task.caller or task.created_by  # it stays the caller's
        return successor


def _superseded(task: Task) -> Refused:
    return Refused("superseded", f"The task has moved on to attempt {task.attempt}. Look at it again first.")


def _taken(task: Task, candidate: str) -> Refused | None:
    """An earlier attempt's id counts too: its failure would be read as this attempt's, and invite another payment."""
    holder = Task.objects.holding(task.provider_id, candidate).first()
    if holder is None or candidate == task.retries_id:
        return None
    return Refused("id_taken", f"That id belongs to {'an earlier attempt' if holder == task else holder.uid}.")


def _not_there(look: Look) -> Refused | None:
    first = look.reports[0].finding.outcome if look.reports else None
    if first is Outcome.NOT_FOUND:
        return Refused("not_found", "The provider does not know that id.")
    return None if first in ANSWERS else gate.read_failed(look.problem)


_ACTIONS: dict[Action, Callable[[_Deed], Done | Refused]] = {
    Action.RECHECK: _Deed.recheck,
    Action.RETRY: _Deed.retry,
    Action.RESUBMIT: _Deed.resubmit,
    Action.CANCEL: _Deed.cancel,
    Action.ATTACH: _Deed.attach,
    Action.EXTEND: _Deed.extend,
    Action.ABANDON: _Deed.abandon,
    Action.PRIORITIZE: _Deed.prioritize,
}
