"""How far a batch is. Each row counts once, by the task that stands for it."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Self

from django.db.models import Count, Q

from tasks_app.common.errors import NotFound
from tasks_app.common.text import folded, storable
from tasks_app.db.queries import among
from tasks_app.models import Batch, Charge, Task
from tasks_app.models.costs import joined, sum_in_parts
from tasks_app.models.tasks import TaskQuerySet
from tasks_app.rules.roles import Actor
from tasks_app.rules.statuses import TERMINAL, Status
from tasks_app.tasks import batch_ends
from tasks_app.tasks.costs import TaskCost
from tasks_app.tasks.orders import deciding_task


def find_batch(actor: Actor, uid: str) -> Batch:
    if batch := Batch.objects.visible_to(actor).select_related("provider").filter(uid=storable(folded(uid))).first():
        return batch
    raise NotFound("There is no such batch.")


def deciding_tasks(batch: Batch) -> TaskQuerySet:
    """The task that stands for each row that has any: see `orders.deciding_task`. `batch_row` is the row's number."""
    tasks = Task.objects.filter(batch=batch)
    # Only where a task was resubmitted and has succeeded can it be any but the newest.
    doubtful = tasks.filter(status=Status.SUCCEEDED, resubmitted_as__isnull=False)
    if not (numbers := [number or 0 for number in doubtful.values_list("batch_row", flat=True)]):
        return tasks.unreplaced()
    chains = defaultdict[int, list[Task]](list)
    linked = tasks.filter(batch_row__in=among(numbers))
    for task in linked.only("batch_row", "status", "flags", "resubmitted_as").order_by("pk"):
        chains[task.batch_row or 0].append(task)
    deciding = among(deciding_task(chain).pk for chain in chains.values())
    return tasks.filter(Q(resubmitted_as=None) & ~Q(batch_row__in=among(chains)) | Q(pk__in=deciding))


def cost_of(batch: Batch) -> TaskCost | None:
    """Sums all its attempts that were, or may have been, accepted. None if none of them has a known cost."""
    sums = Charge.objects.filter(batch=batch.uid).aggregate(
        estimates=Count("pk", filter=Q(is_estimate=True)), **sum_in_parts()
    )
    return None if sums["whole"] is None else TaskCost(joined(sums["whole"], sums["billionths"]), sums["estimates"] > 0)


@dataclass(frozen=True)
class Progress:
    """The counts, with the batch's `unreleased` and `discarded` and with `deleted`, add up to its `total`."""

    counts: dict[Status, int]  # a released row whose task is about to be made is pending
    deleted: int  # by retention
    cost: TaskCost | None
    is_through: bool  # as things stand, so not while a task is retried

    @classmethod
    def of(cls, batch: Batch) -> Self:
        is_through = batch_ends.is_through(batch)  # asked first, so that if it is, the counts are final
        found = dict(deciding_tasks(batch).values_list("status").annotate(rows=Count("*")))
        counts = {status: found.get(status, 0) for status in Status}
        deleted = max(batch.made - sum(counts.values()), 0)
        counts[Status.PENDING] += max(batch.released - deleted - sum(counts.values()), 0)
        return cls(counts, deleted, cost_of(batch), is_through)

    @property
    def ended(self) -> int:
        return self.deleted + sum(self.counts[status] for status in TERMINAL)
