"""When a batch is through. The `TaskTransaction` asks here whenever one of a batch's tasks has ended."""

from datetime import datetime

from django.db.models import QuerySet

from tasks_app.db.prepared import Prepared
from tasks_app.models import Batch, Task
from tasks_app.rules.statuses import UNFINISHED


def is_under_way(batch: Batch) -> bool:
    """Whether a released row has no task yet, or its newest task has not ended."""
    return batch.made < batch.released or bool(_an_unfinished_task(uid=batch.uid))


def is_through(batch: Batch) -> bool:
    return not batch.unreleased and not is_under_way(batch)


def finish_if_through(uid: str, now: datetime) -> bool:
    """Notes that the batch is through. Returns True only the first time. The caller holds its provider's lock."""
    if _an_unfinished_task(uid=uid):
        return False
    if not Batch.objects.get(uid=uid).has_all_its_tasks:
        return False
    return bool(Batch.objects.filter(uid=uid, finished_at=None).update(finished_at=now))


@Prepared
def _an_unfinished_task(*, uid: str) -> QuerySet[Task, tuple[int]]:
    return Task.objects.filter(batch_id=uid, status__in=sorted(UNFINISHED)).unreplaced().values_list("id")[:1]
