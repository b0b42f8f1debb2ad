"""How each call and each job's ending changes a provider's track record."""

import math
from datetime import datetime
from typing import TypeVar

from tasks_app.rules import health
from tasks_app.rules.statuses import Outcome
from tasks_app.rules.trackrecord import Ending, ErrorRate, Failure, Streak, TrackRecord

_MOST_REMEMBERED = 50

Key = TypeVar("Key")


def count(rate: ErrorRate, at: datetime, failure: Failure | None = None) -> None:
    """Adds a call that worked, or one that failed."""
    if rate.counted_at is None or (seconds := (at - rate.counted_at).total_seconds()) >= 1:
        kept = math.exp(-seconds / health.FADES_IN) if rate.counted_at else 1
        rate.calls, rate.failed, rate.counted_at = rate.calls * kept, rate.failed * kept, at
    rate.calls += 1
    if failure:
        if rate.latest and at - rate.latest.at > health.OUTAGE_AFTER:
            rate.high_since = None
        rate.failed, rate.latest = rate.failed + 1, failure.model_copy()
        is_high = rate.share > health.SHARE_OF_AN_OUTAGE and rate.failed >= health.FAILURES_OF_AN_OUTAGE
        if is_high and failure.outcome not in health.NEVER_AN_OUTAGE_IN_PART:
            rate.high_since = rate.high_since or at
    elif rate.high_since and rate.share < health.SHARE_THAT_ENDS_IT:
        rate.high_since = None


def note_failed_read(record: TrackRecord, failure: Failure, task: int, *, was_answered: bool, is_first: bool) -> None:
    """`was_answered`: ever, about this id. `is_first`: the task's last read did not fail."""
    name = "wrong_reads" if failure.outcome in health.WRONG_REQUESTS else "reads"
    streak = getattr(record, name)
    if streak and is_first and failure.at > health.lapses_at(streak.latest.at) and not health.should_back_off(streak):
        streak = None
    setattr(record, name, streak := _extended(streak, failure))
    if was_answered or not health.may_be_the_tasks_fault(failure):
        streak.suspects = [pk for pk in streak.suspects if pk != task]
        streak.tasks = _with(streak.tasks, task)
        if is_first:
            count(record.read_errors, failure.at, failure)
    elif task not in streak.tasks:
        streak.suspects = _with(streak.suspects, task)


def note_reads_work(record: TrackRecord) -> bool:
    """Returns whether that ends an outage, in which the submits that failed have probably recovered too."""
    streak, record.reads, record.wrong_reads = record.reads, None, None
    if not (streak and (health.should_back_off(streak) or (streak.tasks and health.is_long(streak)))):
        return False
    if health.is_long(streak):
        record.read_errors = ErrorRate()
    if record.submits and record.submits.latest.is_about_the_account == streak.latest.is_about_the_account:
        record.submits.outdated = True
    return True


def note_failed_submit(
    record: TrackRecord, failure: Failure, task: int, workload: str, sends: int, *, is_first: bool
) -> None:
    """`sends` is the provider's count of them. `is_first`: the task has not been sent before."""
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
    """It was accepted, or turned down for its input. Returns the streak that this ends."""
    record.queue_moved_at = at
    count(record.submit_errors, at)
    if not (streak := record.submits) or send <= streak.first_send:
        return None
    record.submits = None
    if health.is_long(streak):
        record.submit_errors = ErrorRate()
    return streak


def note_accepted_submit(record: TrackRecord, task: int, workload: str, send: int, at: datetime) -> None:
    ended = note_answered_submit(record, send, at)
    if ended and ended.latest.outcome is not Outcome.NO_CONNECTION:
        record.singled_out_tasks = _marked(record.singled_out_tasks, ended.tasks, ended.latest)
        record.singled_out_workloads = _marked(record.singled_out_workloads, ended.workloads, ended.latest)
    record.singled_out_tasks.pop(task, None)
    record.singled_out_workloads.pop(workload, None)
    others = [other for other in record.accepted_workloads if other != workload]
    record.accepted_workloads = [*others, workload][-_MOST_REMEMBERED:]


def note_ending(record: TrackRecord, ending: Ending, *, saw_it_start: bool) -> None:
    """A task counts once, however often it is retried."""
    forgotten_before = ending.at - health.JOBS_FORGOTTEN_AFTER
    others = [other for other in record.endings if other.task != ending.task and other.at > forgotten_before]
    record.endings = [*others, ending][-health.MOST_JOBS_JUDGED :]
    if saw_it_start and not ending.failed:
        seconds = round((ending.at - ending.accepted_at).total_seconds())
        record.job_seconds = [*record.job_seconds, seconds][-health.MOST_JOBS_JUDGED :]


def _extended(streak: Streak | None, failure: Failure) -> Streak:
    streak = streak or Streak(since=failure.at, latest=failure)
    streak.latest, streak.failures, streak.outdated = failure, streak.failures + 1, False
    return streak


def _with(items: list[Key], item: Key) -> list[Key]:
    """No more are kept than it takes to blame the provider."""
    return items if item in items or len(items) >= health.SUSPECTS_TO_BLAME_THE_PROVIDER else [*items, item]


def _marked(marks: dict[Key, Failure], keys: list[Key], failure: Failure) -> dict[Key, Failure]:
    current = [(key, own) for key, own in marks.items() if failure.at - own.at <= health.SINGLED_OUT_FOR]
    return dict([*current, *((key, failure.model_copy()) for key in keys)][-_MOST_REMEMBERED:])
