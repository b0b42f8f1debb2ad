"""What the provider's word does to a task's status and flags."""

from dataclasses import dataclass
from datetime import datetime

from tasks_app.engine.lifecycle import ending, evidence, pacing
from tasks_app.engine.lifecycle.ledger import Ledger
from tasks_app.models import Payload, Task
from tasks_app.providers.definition import Definition
from tasks_app.providers.replies import Finding
from tasks_app.rules.schedule import LONGEST_STALE_ENDING
from tasks_app.rules.statuses import ENDINGS, CallKind, Flag, Outcome, Status


@dataclass(frozen=True)
class Word:
    """An answered read or fetch that is the newest for its task."""

    definition: Definition
    kind: CallKind
    finding: Finding
    body: Payload | None
    at: datetime
    may_retry: bool  # whether a failure may set off an automatic retry
    is_stored: bool = False  # an old reply, judged again

    @property
    def leaves_result_to_fetch(self) -> bool:
        return self.kind is CallKind.READ and self.definition.fetch is not None


def believe(ledger: Ledger, task: Task, word: Word) -> None:
    finding = word.finding
    if task.status == Status.SUCCEEDED:  # final, though a link in the result may have been renewed
        if finding.outcome is Outcome.SUCCEEDED:
            task.kept = task.kept | finding.kept
            _keep_result(ledger, task, word)
        return
    task.raw_status = finding.word or task.raw_status
    task.kept = task.kept | finding.kept
    if finding.outcome is Outcome.NOT_FOUND:
        _not_found(ledger, task, word)
        return
    task.missing_since = None
    task.flags &= Flag.CLIENT_DEADLINE_EXCEEDED.value  # every other doubt is raised afresh below, if it still stands
    if _must_stand_longer(task, word):
        return
    if finding.outcome is Outcome.SUCCEEDED:
        _success(ledger, task, word)
        return
    task.awaiting_result = False
    if task.status == Status.ABANDONED:  # yields only to success
        return
    if finding.outcome in ENDINGS:
        _other_ending(ledger, task, word)
    else:
        _unfinished(task, word)


def _must_stand_longer(task: Task, word: Word) -> bool:
    """Starts or goes on with the wait for an ending that may be stale."""
    if task.attempt_has_ended or word.is_stored or not _may_be_stale(task, word):
        return False
    if task.ending_stands_at is None:
        seconds = min(LONGEST_STALE_ENDING, task.profile.result_grace)
        task.ending_stands_at = pacing.after(word.at, seconds)
        pacing.watch_closely(task, word.at, seconds)
    return word.at < task.ending_stands_at


def _may_be_stale(task: Task, word: Word) -> bool:
    finding = word.finding
    if finding.outcome is Outcome.SUCCEEDED:
        return finding.result == [] and not word.leaves_result_to_fetch  # the outputs may be listed a moment later
    if finding.outcome not in ENDINGS:
        return False
    if word.kind is CallKind.FETCH and finding.code == 400:  # some say so while the result is being stored
        return True
    retried_in_place = task.provider_task_id == task.retries_id and task.accepted_at is not None
    return retried_in_place and task.unfinished_at is None  # it may be the ending of the attempt before


def _unfinished(task: Task, word: Word) -> None:
    task.ending_stands_at = None
    _reopen_if_ended(task, word.at)
    outcome = word.finding.outcome
    if outcome is Outcome.UNKNOWN_WORD:
        pacing.set_flag(task, Flag.UNKNOWN_STATUS)
        task.status = Status.QUEUED if task.status == Status.PENDING else task.status
    elif outcome is Outcome.QUEUED:
        task.status = Status.QUEUED
    else:
        task.status, task.running_at = Status.RUNNING, task.running_at or word.at
        pacing.set_flag(task, Flag.NEEDS_INPUT, outcome is Outcome.NEEDS_INPUT)
    if word.finding.progress is not None:
        task.progress = word.finding.progress


def _reopen_if_ended(task: Task, at: datetime) -> None:
    """The provider has taken its ending back."""
    if task.attempt_has_ended:
        task.status, task.ended_at, task.retry_due = Status.RUNNING, None, False
        task.due_at, task.alarm_at = None, task.deadline_at
        ending.clear_error(task)
        if task.accepted_at is None:  # the retry call was never confirmed, and yet the job runs
            pacing.start_watching(task, at)
        pacing.watch_closely(task, at, task.profile.deadline)


def _success(ledger: Ledger, task: Task, word: Word) -> None:
    expects_result = word.kind is CallKind.FETCH or word.definition.read.result is not None
    if not word.leaves_result_to_fetch and (word.finding.result is not None or not expects_result):
        _keep_result(ledger, task, word)
        ending.succeed(ledger, task, word.at)
        return
    # Where only the fetch tells success from failure, an ending stands until the fetch contradicts it.
    ended_by_fetch = task.attempt_has_ended and task.success_seen_at is not None
    if task.status != Status.ABANDONED and not (word.leaves_result_to_fetch and ended_by_fetch):
        _reopen_if_ended(task, word.at)
        task.status = Status.RUNNING
    ending.note_job_ended(ledger, task)
    task.awaiting_result = True
    pacing.set_flag(task, Flag.RESULT_MISSING, not word.leaves_result_to_fetch)
    if task.success_seen_at is None:
        task.success_seen_at = word.at
        pacing.watch_closely(task, word.at, task.profile.result_grace)


def _keep_result(ledger: Ledger, task: Task, word: Word) -> None:
    """A stored result is never replaced with nothing: providers wipe their outputs after a while."""
    result = word.finding.result
    if result is None or word.leaves_result_to_fetch or (task.result_id and result in ("", [], {})):
        return
    expression = (word.definition.fetch or word.definition.read).result
    task.result_id = evidence.store_extract(ledger, task, result, expression, word.finding, word.body)
    pacing.set_flag(task, Flag.RESULT_MISSING, False)


def _other_ending(ledger: Ledger, task: Task, word: Word) -> None:
    if task.accepted_at is None:  # the retry call was never confirmed, so this is the ending of the attempt before
        return
    status, had_ended = Status(word.finding.outcome), task.attempt_has_ended
    repeated = status == (Status.FAILED if task.retry_due else task.status)
    if word.finding.error is not None or not repeated:
        _keep_error(ledger, task, word)
    if repeated:
        return
    if status is Status.FAILED:
        ending.fail(ledger, task, word.at, may_retry=word.may_retry and not had_ended)
    else:
        ending.end(ledger, task, status, word.at)


def _keep_error(ledger: Ledger, task: Task, word: Word) -> None:
    finding, body = word.finding, word.body
    if finding.error is not None:
        task.error_id = evidence.store_extract(ledger, task, finding.error, word.definition.read.error, finding, body)
    elif finding.outcome is Outcome.FAILED:
        task.error_id = body.pk if body else evidence.store_words(ledger, task, "The provider gave no reason.")
    else:
        ending.clear_error(task)
        return
    task.error_kind, task.error_code = finding.error_kind, finding.error_code


def _not_found(ledger: Ledger, task: Task, word: Word) -> None:
    if task.attempt_has_ended:  # providers forget ended tasks
        task.awaiting_result = task.awaiting_result and task.has(Flag.RESULT_MISSING)
    elif task.cancel_requested_at and word.definition.cancel and word.definition.cancel.erases:
        ending.end(ledger, task, Status.CANCELLED, word.at)
    else:
        task.missing_since = task.missing_since or word.at
        overdue = word.at >= pacing.after(task.missing_since, task.profile.not_found_grace)
        if overdue and not task.has(Flag.RESULT_MISSING):
            pacing.set_flag(task, Flag.NOT_FOUND)
            pacing.set_flag(task, Flag.NEEDS_INPUT, False)
