"""An id that the provider hands out again, as a server does that counts from 1 after each restart."""

from django.db.models import Q

from tasks_app.engine.lifecycle import pacing
from tasks_app.engine.lifecycle.ledger import Ledger
from tasks_app.models import Payload, Task
from tasks_app.rules.jsontext import same
from tasks_app.rules.statuses import Flag, Status


def settle_id(ledger: Ledger, task: Task) -> None:
    """For a task that a submit has just given its id. Of two different requests with one id, the newer has it."""
    if task.provider_task_id == task.retries_id:
        return
    for other in _others_with_its_id(ledger, task):
        if _are_one_job(ledger, task, other):
            continue
        answered_late = other.first_sent_at and task.first_sent_at and other.first_sent_at > task.first_sent_at
        _give_up_id(ledger, task if answered_late and not other.retries_id else other)


def _others_with_its_id(ledger: Ledger, task: Task) -> list[Task]:
    """Attempts are written when the ledger closes, so the tasks that it has accepted itself are looked at too."""
    job = task.provider_task_id
    stored = Task.objects.holding(task.provider_id, job).filter(Q(provider_task_id=job) | Q(retries_id=job))
    ledger.load(stored)
    return [
        other
        for other in ledger.tasks
        if other is not task
        and other.provider_id == task.provider_id
        and job == (other.provider_task_id or other.retries_id)
        and not other.id_reused_at
    ]


def _are_one_job(ledger: Ledger, task: Task, other: Task) -> bool:
    if other.input_id is None:  # it is only watched: the same job if it was named after this was sent
        return task.first_sent_at is not None and other.created_at >= task.first_sent_at
    definition = ledger.account(task.provider_id).definition
    if definition.workload_key(task.workload) != definition.workload_key(other.workload):
        return False
    inputs = [payload.value for payload in Payload.objects.filter(Q(pk=task.input_id) | Q(pk=other.input_id))]
    return len(inputs) == 2 and same(*inputs)


def _give_up_id(ledger: Ledger, task: Task) -> None:
    task.id_reused_at = ledger.now
    ledger.log("id_reused", task, "id_reused", provider_task_id=task.provider_task_id or task.retries_id)
    if not task.provider_task_id:
        return  # it waits for a retry call, which is now never sent
    pacing.release(task)
    if not task.retry_due:
        task.due_at = task.alarm_at = None
    if not task.attempt_has_ended:
        task.flags = Flag.NOT_FOUND.value
        task.status = Status.QUEUED if task.status == Status.PENDING else task.status
    task.awaiting_result = task.awaiting_result and task.status == Status.ABANDONED
    ledger.announce(task)
