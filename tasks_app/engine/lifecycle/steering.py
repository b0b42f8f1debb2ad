"""What people, callbacks and settings do to a task, once the gate has agreed."""

from collections.abc import Iterable
from datetime import datetime

from django.db.models import F, Q, QuerySet

from tasks_app.engine.lifecycle import ending, pacing, reading, sending, waiting
from tasks_app.engine.lifecycle.ledger import Ledger
from tasks_app.models import ProfileVersion, Task
from tasks_app.rules import schedule
from tasks_app.rules.phase import UNACCEPTED, Phase
from tasks_app.rules.statuses import Status


def abandon(ledger: Ledger, task: Task) -> None:
    ending.end(ledger, task, Status.ABANDONED, ledger.now)
    if task.provider_task_id:
        pacing.follow_up_only(task, ledger.now)
        pacing.plan_read(ledger, task, ledger.now, on_schedule=True)
    ledger.announce(task)


def cancel_unsent(ledger: Ledger, task: Task) -> None:
    """For a task that has nothing running at the provider."""
    task.cancel_requested_at = ledger.now
    if not task.retry_due:
        ending.clear_error(task)
    ending.end(ledger, task, Status.CANCELLED, ledger.now)
    ledger.announce(task)


def heed_retry_after(task: Task, until: datetime | None) -> None:
    task.quiet_until = until or task.quiet_until
    pacing.set_due(task, task.due_at)


def await_cancellation(ledger: Ledger, task: Task) -> None:
    """After a cancel call that the provider has taken, or may have."""
    task.cancel_requested_at = ledger.now
    if not task.terminal:
        pacing.watch_closely(task, ledger.now, task.profile.deadline)
        pacing.plan_read(ledger, task, ledger.now, on_schedule=False)
        ledger.event(task, "updated")


def extend(ledger: Ledger, task: Task, seconds: float) -> None:
    """Adds to the deadline, or to the present if that has passed, and reads at once."""
    remaining = max(((task.deadline_at or ledger.now) - ledger.now).total_seconds(), 0)
    pacing.set_deadline(task, ledger.now, remaining + seconds)
    pacing.set_due(task, ledger.now)
    ledger.copy_to_attempt(task)
    ledger.announce(task)


def prioritize(ledger: Ledger, task: Task, asked_at: datetime) -> None:
    task.prioritized_at = asked_at
    ledger.event(task, "updated")


def link_resubmission(ledger: Ledger, task: Task, successor: Task) -> None:
    task.resubmitted_as = successor
    ledger.event(task, "resubmitted")


def move_to_profile(ledger: Ledger, task: Task, version: ProfileVersion) -> None:
    """The deadline is counted anew from acceptance. If that instant has passed, one last read comes first."""
    task.profile_version = version
    if task.current_phase is Phase.WAITING:
        waiting.set_alarm(ledger, task)
    elif task.accepted_at and not task.attempt_has_ended:
        deadline, waits = pacing.after(task.accepted_at, task.profile.deadline), task.waits
        if deadline > ledger.now:
            pacing.set_deadline(task, ledger.now, (deadline - ledger.now).total_seconds())
        else:
            task.deadline_at, task.close_until = deadline, None
            task.alarm_at = task.alarm_at and deadline
            pacing.watch_closely(task, ledger.now, task.profile.result_grace if task.awaiting_result else 0)
        task.waits = waits
        pacing.plan_read(ledger, task, ledger.now, on_schedule=False)
        ledger.copy_to_attempt(task)
    ledger.announce(task)


def open_to_hints(tasks: QuerySet[Task]) -> QuerySet[Task]:
    unhinted = tasks.filter(hinted=False, retry_due=False, hints__lt=schedule.MAX_HINTS)
    return unhinted.filter(erased_at=None, id_reused_at=None).exclude(status=Status.SUCCEEDED)


def hint(ledger: Ledger, task: Task) -> None:
    """A callback brings the next read forward, within bounds. It is never believed."""
    soonest = pacing.after(task.last_read_at, schedule.HINT_GAP) if task.hints and task.last_read_at else ledger.now
    task.hinted, task.hints = True, task.hints + 1
    pacing.set_due(task, min(max(soonest, ledger.now), task.due_at or max(soonest, ledger.now)))


def hurry_after_repair(provider_id: int, now: datetime) -> None:
    """Bring forward the calls that were backing off, once a key or a definition has been replaced."""
    resting = Task.objects.filter(provider_id=provider_id, due_at__gt=now, retry_due=False)
    troubled = Q(phase__in=UNACCEPTED) | Q(failed_reads__gt=0)
    resting.filter(troubled).exclude(quiet_until__gt=now).update(due_at=now, revision=F("revision") + 1)


def expire_leases(ledger: Ledger, tasks: Iterable[Task]) -> None:
    """For the tasks of a worker that is known to be dead, so that nobody waits for its leases to run out."""
    for task in tasks:
        if task.sending and not task.terminal:
            sending.sound_alarm(ledger, task)
        elif task.provider_task_id:
            reading.give_up_for_lost(ledger, task)
        else:
            pacing.release(task)
