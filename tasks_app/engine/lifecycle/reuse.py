"""An id that the provider hands out again, as a server does that counts from 1 after each restart."""

from datetime import datetime

from django.db.models import Q

from tasks_app.engine.errands import Report
from tasks_app.engine.lifecycle import ending, pacing
from tasks_app.engine.lifecycle.ledger import Ledger
from tasks_app.models import Call, Payload, Task
from tasks_app.rules.jsontext import same
from tasks_app.rules.statuses import POLL_KINDS, Flag, Status


def settle_id(ledger: Ledger, task: Task, report: Report) -> None:
    """For a task that a submit has just given its id. Of two different requests with one id, the newer has it."""
    task.accepted_send = report.errand.send
    if task.provider_task_id == task.retries_id:
        return
    for other in _others_with_its_id(ledger, task):
        if _are_one_job(ledger, task, other):
            continue
        if (other.accepted_send or 0) > report.errand.send:  # this answer came late
            _give_up_id(ledger, task)
        else:
            _withdraw_what_was_read_since(ledger, other, report.sent_at)
            _give_up_id(ledger, other)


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


def _withdraw_what_was_read_since(ledger: Ledger, task: Task, sent_at: datetime) -> None:
    """A read that left while the newer task's submit was on its way may have been about that task's job."""
    if not (task.heard_at and sent_at < task.heard_at <= ledger.now):
        return
    reads = Call.objects.filter(task=task, attempt=task.attempt, kind__in=POLL_KINDS)
    bodies = reads.filter(sent_at__gt=sent_at).exclude(body_id=None).values("body_id")
    earlier = reads.filter(sent_at__lte=sent_at).exclude(body_id=None).values("body_id")
    Payload.objects.filter(pk__in=bodies).exclude(pk__in=earlier).delete()
    task.last_body_id = None
    if task.ended_at and task.ended_at > sent_at and task.status != Status.ABANDONED:
        Payload.objects.filter(Q(pk=task.result_id) | Q(pk=task.error_id)).delete()
        task.result_id = None
        ending.clear_error(task)
        task.status, task.ended_at, task.retry_due = Status.RUNNING, None, False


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
