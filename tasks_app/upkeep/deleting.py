"""Deletes old tasks, where an admin has chosen that.

Tasks linked by resubmits go together or not at all. Without its successor a task could be resubmitted again, and
without its original a successor would be lost to the caller who holds the first id.
"""

import json
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self

from django.db.models import Case, Exists, OuterRef, Q, QuerySet, Value, When

from tasks_app.background import jobs
from tasks_app.db.queries import among_json
from tasks_app.models import (
    Batch,
    Delivery,
    ErasureItem,
    Event,
    IdempotencyKey,
    ResultFile,
    Retention,
    Sweep,
    Task,
    Webhook,
    clock,
)
from tasks_app.rules.statuses import TERMINAL, Status
from tasks_app.storage import blobs
from tasks_app.tasks import input_files
from tasks_app.tasks.transaction import open_transaction
from tasks_app.upkeep import portions
from tasks_app.upkeep.chains import chains_of

ENDINGS = {"succeeded": {Status.SUCCEEDED}, "unsuccessful": set(TERMINAL) - {Status.SUCCEEDED}}
_LOOK_AT_THE_KEPT_AGAIN = timedelta(days=1)
_LINKED = "A resubmit links it to a task that stays"


def _past_their_time(policy: Retention, kind: str) -> Q:
    if (days := getattr(policy, f"{kind}_days")) is None:
        return Q(pk__in=[])
    return portions.ended_as(ENDINGS[kind]) & Q(ended_at__lt=clock.now() - timedelta(days=days))


def due(policy: Retention, kind: str) -> QuerySet[Task]:
    return Task.objects.filter(_past_their_time(policy, kind))


def delete_some(kind: str) -> bool:
    """Deletes a portion of old tasks with this kind of ending. Returns whether there may be more."""
    old, now = due(Retention.current(), kind), clock.now()
    if sweep := Sweep.objects.filter(pk=kind).first():
        old = old.filter(ended_at__gte=sweep.ended_at).exclude(ended_at=sweep.ended_at, pk__lte=sweep.task_id)
    if seen := portions.light(old.order_by("ended_at", "pk")):
        _delete(seen)
        place = {"ended_at": seen[-1].ended_at, "task_id": seen[-1].pk}
        Sweep.objects.update_or_create(pk=kind, defaults=place)
        return True
    if sweep and sweep.begun_at < now - _LOOK_AT_THE_KEPT_AGAIN:
        sweep.delete()  # so that the next portion starts from the oldest again
        return True
    return False


def _delete(seen: list[portions.Seen]) -> None:
    with open_transaction({task.provider_id for task in seen}):
        portion = Task.objects.filter(pk__in=[task.pk for task in seen])
        with_links = Task.objects.filter(pk__in={task.pk for task in seen}.union(*chains_of(portion)))
        going = list(Plan.of(Retention.current(), with_links).going.values_list("pk", flat=True))
        IdempotencyKey.objects.filter(task_id__in=going).update(task=None)
        delete_with_files(Task.objects.filter(pk__in=going))


def delete_with_files(tasks: QuerySet[Task]) -> int:
    """Deletes tasks, their results' files and the uploads that only they name. The caller holds their lock."""
    if input_files.release(tasks) or ResultFile.objects.filter(task__in=tasks).exists():
        jobs.enqueue(blobs.sweep)
    return tasks.only("pk").delete()[1].get(Task._meta.label, 0)


def unheld(tasks: QuerySet[Task]) -> QuerySet[Task]:
    return _with_hold(tasks, _holds()).filter(hold="")


@dataclass(frozen=True)
class Plan:
    """Which old tasks go, and what holds the rest. The preview and the job both ask here."""

    old: QuerySet[Task]  # each with `hold`: why it stays, or ""

    @classmethod
    def of(cls, policy: Retention, tasks: QuerySet[Task]) -> Self:
        is_old = _past_their_time(policy, "succeeded") | _past_their_time(policy, "unsuccessful")
        holds = _holds()
        chains = chains_of(tasks.filter(is_old))
        linked = Task.objects.filter(is_old, _among(set().union(*chains)))
        free = set(_with_hold(linked, holds).filter(hold="").values_list("pk", flat=True))
        tied = {pk for chain in chains if not chain <= free for pk in chain}
        return cls(_with_hold(tasks.filter(is_old), [*holds, (_among(tied), _LINKED)]))

    @property
    def going(self) -> QuerySet[Task]:
        return self.old.filter(hold="")  # type: ignore[misc]

    @property
    def held(self) -> QuerySet[Task]:
        return self.old.exclude(hold="")  # type: ignore[misc]


def _among(ids: set[int]) -> Q:
    return Q(pk__in=among_json(json.dumps(list(ids))))


def _with_hold(tasks: QuerySet[Task], holds: list[tuple[Q, str]]) -> QuerySet[Any]:
    return tasks.annotate(hold=Case(*(When(applies, then=Value(why)) for applies, why in holds), default=Value("")))


def _holds() -> list[tuple[Q, str]]:
    """Lists what can keep a task past its time: the condition, and how to say it."""
    webhooks = Webhook.objects.select_related("token").order_by("name")
    unsent = Batch.objects.with_unreleased_rows() | Batch.objects.being_made()
    unsaved = ResultFile.objects.filter(task=OuterRef("pk"), due_at__isnull=False)
    return [
        (~portions.at_rest(), "It is still followed up"),
        (Q(Exists(unsaved)), "A file of its result is still to be downloaded"),
        (Q(hand_over__isnull=False), "It is handed over to an operator"),
        (Q(Exists(ErasureItem.objects.filter(task=OuterRef("pk")))), "It waits for an erasure"),
        (Q(batch__isnull=False, batch__in=unsent.values("uid")), "Its batch has rows that are still to be sent"),
        # A suspended one holds nothing, or a client who has left would keep its tasks for ever.
        *(_held_by(webhook) for webhook in webhooks if not webhook.suspended),
    ]


def _held_by(webhook: Webhook) -> tuple[Q, str]:
    pending = Delivery.objects.filter(webhook=webhook, event__task=OuterRef("pk"), state=Delivery.State.PENDING)
    unqueued = Event.objects.filter(task=OuterRef("pk"), pk__gt=webhook.cursor)
    if webhook.types:
        unqueued = unqueued.filter(type__in=webhook.types)
    is_for_it = Q(owner=webhook.token) if webhook.token else Q()
    paused = "paused " if webhook.paused else ""
    why = f"The {paused}webhook {webhook.name} has yet to hear of it"
    return Q(Exists(pending)) | (is_for_it & Q(Exists(unqueued))), why
