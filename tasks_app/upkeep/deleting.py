"""Deletes old tasks, where an admin has chosen that.

Tasks linked by resubmits go together or not at all. Without its successor a task could be resubmitted again, and
without its original a successor would be lost to the caller who holds the first id.
"""

from datetime import timedelta

from django.db.models import Exists, Min, OuterRef, Q, QuerySet

from tasks_app.models import Delivery, ErasureItem, Event, IdempotencyKey, Retention, Sweep, Task, Webhook, clock
from tasks_app.rules.statuses import TERMINAL, Status
from tasks_app.tasks.orders import linked_ids
from tasks_app.tasks.transaction import open_transaction
from tasks_app.upkeep import batches

ENDINGS = {"succeeded": {Status.SUCCEEDED}, "unsuccessful": set(TERMINAL) - {Status.SUCCEEDED}}
_LOOK_AT_THE_KEPT_AGAIN = timedelta(days=1)


def _past_their_time(policy: Retention, kind: str) -> Q:
    if (days := getattr(policy, f"{kind}_days")) is None:
        return Q(pk__in=[])
    return batches.ended_as(ENDINGS[kind]) & Q(ended_at__lt=clock.now() - timedelta(days=days))


def due(policy: Retention, kind: str) -> QuerySet[Task]:
    return Task.objects.filter(_past_their_time(policy, kind))


def delete_some(kind: str) -> bool:
    """Deletes a batch of old tasks with this kind of ending. Returns whether there may be more."""
    old, now = due(Retention.current(), kind), clock.now()
    if sweep := Sweep.objects.filter(pk=kind).first():
        old = old.filter(ended_at__gte=sweep.ended_at).exclude(ended_at=sweep.ended_at, pk__lte=sweep.task_id)
    if seen := batches.light(old.order_by("ended_at", "pk")):
        _delete(seen)
        place = {"ended_at": seen[-1].ended_at, "task_id": seen[-1].pk}
        Sweep.objects.update_or_create(pk=kind, defaults=place)
        return True
    if sweep and sweep.begun_at < now - _LOOK_AT_THE_KEPT_AGAIN:
        sweep.delete()  # so that the next batch starts from the oldest again
        return True
    return False


def _delete(seen: list[Task]) -> None:
    with open_transaction({task.provider_id for task in seen}):
        ids = [task.pk for task in seen]
        linked = Task.objects.filter(Q(resubmitted_as__isnull=False) | Q(resubmitted_from__isnull=False), pk__in=ids)
        chains = {pk: linked_ids(pk) for pk in linked.values_list("pk", flat=True)}
        groups = [chains.get(pk, {pk}) for pk in ids]
        unneeded = _unneeded(Retention.current()).filter(pk__in=set().union(*groups))
        free = set(unneeded.values_list("pk", flat=True))
        going = {pk for group in groups if group <= free for pk in group}
        IdempotencyKey.objects.filter(task_id__in=going).update(task=None)
        Task.objects.filter(pk__in=going).delete()


def _unneeded(policy: Retention) -> QuerySet[Task]:
    """Returns the tasks that are old enough, and awaited by no follow-up read, operator, erasure or webhook."""
    old = _past_their_time(policy, "succeeded") | _past_their_time(policy, "unsuccessful")
    tasks = Task.objects.filter(old, batches.at_rest(), hand_over=None)
    awaited: list[QuerySet] = [
        ErasureItem.objects.filter(task=OuterRef("pk")),
        Delivery.objects.filter(event__task=OuterRef("pk"), state=Delivery.State.PENDING),
    ]
    if (slowest := Webhook.objects.aggregate(cursor=Min("cursor"))["cursor"]) is not None:
        awaited.append(Event.objects.filter(task=OuterRef("pk"), pk__gt=slowest))
    return tasks.filter(*(~Exists(rows) for rows in awaited))
