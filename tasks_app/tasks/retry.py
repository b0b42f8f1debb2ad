"""The automatic retry of a transient failure: a wait, a fresh read, the gate, and then the queue again.

Meanwhile the task stays pending, so callers hear only of the last failure.
"""

from dataclasses import replace
from datetime import datetime

from tasks_app.common.durations import after
from tasks_app.common.errors import Refused
from tasks_app.models import Task
from tasks_app.rules import gate, schedule
from tasks_app.rules.roles import AUTOMATIC, Action
from tasks_app.rules.statuses import ErrorKind, Status
from tasks_app.tasks import after_restore, attempts, budgets, costs, timers
from tasks_app.tasks.calls import Observation
from tasks_app.tasks.describe import facts_of
from tasks_app.tasks.transaction import TaskTransaction


def plan(tx: TaskTransaction, task: Task, failed_at: datetime) -> None:
    """Sets the time of the retry, if this failure is one that is retried automatically."""
    if not _is_automatic(task):
        return
    task.retry_until = task.retry_until or after(failed_at, task.profile.retry_budget)
    due = after(failed_at, schedule.retry_wait(task.profile, task.attempt))
    due = max(due, task.quiet_until or due)
    if refused := _refusal(tx, task, due):
        tx.decide(task, AUTOMATIC, Action.RETRY, refused)
        return
    task.status, task.retry_due = Status.PENDING, True
    task.due_at, task.alarm_at, task.waits = due, task.retry_until, 0
    if task.unseen_since:
        after_restore.doubt_retry(tx, task)


def start_if_confirmed(tx: TaskTransaction, task: Task, fresh: Observation | None) -> None:
    """Starts the next attempt, once the wait is over and the fresh read, if there is an id to read, bears it out."""
    facts = _facts_of_the_failure(tx, task)
    if refused := _refusal(tx, task, fresh.sent_at if fresh else tx.now):
        give_up(tx, task, refused)
        return
    if fresh and (refused := gate.unconfirmed(Action.RETRY, facts, fresh.parsed.outcome, fresh.parsed.problem)):
        _read_again_later(tx, task, refused)
        return
    quote, payer = costs.quote_again(task), task.payer_name
    if refused := budgets.refusal(tx, task.provider_id, payer, [quote]):
        give_up(tx, task, refused)
        return
    waited = (tx.now - (task.ended_at or tx.now)).total_seconds()
    tx.decide(task, AUTOMATIC, Action.RETRY, explanation="The error is transient.", delay=waited)
    if task.unseen_since:
        after_restore.presume_next_attempt_sent(tx, task)
    else:
        attempts.start_next(tx, task, quote, payer, in_place=facts.retries_in_place)


def give_up(tx: TaskTransaction, task: Task, refused: Refused | None = None) -> None:
    """Lets the failure stand. Without a reason, that is because the time for retries has run out."""
    if task.unseen_since:
        after_restore.presume_retried(tx, task)
        return
    tx.decide(task, AUTOMATIC, Action.RETRY, refused or _budget_spent())
    task.status = Status.FAILED
    timers.stop(task)
    tx.log("attempt", task, Status.FAILED)


def _read_again_later(tx: TaskTransaction, task: Task, refused: Refused) -> None:
    seconds = schedule.jittered_wait(task.profile, task.waits, tx.random, task.failed_reads)
    task.waits += 1
    timers.set_due(task, min(after(tx.now, seconds), task.retry_until or tx.now))
    tx.decide(task, AUTOMATIC, Action.RETRY, refused)


def _is_automatic(task: Task) -> bool:
    return task.profile.auto_retry and task.error_kind == ErrorKind.TRANSIENT and not task.cancel_requested_at


def _facts_of_the_failure(tx: TaskTransaction, task: Task) -> gate.Facts:
    return replace(facts_of(task, tx.now), status=Status.FAILED, retry_due=False)


def _refusal(tx: TaskTransaction, task: Task, at: datetime) -> Refused | None:
    facts = _facts_of_the_failure(tx, task)
    if refused := gate.refusal(Action.RETRY, facts):
        return refused
    if not _is_automatic(task):
        return Refused("not_automatic", "This failure is no longer one that is retried automatically.")
    if task.attached_at and task.provider_task_id != task.retries_id and facts.retries_in_place:
        # After a retry it cannot be detached, so a wrong job's result would stay this caller's.
        return Refused("attached", "A person attached this job, so only a person has the provider run it again.")
    return _budget_spent() if task.retry_until and at >= task.retry_until else None


def _budget_spent() -> Refused:
    return Refused("budget_spent", "The profile's time for automatic retries is used up.")
