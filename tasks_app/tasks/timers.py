"""Setters for the times on a task's row, by which the poller knows what to do next.

`due_at` is the next call. `alarm_at` is when time alone changes the task, even if no call can be made. A lease says
that a call is in flight.
"""

from datetime import datetime, timedelta

from tasks_app.common.durations import after
from tasks_app.models import Task
from tasks_app.rules import schedule
from tasks_app.rules.statuses import Flag
from tasks_app.tasks.calls import PlannedCall

_NEGLIGIBLE = timedelta(seconds=0.2)  # a read is always a tick late


def set_due(task: Task, due: datetime | None) -> None:
    """Plans the next call, but not before a Retry-After is over."""
    task.due_at = due and max(due, task.quiet_until or due)


def lease(task: Task, call: PlannedCall, holder: str, now: datetime) -> datetime:
    """Reserves the task for this call. The exact time at which the lease ends is what identifies it."""
    ends_at = now + call.lease_length
    task.lease_until, task.lease_holder = ends_at, holder
    call.subject.lease = ends_at
    return ends_at


def release(task: Task) -> None:
    if task.is_uploading:
        task.place_until = None
    task.lease_until, task.lease_holder, task.is_uploading = None, "", False


def set_queue_alarm(task: Task) -> None:
    """Sets the alarm for whichever comes first: the flag `start_delayed`, or the task's expiry."""
    delayed_at = None
    if task.queued_at and not task.has(Flag.START_DELAYED):
        delayed_at = after(task.queued_at, task.profile.deadline)
    task.alarm_at = min(filter(None, (delayed_at, task.expires_at)), default=None)


def leave_queue(task: Task) -> None:
    task.queued_at = task.prioritized_at = task.expires_at = None
    task.set_flag(Flag.START_DELAYED, False)


def start_watching(task: Task, at: datetime) -> None:
    task.accepted_at = at
    set_deadline(task, at, task.profile.deadline)


def set_deadline(task: Task, now: datetime, seconds: float) -> None:
    task.deadline_at = task.alarm_at = after(now, seconds)
    task.close_until = None
    task.set_flag(Flag.CLIENT_DEADLINE_EXCEEDED, False)
    watch_closely(task, now, seconds)


def watch_closely(task: Task, now: datetime, seconds: float) -> None:
    """Starts the schedule over, for at least this long, with follow-up reads after it. The deadline stays."""
    task.close_until = max(after(now, seconds), task.close_until or now)
    span = (task.close_until - now).total_seconds()
    task.reads_left = schedule.most_close_reads(task.profile, span) + schedule.most_follow_up_reads(task.profile)
    task.waits = 0


def follow_up_only(task: Task, now: datetime) -> None:
    """Ends the close watch now, and starts the follow-up."""
    task.close_until, task.alarm_at = now, None
    task.reads_left = schedule.most_follow_up_reads(task.profile)


def stop_following_up(task: Task) -> None:
    task.due_at = task.alarm_at = None


def give_back_lost_time(task: Task, since: datetime, until: datetime) -> None:
    """Lengthens the follow-up by whatever part of it fell in this time, when the task could not be read."""
    if task.close_until is None:
        return
    lost = until - max(since, task.close_until)
    if lost > _NEGLIGIBLE:
        task.close_until += lost


def stop(task: Task) -> None:
    """Drops all that was planned or doubted, for an attempt that has ended."""
    leave_queue(task)
    if task.is_uploading:
        release(task)
    task.flags &= Flag.FILE_NOT_KEPT.value  # which follows its files alone
    task.due_at = task.alarm_at = task.missing_since = task.ending_stands_at = None
    task.retry_due = task.awaiting_result = task.awaiting_error = task.retry_withheld = task.hinted = False
    task.thinned_at = None  # it has new replies for retention to look at
