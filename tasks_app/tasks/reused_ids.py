"""An id that the provider hands out again, as a server does that counts from 1 after each restart."""

from datetime import datetime

from django.db.models import Q

from tasks_app.common.jsontext import same
from tasks_app.common.long_ids import without_signature
from tasks_app.models import Call, Payload, Task
from tasks_app.providers.account import definition_of
from tasks_app.rules.statuses import POLL_KINDS, Flag, Status
from tasks_app.tasks import costs, result_files, timers
from tasks_app.tasks.calls import Observation
from tasks_app.tasks.transaction import TaskTransaction


def settle_id(tx: TaskTransaction, task: Task, observation: Observation) -> None:
    """Decides who has the id that a submit has just given: of two different requests, the newer."""
    task.accepted_send = observation.call.send
    if task.provider_task_id in ("", task.retries_id):
        return
    for other in _others_with_its_id(tx, task):
        if are_one_job(task, other):
            _cost_once(task, other)
        elif (other.accepted_send or 0) > observation.call.send:  # this answer came late
            _give_up_id(tx, task)
        else:
            _withdraw_what_was_read_since(tx, other, observation.sent_at)
            _give_up_id(tx, other)


def settle_attached_id(tx: TaskTransaction, task: Task) -> None:
    """Does the same for an id that a person has attached, once `id_holders` has found no newer owner."""
    if task.provider_task_id == task.retries_id:
        return
    for other in _others_with_its_id(tx, task):
        if are_one_job(task, other):
            _cost_once(task, other)
        else:
            _withdraw_what_was_read_since(tx, other, task.first_sent_at or tx.now)
            _give_up_id(tx, other)


def _cost_once(task: Task, other: Task) -> None:
    """Leaves a job's cost with the task that has it already."""
    task.shares_job |= other.model is not None and not other.shares_job


def give_back_attached_id(tx: TaskTransaction, task: Task) -> None:
    """Has the tasks that lost their id to this task's attach read under it again. Call it before the detach."""
    if task.id_reused_at:  # a third task has it by now
        return
    holders = Task.objects.holding(task.provider_id, task.provider_task_id)
    for other in tx.load(holders.filter(id_reused_at=task.attached_at)):
        other.id_reused_at = None
        if other.provider_task_id and not other.erased_at:
            _watch_again(tx, other)
        tx.announce(other)


def _watch_again(tx: TaskTransaction, task: Task) -> None:
    if task.status == Status.ABANDONED:
        timers.follow_up_only(task, tx.now)
        timers.set_due(task, tx.now)
    elif not task.attempt_has_ended:
        task.set_flag(Flag.NOT_FOUND, False)
        task.alarm_at = task.deadline_at
        timers.watch_closely(task, tx.now, task.profile.deadline)
        timers.set_due(task, tx.now)


def uses(task: Task, provider_task_id: str) -> bool:
    """Whether the task's present attempt is read, or is to be retried, under this id."""
    return provider_task_id == (task.provider_task_id or task.retries_id) and not task.id_reused_at


def has_ended_since(task: Task, moment: datetime) -> bool:
    """Whether the task has an ending from a read that was made after this moment."""
    was_read_since = task.heard_at and task.heard_at > moment
    return bool(was_read_since and task.ended_at and task.ended_at > moment and task.status != Status.ABANDONED)


def _others_with_its_id(tx: TaskTransaction, task: Task) -> list[Task]:
    """Finds them among the stored tasks, and among those whose attempts this transaction has yet to write."""
    job = task.provider_task_id
    stored = Task.objects.holding(task.provider_id, job).filter(Q(provider_task_id=job) | Q(retries_id=job))
    tx.load(stored)
    return [
        other for other in tx.tasks if other is not task and other.provider_id == task.provider_id and uses(other, job)
    ]


def are_one_job(task: Task, other: Task) -> bool:
    if other.input_id is None:  # it is only watched: the same job if it was named after this was sent
        return task.first_sent_at is not None and other.created_at >= task.first_sent_at
    definition = definition_of(task.provider)
    if definition.workload_key(task.workload) != definition.workload_key(other.workload):
        return False
    inputs = [payload.value for payload in Payload.objects.filter(Q(pk=task.input_id) | Q(pk=other.input_id))]
    return len(inputs) == 2 and same(*inputs)


def _withdraw_what_was_read_since(tx: TaskTransaction, task: Task, sent_at: datetime) -> None:
    """Takes back what was read while the newer task's submit was on its way, since that may be about its job."""
    if not (task.heard_at and sent_at < task.heard_at <= tx.now):
        return
    reads = Call.objects.filter(task=task, attempt=task.attempt, kind__in=POLL_KINDS)
    bodies = reads.filter(sent_at__gt=sent_at).exclude(body_id=None).values("body_id")
    earlier = reads.filter(sent_at__lte=sent_at).exclude(body_id=None).values("body_id")
    Payload.objects.filter(pk__in=bodies).exclude(pk__in=earlier).delete()
    task.last_body_id = None
    if has_ended_since(task, sent_at):
        Payload.objects.filter(Q(pk=task.result_id) | Q(pk=task.error_id)).delete()
        result_files.drop(task)
        task.result_id = None
        task.clear_error()
        task.status, task.ended_at, task.retry_due = Status.RUNNING, None, False
        costs.forget_charge(tx, task)


def _give_up_id(tx: TaskTransaction, task: Task) -> None:
    task.id_reused_at = tx.now
    tx.log("id_reused", task, "id_reused", provider_task_id=without_signature(task.provider_task_id or task.retries_id))
    if not task.provider_task_id:
        return  # it waits for a retry call, which is now never sent
    timers.release(task)
    if not task.retry_due:
        task.due_at = task.alarm_at = None
    if not task.attempt_has_ended:
        task.flags = Flag.NOT_FOUND.value
        task.status = Status.QUEUED if task.status == Status.PENDING else task.status
    task.awaiting_result = task.awaiting_result and task.status == Status.ABANDONED
    tx.announce(task)
