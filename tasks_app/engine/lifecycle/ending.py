"""Endings, and the automatic retry that may stand between a failure and its announcement."""

from dataclasses import replace
from datetime import datetime

from tasks_app.engine import health
from tasks_app.engine.errands import Report
from tasks_app.engine.lifecycle import beginning, pacing, restoring
from tasks_app.engine.lifecycle.ledger import Ledger
from tasks_app.engine.standing import facts_of
from tasks_app.models import Task
from tasks_app.rules import gate, schedule
from tasks_app.rules.errors import Refused
from tasks_app.rules.roles import AUTOMATIC, Action
from tasks_app.rules.statuses import ErrorKind, Status


def end(ledger: Ledger, task: Task, status: Status, at: datetime) -> None:
    health.note_ending(ledger.traffic[task.provider_id], task, status, at)
    if not task.retry_due or status != Status.FAILED:
        task.ended_at = at
    if status is not Status.ABANDONED:
        note_job_ended(ledger, task)
    task.status, task.flags = status, 0
    pacing.leave_queue(task)
    task.due_at = task.alarm_at = task.missing_since = task.thinned_at = task.ending_stands_at = None
    task.retry_due = task.awaiting_result = task.hinted = False
    if task.retries_id and not task.provider_task_id and not task.sending:
        # The retry call was never confirmed, but its job is still there, to be read before it is paid for again.
        task.provider_task_id = task.retries_id
    ledger.log("attempt", task, status)


def note_job_ended(ledger: Ledger, task: Task) -> None:
    """Call this before the task changes. A provider that was full may now take a task that it has refused."""
    traffic = ledger.traffic[task.provider_id]
    was_running = task.provider_task_id and not (task.attempt_has_ended or task.awaiting_result)
    if was_running and traffic.queue_due_at:
        workload = ledger.account(task.provider_id).definition.workload_key(task.workload)
        traffic.admission.job_ended(workload, ledger.now)
        traffic.wake_queue(ledger.now)


def clear_error(task: Task) -> None:
    task.error_id, task.error_kind, task.error_code = None, "", ""


def succeed(ledger: Ledger, task: Task, at: datetime) -> None:
    clear_error(task)
    end(ledger, task, Status.SUCCEEDED, at)


def fail(ledger: Ledger, task: Task, at: datetime, *, may_retry: bool) -> None:
    """With the error already on the task. If an automatic retry is due, callers do not hear of this failure."""
    end(ledger, task, Status.FAILED, at)
    if not (may_retry and _retries_itself(task)):
        return
    task.retry_until = task.retry_until or pacing.after(at, task.profile.retry_budget)
    due = max(pacing.after(at, schedule.retry_wait(task.profile, task.attempt)), task.quiet_until or at)
    if refused := _refusal(ledger, task, due):
        ledger.decide(task, AUTOMATIC, Action.RETRY, refused)
        return
    task.status, task.retry_due = Status.PENDING, True
    task.due_at, task.alarm_at, task.waits = due, task.retry_until, 0
    if task.unseen_since:
        restoring.doubt_retry(ledger, task)


def retry_automatically(ledger: Ledger, task: Task, fresh: Report | None) -> None:
    """Once the wait is over and the fresh read, if there is an id to read, has been applied."""
    facts = _facts_of_the_failure(ledger, task)
    if refused := _refusal(ledger, task, fresh.sent_at if fresh else ledger.now):
        give_up_retrying(ledger, task, refused)
    elif fresh and (refused := gate.unconfirmed(Action.RETRY, facts, fresh.finding.outcome, fresh.finding.problem)):
        seconds = schedule.jittered_wait(task.profile, task.waits, ledger.random, task.failed_reads)
        task.waits += 1
        pacing.set_due(task, min(pacing.after(ledger.now, seconds), task.retry_until or ledger.now))
        ledger.decide(task, AUTOMATIC, Action.RETRY, refused)
    else:
        waited = (ledger.now - (task.ended_at or ledger.now)).total_seconds()
        ledger.decide(task, AUTOMATIC, Action.RETRY, explanation="The error is transient.", delay=waited)
        if task.unseen_since:
            restoring.presume_next_attempt_sent(ledger, task)
        else:
            beginning.next_attempt(ledger, task, in_place=facts.retries_in_place)


def give_up_retrying(ledger: Ledger, task: Task, refused: Refused | None = None) -> None:
    if task.unseen_since:
        restoring.presume_retried(ledger, task)
        return
    ledger.decide(task, AUTOMATIC, Action.RETRY, refused or _budget_spent())
    end(ledger, task, Status.FAILED, ledger.now)


def _retries_itself(task: Task) -> bool:
    return task.profile.auto_retry and task.error_kind == ErrorKind.TRANSIENT and not task.cancel_requested_at


def _facts_of_the_failure(ledger: Ledger, task: Task) -> gate.Facts:
    return replace(facts_of(task, ledger.now), status=Status.FAILED, retry_due=False)


def _refusal(ledger: Ledger, task: Task, at: datetime) -> Refused | None:
    if refused := gate.refusal(Action.RETRY, _facts_of_the_failure(ledger, task)):
        return refused
    if not _retries_itself(task):
        return Refused("not_automatic", "This failure is no longer one that is retried automatically.")
    return _budget_spent() if task.retry_until and at >= task.retry_until else None


def _budget_spent() -> Refused:
    return Refused("budget_spent", "The profile's time for automatic retries is used up.")
