"""Giving an uncertain submit the id that a person has found, and taking a wrong one away again."""

import uuid

from django.db.models import Q

from tasks_app.common.durations import after
from tasks_app.common.text import folded
from tasks_app.models import Attempt, Call, Event, Payload, SearchKey, Task
from tasks_app.models.attempts import AttemptProgress
from tasks_app.rules.statuses import CallKind, Status
from tasks_app.tasks import manual, resend, result_files, reused_ids, submit
from tasks_app.tasks.transaction import TaskTransaction

# What an attempt knows of its own submit. All else on it was learnt from the job.
_OF_THE_SUBMIT = ("key", "retries_id", "sends", "first_sent_at", "sent_version", "account_digest", "unseen_since")
_OF_ITS_PRICE = ("model", "estimate", "payer", "cost_day")


def attach(tx: TaskTransaction, task: Task, provider_task_id: str) -> None:
    submit.accept(tx, task, provider_task_id, {}, tx.now)
    task.attached_at = tx.now
    reused_ids.settle_attached_id(tx, task)
    tx.announce(task)


def detach(tx: TaskTransaction, task: Task) -> None:
    """Makes the submit uncertain again, and drops what the job has said. An abandoned task stays abandoned.

    A read that is still in flight is then about another id than the task's, so it changes nothing.
    """
    was_abandoned = task.status == Status.ABANDONED
    reused_ids.give_back_attached_id(tx, task)
    _delete_what_the_job_said(task)
    result_files.drop(task)
    _make_unfindable(task)
    for field in AttemptProgress._meta.fields:
        if field.name not in _OF_THE_SUBMIT + _OF_ITS_PRICE:
            setattr(task, field.attname, field.get_default())
    task.may_be_accepted = True
    if task.sends and task.first_sent_at:  # its own job may be running still
        task.place_until = after(task.first_sent_at, task.profile.deadline)
    if task.attempt == 1:  # only the other job's failure can have started this clock
        task.retry_until = None
    resend.raise_uncertain(tx, task)
    task.look_at = None  # a look could attach the very same job again
    if was_abandoned:
        manual.abandon(tx, task)
    tx.announce(task)
    tx.event(task, "detached")


def _delete_what_the_job_said(task: Task) -> None:
    """Deletes its replies, results and errors, so that not even an old event or a webhook's replay has them."""
    sends = Q(kind__in=(CallKind.UPLOAD, CallKind.SUBMIT, CallKind.RETRY))
    own_calls = Call.objects.filter(sends | Q(attempt__lt=task.attempt), task=task)
    own: set[uuid.UUID | None] = {task.input_id, *own_calls.values_list("body_id", flat=True).distinct()}
    earlier_attempts = Attempt.objects.filter(task=task, number__lt=task.attempt)
    own_events = Event.objects.filter(Q(attempt__lt=task.attempt) | Q(provider_task_id=""), task=task)
    for history in (earlier_attempts, own_events):
        own.update(*history.values_list("result_id", "error_id"))
    Payload.objects.filter(task=task).exclude(pk__in=[pk for pk in own if pk]).delete()
    Event.objects.filter(task=task, attempt=task.attempt, provider_task_id=task.provider_task_id).update(error_code="")


def _make_unfindable(task: Task) -> None:
    """Deletes the one search key that attaching added. An earlier attempt or the reference may have the same text."""
    if task.provider_task_id != task.retries_id:
        keys = SearchKey.objects.filter(task=task, text=folded(task.provider_task_id))
        if added := keys.order_by("pk").last():
            added.delete()
