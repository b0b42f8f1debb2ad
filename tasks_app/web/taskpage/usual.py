"""How a task's wait compares with those of its workload's recent successes."""

import hashlib
from bisect import bisect_left
from dataclasses import dataclass
from datetime import datetime

from django.core.cache import cache

from tasks_app.models import Task
from tasks_app.rules.statuses import Status

FEWEST = 5
_MOST = 200
_SEARCHED = 5000  # of the provider's newest tasks, so that a rare workload is not a scan of them all
_FRESH_FOR = 30


@dataclass(frozen=True)
class Comparison:
    waited: float
    others: list[float]  # sorted

    @property
    def median(self) -> float:
        return self.others[len(self.others) // 2]

    @property
    def nine_in_ten(self) -> float:
        return self.others[(len(self.others) * 9 - 1) // 10]

    @property
    def longer_than(self) -> float:
        return bisect_left(self.others, self.waited) / len(self.others)

    @property
    def unusual(self) -> bool:
        return self.waited > self.nine_in_ten


def waited(task: Task, now: datetime) -> float | None:
    """Seconds since the provider accepted the current attempt, up to its ending."""
    return ((task.ended_at or now) - task.accepted_at).total_seconds() if task.accepted_at else None


def compare(task: Task, now: datetime) -> Comparison | None:
    """Sets the task's wait beside its workload's. None if it was never accepted, or there are too few others."""
    if (seconds := waited(task, now)) is None:
        return None
    key = f"usual {task.provider_id} {task.provider.name} {task.workload}"
    digest = hashlib.sha256(key.encode()).hexdigest()
    waits = cache.get_or_set(digest, lambda: _recent_waits(task), _FRESH_FOR) or {}
    others = sorted(wait for pk, wait in waits.items() if pk != task.pk)
    return Comparison(seconds, others) if len(others) >= FEWEST else None


def _recent_waits(task: Task) -> dict[int, float]:
    newest = Task.objects.filter(provider_id=task.provider_id).order_by("-id").values("pk")[:_SEARCHED]
    # A watched id has no key, and its wait began before we knew of it. So did an attached one's.
    alike = Task.objects.filter(pk__in=newest, workload=task.workload, attached_at=None).exclude(key="").order_by("-id")
    rows = alike.values_list("pk", "status", "accepted_at", "ended_at")
    waits = [(pk, end - start) for pk, status, start, end in rows if status == Status.SUCCEEDED and start and end]
    return {pk: wait.total_seconds() for pk, wait in waits[:_MOST]}
