"""What people, callbacks and settings do to a task, once the gate has agreed."""

from collections.abc import Iterable
from datetime import datetime

from django.db.models import Q, QuerySet

from tasks_app.common.durations import after
from tasks_app.models import Batch, ProfileVersion, Task
from tasks_app.rules import schedule
from tasks_app.rules.phase import UNACCEPTED, Phase
from tasks_app.rules.statuses import Status
from tasks_app.tasks import finish, read, submit, timers, waiting
from tasks_app.tasks.transaction import TaskTransaction


def abandon(tx: TaskTransaction, task: Task) -> None:
    finish.end(tx, task, Status.ABANDONED, tx.now)
    if task.provider_task_id:
        timers.follow_up_only(task, tx.now)
        read.plan_read(tx, task, tx.now, on_schedule=True)
    tx.announce(task)


def cancel_unsent(tx: TaskTransaction, task: Task) -> None:
    """Cancels a task that has nothing running at the provider."""
    task.cancel_requested_at = tx.now
    if not task.retry_due:
        task.clear_error()
    finish.end(tx, task, Status.CANCELLED, tx.now)
    tx.announce(task)


def discard_the_rest(tx: TaskTransaction, batch: Batch, because: str) -> None:
    """Gives up the batch's rows after its `released` ones, which may leave it through."""
    batch.discarded_at, batch.discarded_because = tx.now, because
    batch.save(update_fields=["released", "discarded_at", "discarded_because"])
    if batch.has_all_its_tasks:
        batch.uploads.all().delete()
    for task in tx.load(Task.objects.filter(batch=batch).order_by("-pk")[:1]):
        tx.look_at_batch(task)


def heed_retry_after(task: Task, until: datetime | None) -> None:
    task.quiet_until = until or task.quiet_until
    timers.set_due(task, task.due_at)


def await_cancellation(tx: TaskTransaction, task: Task) -> None:
    """Watches the task closely, after a cancel call that the provider has taken or may have."""
    task.cancel_requested_at = tx.now
    if not task.terminal:
        timers.watch_closely(task, tx.now, task.profile.deadline)
        read.plan_read(tx, task, tx.now, on_schedule=False)
        tx.event(task, "updated")


def extend(tx: TaskTransaction, task: Task, seconds: float) -> None:
    """Adds to the deadline, or to the present if that has passed, and reads at once."""
    remaining = max(((task.deadline_at or tx.now) - tx.now).total_seconds(), 0)
    timers.set_deadline(task, tx.now, remaining + seconds)
    timers.set_due(task, tx.now)
    tx.copy_to_attempt(task)
    tx.announce(task)


def prioritize(tx: TaskTransaction, task: Task, asked_at: datetime) -> None:
    task.prioritized_at = asked_at
    tx.event(task, "updated")


def link_resubmission(tx: TaskTransaction, task: Task, successor: Task) -> None:
    task.resubmitted_as = successor
    tx.event(task, "resubmitted")


def move_to_profile(tx: TaskTransaction, task: Task, version: ProfileVersion) -> None:
    """Puts the task under another profile, and counts its deadline anew from acceptance.

    If that deadline has passed, one last read comes before the flag.
    """
    task.profile_version = version
    if task.current_phase is Phase.WAITING:
        waiting.set_alarm(tx, task)
    elif task.accepted_at and not task.attempt_has_ended:
        deadline, waits = after(task.accepted_at, task.profile.deadline), task.waits
        if deadline > tx.now:
            timers.set_deadline(task, tx.now, (deadline - tx.now).total_seconds())
        else:
            task.deadline_at, task.close_until = deadline, None
            task.alarm_at = task.alarm_at and deadline
            timers.watch_closely(task, tx.now, task.profile.result_grace if task.awaiting_result else 0)
        task.waits = waits
        read.plan_read(tx, task, tx.now, on_schedule=False)
        tx.copy_to_attempt(task)
    tx.announce(task)


def open_to_hints(tasks: QuerySet[Task]) -> QuerySet[Task]:
    """Keeps the tasks whose read a callback may bring forward."""
    unhinted = tasks.filter(hinted=False, retry_due=False, hints__lt=schedule.MAX_HINTS)
    return unhinted.filter(erased_at=None, id_reused_at=None).exclude(status=Status.SUCCEEDED)


def hint(tx: TaskTransaction, task: Task) -> None:
    """Brings the next read forward for a callback, within bounds. What a callback says is never believed."""
    soonest = tx.now
    if task.hints and task.last_read_at:
        soonest = max(after(task.last_read_at, schedule.HINT_GAP), tx.now)
    task.hinted, task.hints = True, task.hints + 1
    timers.set_due(task, min(soonest, task.due_at or soonest))


def hurry_after_repair(provider_id: int, now: datetime) -> None:
    """Brings forward the calls that were backing off, once a key or a definition has been replaced."""
    resting = Task.objects.filter(provider_id=provider_id, due_at__gt=now, retry_due=False)
    troubled = Q(phase__in=UNACCEPTED) | Q(failed_reads__gt=0)
    resting.filter(troubled).exclude(quiet_until__gt=now).update(due_at=now)


def expire_leases(tx: TaskTransaction, tasks: Iterable[Task]) -> None:
    """Writes off the calls of a worker that is known to be dead, so that nobody waits for its leases to run out."""
    for task in tasks:
        if (task.sending or task.is_uploading) and not task.terminal:
            submit.sound_alarm(tx, task)
        elif task.provider_task_id:
            read.give_up_for_lost(tx, task)
        else:
            task.may_be_accepted |= task.sending  # it was abandoned meanwhile, and may still be billed
            timers.release(task)
