"""When a task is read next. The deadline only changes the pace: it never ends a task."""

from datetime import datetime, timedelta

from tasks_app.engine.lifecycle.ledger import Ledger
from tasks_app.models import Task
from tasks_app.rules import schedule
from tasks_app.rules.statuses import Flag, Status

_NEGLIGIBLE = timedelta(seconds=0.2)  # a read is always a tick late


def after(moment: datetime, seconds: float) -> datetime:
    return moment + timedelta(seconds=seconds)


def set_flag(task: Task, flag: Flag, raised: bool = True) -> None:
    task.flags = task.flags | flag.value if raised else task.flags & ~flag.value


def release(task: Task) -> None:
    task.lease_until, task.lease_holder = None, ""


def set_queue_alarm(task: Task) -> None:
    """For the first thing that time alone does to a waiting task."""
    is_flagged = task.has(Flag.START_DELAYED)
    delayed_at = None if is_flagged or not task.queued_at else after(task.queued_at, task.profile.deadline)
    task.alarm_at = min(filter(None, (delayed_at, task.expires_at)), default=None)


def leave_queue(task: Task) -> None:
    task.queued_at = task.prioritized_at = task.expires_at = None
    set_flag(task, Flag.START_DELAYED, False)


def start_watching(task: Task, at: datetime) -> None:
    task.accepted_at = at
    set_deadline(task, at, task.profile.deadline)


def set_deadline(task: Task, now: datetime, seconds: float) -> None:
    task.deadline_at = task.alarm_at = after(now, seconds)
    task.close_until = None
    set_flag(task, Flag.CLIENT_DEADLINE_EXCEEDED, False)
    watch_closely(task, now, seconds)


def watch_closely(task: Task, now: datetime, seconds: float) -> None:
    """Start the schedule over, for at least this long, with follow-up reads after it. The deadline stays."""
    task.close_until = max(after(now, seconds), task.close_until or now)
    span = (task.close_until - now).total_seconds()
    task.reads_left = schedule.most_close_reads(task.profile, span) + schedule.most_follow_up_reads(task.profile)
    task.waits = 0


def follow_up_only(task: Task, now: datetime) -> None:
    task.close_until, task.alarm_at = now, None
    task.reads_left = schedule.most_follow_up_reads(task.profile)


def plan_first_read(ledger: Ledger, task: Task, accepted_at: datetime) -> None:
    seconds = task.profile.head_start + schedule.jittered_wait(task.profile, 0, ledger.random)
    task.waits = 1
    set_due(task, min(after(accepted_at, seconds), task.close_until or accepted_at))


def plan_read(ledger: Ledger, task: Task, now: datetime, *, on_schedule: bool) -> None:
    """A read outside the schedule (a person's, a hint's, a probe) neither advances it nor postpones its next read."""
    due = _next_read(ledger, task, now)
    if due and not on_schedule and task.due_at:
        due = min(due, task.due_at)
    if on_schedule:
        task.waits += 1
    if task.hinted and task.status != Status.SUCCEEDED:  # a callback came while this read was in flight
        due = min(soon := after(now, schedule.HINT_GAP), due or soon)
    set_due(task, due)


def set_due(task: Task, due: datetime | None) -> None:
    task.due_at = due and max(due, task.quiet_until or due)


def _next_read(ledger: Ledger, task: Task, now: datetime) -> datetime | None:
    settled = task.terminal and task.status != Status.ABANDONED and not task.awaiting_result
    if settled or task.id_reused_at or not task.reads_left or task.close_until is None:
        return None
    profile = task.profile
    if now < task.close_until:
        seconds = schedule.jittered_wait(profile, task.waits, ledger.random, task.failed_reads)
        grace_ends = result_grace_ends(task)
        moments = (task.close_until, task.alarm_at, grace_ends, task.ending_stands_at)
        stops = [stop for stop in moments if stop and stop > now]
        return min(after(now, seconds), *stops)
    if task.alarm_at and not task.awaiting_result:
        return now  # the deadline passed while this read was in flight, and one last read comes before the flag
    ends = after(task.close_until, profile.follow_up_for)
    return min(after(now, schedule.follow_up_wait(profile, ledger.random)), ends) if now < ends else None


def give_back_lost_time(task: Task, since: datetime, until: datetime) -> None:
    """The task could not be read in this time, so it does not use up the follow-up."""
    if task.close_until and (lost := until - max(since, task.close_until)) > _NEGLIGIBLE:
        task.close_until += lost


def result_grace_ends(task: Task) -> datetime | None:
    if task.awaiting_result and task.success_seen_at and task.has(Flag.RESULT_MISSING):
        return after(task.success_seen_at, task.profile.result_grace)
    return None


def pass_deadline(task: Task, now: datetime) -> None:
    task.alarm_at = None
    # With success known and its result on the way, "no ending known" is not true.
    result_is_coming = task.has(Flag.RESULT_MISSING) or (task.awaiting_result and not task.failed_reads)
    if not (task.attempt_has_ended or result_is_coming):
        set_flag(task, Flag.CLIENT_DEADLINE_EXCEEDED)
        task.deadline_fired_at = task.deadline_fired_at or now
