"""Step 4 of a task's story: the attempt ends. A transient failure goes on to `retry`.

An ending counts whenever it comes, before the deadline or long after. Only success is final: a later read can take
any other ending back, and a task that was abandoned still succeeds if its job does.
"""

from dataclasses import dataclass
from datetime import datetime

from tasks_app.common.durations import after
from tasks_app.models import Payload, Task
from tasks_app.providers.definition import Definition
from tasks_app.providers.replies import ParsedReply, is_missing_its_result
from tasks_app.rules.schedule import LONGEST_STALE_ENDING
from tasks_app.rules.statuses import FAILED_READS_TO_FLAG, CallKind, Flag, Outcome, Status
from tasks_app.tasks import evidence, provider_health, result_files, retry, timers
from tasks_app.tasks.transaction import TaskTransaction


@dataclass(frozen=True)
class ProviderAnswer:
    """An answered read or fetch that is the newest for its task."""

    definition: Definition
    kind: CallKind
    parsed: ParsedReply
    body: Payload | None
    at: datetime
    may_retry: bool  # whether a failure may set off an automatic retry
    is_stored: bool = False  # an old reply, judged again

    @property
    def leaves_result_to_fetch(self) -> bool:
        return self.kind is CallKind.READ and self.definition.fetch is not None

    @property
    def lacks_its_result(self) -> bool:
        return self.leaves_result_to_fetch or is_missing_its_result(self.definition, self.kind, self.parsed)


def apply_ending(tx: TaskTransaction, task: Task, answer: ProviderAnswer) -> None:
    """Acts on the provider's word that the job has succeeded, failed, been cancelled or expired."""
    if _must_stand_longer(task, answer):
        return
    if answer.parsed.outcome is not Outcome.SUCCEEDED:
        _apply_bad_ending(tx, task, answer)
    elif answer.lacks_its_result and not task.provider_task_id:  # there is nothing to ask again under
        _succeed_without_a_result(tx, task, answer.at)
    elif answer.lacks_its_result:
        _await_result(tx, task, answer)
    else:
        _succeed(tx, task, answer.at)
        _keep_result(tx, task, answer)


def end(tx: TaskTransaction, task: Task, status: Status, at: datetime) -> None:
    """Closes the attempt with this status. Every ending comes through here."""
    provider_health.note_ending(tx.state_of(task), task, status, at)
    if status is not Status.ABANDONED:
        _note_job_ended(tx, task)
    had_failed_before = task.retry_due and status == Status.FAILED
    if not had_failed_before:
        task.ended_at = at
    task.status = status
    timers.stop(task)
    retry_call = tx.account_of(task).definition.retry
    may_run_under_a_new_id = task.may_be_accepted and retry_call and retry_call.id
    if task.retries_id and not (task.provider_task_id or task.sending or may_run_under_a_new_id):
        # The retry call was never confirmed, but its job is still there, to be read before it is paid for again.
        task.provider_task_id = task.retries_id
    tx.log("attempt", task, status)


def fail(tx: TaskTransaction, task: Task, at: datetime, *, may_retry: bool) -> None:
    """Fails the attempt, whose error is already on the task."""
    may_retry = may_retry and not task.retry_withheld
    end(tx, task, Status.FAILED, at)
    if may_retry:
        retry.plan(tx, task, at)


def reopen_if_ended(task: Task, at: datetime) -> None:
    """Watches the task again, since the provider has taken its ending back."""
    if not task.attempt_has_ended:
        return
    task.status, task.ended_at, task.retry_due = Status.RUNNING, None, False
    task.due_at, task.alarm_at = None, task.deadline_at
    task.clear_error()
    if task.accepted_at is None:  # the retry call was never confirmed, and yet the job runs
        timers.start_watching(task, at)
    timers.watch_closely(task, at, task.profile.deadline)


def _note_job_ended(tx: TaskTransaction, task: Task) -> None:
    """Tells the queue, since a provider that was full may now take a task. Call it before the task changes."""
    state = tx.state_of(task)
    was_running = task.provider_task_id and not (task.attempt_has_ended or task.awaiting_result)
    if was_running and state.queue_due_at:
        state.admission.job_ended(tx.workload_of(task), tx.now)
        state.wake_queue(tx.now)


# Endings that may be stale


def _must_stand_longer(task: Task, answer: ProviderAnswer) -> bool:
    """Starts, or goes on with, the wait for an ending that may be stale."""
    is_final = task.attempt_has_ended or answer.is_stored or not task.provider_task_id
    if is_final or not _may_be_stale(task, answer):
        return False
    if task.ending_stands_at is None:
        seconds = min(LONGEST_STALE_ENDING, task.profile.result_grace)
        task.ending_stands_at = after(answer.at, seconds)
        timers.watch_closely(task, answer.at, seconds)
    return answer.at < task.ending_stands_at


def _may_be_stale(task: Task, answer: ProviderAnswer) -> bool:
    parsed = answer.parsed
    if parsed.outcome is Outcome.SUCCEEDED:
        return parsed.result == [] and not answer.leaves_result_to_fetch  # the outputs may be listed a moment later
    if answer.kind is CallKind.FETCH and parsed.code == 400:  # some say so while the result is being stored
        return True
    was_retried_in_place = task.provider_task_id == task.retries_id and task.accepted_at is not None
    return was_retried_in_place and task.unfinished_at is None  # it may be the ending of the attempt before


# Success


def renew_result(tx: TaskTransaction, task: Task, answer: ProviderAnswer) -> None:
    """Takes a fresh result for a task that has succeeded, whose links may have been renewed."""
    if answer.parsed.outcome is Outcome.SUCCEEDED:
        task.kept = task.kept | answer.parsed.kept
        _keep_result(tx, task, answer)


def result_grace_ends(task: Task) -> datetime | None:
    if task.awaiting_result and task.success_seen_at and task.has(Flag.RESULT_MISSING):
        return after(task.success_seen_at, task.profile.result_grace)
    return None


def stop_waiting_for_a_result_if_due(tx: TaskTransaction, task: Task, at: datetime) -> None:
    """Lets a task succeed with the flag `result_missing`, once its grace is over."""
    grace_ends = result_grace_ends(task)
    # A failed read may be the first after a long stop, so it takes several to give up.
    has_tried_enough = task.failed_reads == 0 or task.failed_reads >= FAILED_READS_TO_FLAG
    if grace_ends and at >= grace_ends and has_tried_enough:
        _succeed_without_a_result(tx, task, at)


def _succeed_without_a_result(tx: TaskTransaction, task: Task, at: datetime) -> None:
    _succeed(tx, task, at)
    task.set_flag(Flag.RESULT_MISSING)


def _succeed(tx: TaskTransaction, task: Task, at: datetime) -> None:
    task.clear_error()
    end(tx, task, Status.SUCCEEDED, at)


def _await_result(tx: TaskTransaction, task: Task, answer: ProviderAnswer) -> None:
    # Where only the fetch tells success from failure, an ending stands until the fetch contradicts it.
    was_ended_by_a_fetch = task.attempt_has_ended and task.success_seen_at is not None
    ending_stands = answer.leaves_result_to_fetch and was_ended_by_a_fetch
    if task.status != Status.ABANDONED and not ending_stands:
        reopen_if_ended(task, answer.at)
        task.status = Status.RUNNING
    _note_job_ended(tx, task)
    task.awaiting_result, task.awaiting_error = True, False
    task.set_flag(Flag.RESULT_MISSING, not answer.leaves_result_to_fetch)
    if task.success_seen_at is None:
        task.success_seen_at = answer.at
        timers.watch_closely(task, answer.at, task.profile.result_grace)


def _keep_result(tx: TaskTransaction, task: Task, answer: ProviderAnswer) -> None:
    """Stores the result, but never replaces one with nothing or a part: providers wipe their outputs after a while."""
    result = answer.parsed.result
    had_one = task.result_id is not None
    would_wipe = had_one and result in ([], {})
    if result is None or answer.leaves_result_to_fetch or would_wipe:
        return
    if task.result_id and answer.parsed.is_partial and not task.has(Flag.RESULT_PARTIAL):
        whole = Payload.objects.filter(pk=task.result_id).first()
        if whole and whole.value != result:
            return
    earlier = result_files.Earlier(task.result_id, task.has(Flag.RESULT_PARTIAL)) if had_one else None
    expression = answer.definition.result_path
    task.result_id = evidence.store_extract(tx, task, result, expression, answer.parsed, answer.body)
    task.set_flag(Flag.RESULT_MISSING, False)
    task.set_flag(Flag.RESULT_PARTIAL, answer.parsed.is_partial)
    result_files.plan(tx, task, answer.parsed, answer.at, earlier=earlier)


# Failure, cancellation and expiry


def _apply_bad_ending(tx: TaskTransaction, task: Task, answer: ProviderAnswer) -> None:
    task.awaiting_result = False
    if task.status == Status.ABANDONED:  # which yields only to success
        return
    if task.accepted_at is None:  # the retry call was never confirmed, so this is the ending of the attempt before
        return
    status, had_ended = Status(answer.parsed.outcome), task.attempt_has_ended
    is_repeated = status == (Status.FAILED if task.retry_due else task.status)
    earlier = result_files.Earlier(task.error_id) if is_repeated else None
    if _has_a_better_error(task, answer, is_repeated=is_repeated):
        _keep_error(tx, task, answer)
    if _error_has_its_own_call(task, answer) and answer.kind is CallKind.READ and not had_ended:
        task.awaiting_error = True
        task.retry_withheld |= not answer.may_retry
        timers.watch_closely(task, answer.at, task.profile.result_grace)
        return
    if status is Status.FAILED and not is_repeated:
        fail(tx, task, answer.at, may_retry=answer.may_retry and not had_ended)
    elif not is_repeated:
        end(tx, task, status, answer.at)
    result_files.plan(tx, task, answer.parsed, answer.at, earlier=earlier)


def _error_has_its_own_call(task: Task, answer: ProviderAnswer) -> bool:
    return bool(answer.parsed.outcome is Outcome.FAILED and answer.definition.failure and task.provider_task_id)


def _has_a_better_error(task: Task, answer: ProviderAnswer, *, is_repeated: bool) -> bool:
    """Whether the answer's error replaces the task's. Nothing replaces one with less."""
    parsed = answer.parsed
    if answer.kind is CallKind.FAILURE:
        return parsed.error is not None or bool(parsed.error_code)
    return not is_repeated or (parsed.error is not None and not _error_has_its_own_call(task, answer))


def stop_waiting_for_an_error_if_due(tx: TaskTransaction, task: Task, at: datetime) -> None:
    """Lets a task fail with what its read said, once the `failure` call has gone unanswered several times."""
    if task.awaiting_error and task.failed_reads >= FAILED_READS_TO_FLAG:
        fail(tx, task, at, may_retry=True)


def _keep_error(tx: TaskTransaction, task: Task, answer: ProviderAnswer) -> None:
    parsed, body = answer.parsed, answer.body
    if parsed.error is not None:
        failure = answer.definition.failure if answer.kind is CallKind.FAILURE else None
        expression = (failure or answer.definition.read).error
        task.error_id = evidence.store_extract(tx, task, parsed.error, expression, parsed, body)
    elif parsed.outcome is Outcome.FAILED:
        task.error_id = body.pk if body else evidence.store_words(tx, task, "The provider gave no reason.")
    else:
        task.clear_error()
        return
    if parsed.error_code or answer.kind is not CallKind.FAILURE:  # or the read's code stays
        task.error_kind, task.error_code = parsed.error_kind, parsed.error_code
