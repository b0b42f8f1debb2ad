"""The calls that an action makes outside the lock, and noticing that its task has moved on meanwhile."""

from dataclasses import dataclass, field

from tasks_app.common.errors import Refused
from tasks_app.models import Task
from tasks_app.providers.account import Account
from tasks_app.rules import gate
from tasks_app.rules.roles import Actor
from tasks_app.rules.statuses import CallKind, Cause, Outcome
from tasks_app.tasks import evidence, read
from tasks_app.tasks.call_slots import call_slot
from tasks_app.tasks.calls import CallResult, PlannedCall, perform_now
from tasks_app.tasks.transaction import TaskTransaction


@dataclass
class FreshRead:
    """A fresh read, with its fetch if the provider needs one."""

    results: list[CallResult] = field(default_factory=list)
    held_back: str = ""

    @property
    def outcome(self) -> Outcome | None:
        return self.results[-1].parsed.outcome if self.results and not self.held_back else None

    @property
    def problem(self) -> str:
        return self.held_back or (self.results[-1].parsed.problem if self.results else "")

    def record(self, tx: TaskTransaction, task: Task) -> None:
        for result in self.results:
            read.record_read(tx, task, evidence.count_call(tx, task, result))


@dataclass(frozen=True)
class ActionCalls:
    """Calls the provider for one action. `seen` is the task as it was when the action began."""

    actor: Actor
    seen: Task
    account: Account
    in_transaction: bool

    def read_afresh(self, cause: Cause, provider_task_id: str = "") -> FreshRead:
        fresh = FreshRead()
        call = PlannedCall.about(self.seen, self.account, CallKind.READ, cause, provider_task_id)
        try:
            result = self.make(call)
            fresh.results.append(result)
            if fetch := result.fetch:
                fresh.results.append(self.make(fetch))
        except Refused as refused:
            fresh.held_back = refused.message
        return fresh

    def make(self, call: PlannedCall) -> CallResult:
        """Makes one call within the provider's limits, or raises Refused if it must not be made."""
        if self.in_transaction:
            raise Refused("held_back", "the task changed in the meantime")  # no call is made inside a transaction
        # A Retry-After on a good reply is advice on polling; after a failed read it is a request to stay away.
        not_before = self.seen.quiet_until if self.seen.failed_reads else None
        with call_slot(self.account, call.timeout, not_before, background=self.actor.in_background):
            current = Task.objects.filter(pk=self.seen.pk).first() or self.seen  # it may have waited for seconds
            if current.id_reused_at:
                raise gate.id_reused()
            if current.attempt == self.seen.attempt and moved_on(self.seen, current):
                raise Refused("held_back", "its id was detached in the meantime")
            return perform_now(call)


def superseded(task: Task) -> Refused:
    return Refused("superseded", f"The task has moved on to attempt {task.attempt}. Look at it again first.")


def has_another_id() -> Refused:
    return Refused("superseded", "The task no longer has that id. Look at it again first.")


def moved_on(seen: Task, task: Task) -> Refused | None:
    """Refuses if the task is no longer on the attempt, or the job, that it was on when the action began."""
    if task.attempt != seen.attempt:
        return superseded(task)
    return has_another_id() if seen.provider_task_id not in ("", task.provider_task_id) else None
