"""How each call and each job's ending changes a provider's track record."""

import math
from datetime import datetime
from typing import TypeVar

from tasks_app.rules import health
from tasks_app.rules.statuses import Outcome
from tasks_app.rules.trackrecord import Ending, ErrorRate, Failure, Streak, TrackRecord

_MOST_REMEMBERED = 50

Subject = TypeVar("Subject")  # a task's id, or a workload


def count(rate: ErrorRate, at: datetime, failure: Failure | None = None) -> None:
    """Adds a call that worked, or one that failed."""
    _fade(rate, at)
    rate.calls += 1
    if failure:
        if rate.latest and at - rate.latest.at > health.OUTAGE_AFTER:
            rate.high_since = None
        rate.failed += 1
        rate.latest = failure.model_copy()
        is_high = rate.share > health.SHARE_OF_AN_OUTAGE and rate.failed >= health.FAILURES_OF_AN_OUTAGE
        if is_high and failure.outcome not in health.NEVER_AN_OUTAGE_IN_PART:
            rate.high_since = rate.high_since or at
    elif rate.high_since and rate.share < health.SHARE_THAT_ENDS_IT:
        rate.high_since = None


def _fade(rate: ErrorRate, at: datetime) -> None:
    """Makes the earlier calls count for less, at most once a second."""
    if rate.counted_at is None:
        rate.counted_at = at
    elif (seconds := (at - rate.counted_at).total_seconds()) >= 1:
        kept = math.exp(-seconds / health.FADES_IN)
        rate.calls *= kept
        rate.failed *= kept
        rate.counted_at = at


def note_failed_read(record: TrackRecord, failure: Failure, task: int, *, was_answered: bool, is_first: bool) -> None:
    """Adds a failed read to its streak.

    `was_answered` means that some read of this id has been answered, and `is_first` that the task's last read did not
    fail.
    """
    is_wrong_request = failure.outcome in health.WRONG_REQUESTS
    earlier = record.wrong_reads if is_wrong_request else record.reads
    if earlier and is_first and _has_lapsed(earlier, failure.at):
        earlier = None
    streak = _extended(earlier, failure)
    if is_wrong_request:
        record.wrong_reads = streak
    else:
        record.reads = streak
    if was_answered or not health.may_be_the_tasks_fault(failure):
        streak.suspects = [pk for pk in streak.suspects if pk != task]
        streak.tasks = _with(streak.tasks, task)
        if is_first:
            count(record.read_errors, failure.at, failure)
    elif task not in streak.tasks:
        streak.suspects = _with(streak.suspects, task)


def note_reads_work(record: TrackRecord) -> bool:
    """Ends the streaks of failed reads, and returns whether they were an outage.

    If so, the submits that failed meanwhile have probably recovered too.
    """
    streak = record.reads
    record.reads = record.wrong_reads = None
    if streak is None:
        return False
    was_outage = health.should_back_off(streak) or (streak.tasks and health.is_long(streak))
    if not was_outage:
        return False
    if health.is_long(streak):
        record.read_errors = ErrorRate()
    if record.submits and record.submits.latest.is_about_the_account == streak.latest.is_about_the_account:
        record.submits.outdated = True
    return True


def note_failed_submit(
    record: TrackRecord, failure: Failure, task: int, workload: str, sends: int, *, is_first: bool
) -> None:
    """Adds a failed submit to the streak, unless its task or workload is singled out for this very failure.

    `sends` is the provider's count of them. `is_first` means that the task has not been sent before.
    """
    for own in (record.singled_out_tasks.get(task), record.singled_out_workloads.get(workload)):
        if own and own.is_like(failure) and failure.at - own.at <= health.SINGLED_OUT_FOR:
            own.at = failure.at
            return
    streak = record.submits = _extended(record.submits, failure)
    streak.first_send = streak.first_send or sends
    streak.tasks, streak.workloads = _with(streak.tasks, task), _with(streak.workloads, workload)
    if is_first and not failure.is_about_the_account:
        count(record.submit_errors, failure.at, failure)


def note_answered_submit(record: TrackRecord, send: int, at: datetime) -> Streak | None:
    """Notes a submit that was accepted, or turned down for its input. Returns the streak that this ends."""
    record.queue_moved_at = at
    count(record.submit_errors, at)
    if not (streak := record.submits) or send <= streak.first_send:
        return None
    record.submits = None
    if health.is_long(streak):
        record.submit_errors = ErrorRate()
    return streak


def note_accepted_submit(record: TrackRecord, task: int, workload: str, send: int, at: datetime) -> None:
    """Notes an accepted submit, which singles out the tasks and workloads that failed before it."""
    ended = note_answered_submit(record, send, at)
    if ended and ended.latest.outcome is not Outcome.NO_CONNECTION:
        record.singled_out_tasks = _marked(record.singled_out_tasks, ended.tasks, ended.latest)
        record.singled_out_workloads = _marked(record.singled_out_workloads, ended.workloads, ended.latest)
    record.singled_out_tasks.pop(task, None)
    record.singled_out_workloads.pop(workload, None)
    others = [other for other in record.accepted_workloads if other != workload]
    record.accepted_workloads = [*others, workload][-_MOST_REMEMBERED:]


def note_ending(record: TrackRecord, ending: Ending, *, saw_it_start: bool) -> None:
    """Adds a job's ending. A task counts once, however often it is retried."""
    forgotten_before = ending.at - health.JOBS_FORGOTTEN_AFTER
    others = [other for other in record.endings if other.task != ending.task and other.at > forgotten_before]
    record.endings = [*others, ending][-health.MOST_JOBS_JUDGED :]
    if saw_it_start and not ending.failed:
        seconds = round((ending.at - ending.accepted_at).total_seconds())
        record.job_seconds = [*record.job_seconds, seconds][-health.MOST_JOBS_JUDGED :]


def _has_lapsed(reads: Streak, now: datetime) -> bool:
    return now > health.lapses_at(reads.latest.at) and not health.should_back_off(reads)


def _extended(streak: Streak | None, failure: Failure) -> Streak:
    streak = streak or Streak(since=failure.at, latest=failure)
    streak.failures += 1
    streak.latest, streak.outdated = failure, False
    return streak


def _with(items: list[Subject], item: Subject) -> list[Subject]:
    """Adds an item to a streak's list. No more are kept than it takes to blame the provider."""
    return items if item in items or len(items) >= health.SUSPECTS_TO_BLAME_THE_PROVIDER else [*items, item]


def _marked(marks: dict[Subject, Failure], subjects: list[Subject], failure: Failure) -> dict[Subject, Failure]:
    """Singles out these tasks or workloads, and forgets the marks that have grown old."""
    current = [(subject, own) for subject, own in marks.items() if failure.at - own.at <= health.SINGLED_OUT_FOR]
    added = [(subject, failure.model_copy()) for subject in subjects]
    return dict([*current, *added][-_MOST_REMEMBERED:])
