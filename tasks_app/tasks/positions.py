"""A waiting task's position in its provider's queue, as things stand."""

import threading
from collections import defaultdict
from itertools import zip_longest
from typing import Any

from django.db.models import Count, Max, QuerySet

from tasks_app.db.prepared import Prepared
from tasks_app.models import ProviderState, Task
from tasks_app.models.tasks import TaskQuerySet
from tasks_app.rules import queue
from tasks_app.tasks.describe import is_waiting


class Positions:
    """Finds positions by counting. Make one for each answer or page, since it keeps what it has counted."""

    def __init__(self) -> None:
        self._queues: dict[int, _Queue] = {}
        self._counting = threading.Lock()  # the answers of one commit are made in several threads

    def of(self, task: Task) -> int | None:
        """Finds the task's position, where 1 is next. A task that is not waiting has none."""
        if not is_waiting(task):
            return None
        with self._counting:
            if task.provider_id not in self._queues:
                self._queues[task.provider_id] = _Queue(task.provider.state)
            return self._queues[task.provider_id].count_before(task) + 1


class _Queue:
    def __init__(self, state: ProviderState) -> None:
        self.provider_id, self.served = state.pk, state.admission.served
        self.front = {pk: index for index, (pk,) in enumerate(_front(provider_id=state.pk))}
        # How many tasks each caller has of each priority.
        self.counts: dict[str, dict[int, int]] = defaultdict(dict)
        # For each caller and priority: an id, and how many of those tasks are older.
        self._last_counted: dict[tuple[str, int], tuple[int, int]] = {}
        for caller, priority, count, newest in _groups(bool(self.front), provider_id=state.pk):
            self.counts[caller][priority] = count
            self._last_counted[caller, priority] = (newest + 1, count)

    def count_before(self, task: Task) -> int:
        if task.pk in self.front:
            return self.front[task.pk]
        higher = sum(count for priority, count in self.counts[task.caller].items() if priority > task.priority)
        callers = queue.callers_in_turn(self.counts, self.served)
        totals = {caller: sum(self.counts[caller].values()) for caller in callers}
        return len(self.front) + queue.tasks_before(task.caller, higher + self._count_older(task), totals)

    def _count_older(self, task: Task) -> int:
        """Counts its caller's older tasks of its priority. It starts from the last one asked about, which is near."""
        known_id, older = self._last_counted.get((task.caller, task.priority), (0, 0))
        alike = {"provider_id": self.provider_id, "caller": task.caller, "priority": task.priority}
        low, high = sorted([task.pk, known_id])
        (between,) = _count_between.first(bool(self.front), **alike, low=low, high=high) or (0,)
        older += -between if task.pk < known_id else between
        self._last_counted[task.caller, task.priority] = (task.pk, older)
        return max(older, 0)


def in_order(state: ProviderState) -> list[int]:
    """Lists the ids of all waiting tasks, from the next to the last."""
    front = [pk for (pk,) in _front(provider_id=state.pk)]
    moved, by_caller = set(front), defaultdict(list)
    for pk, caller in _waiting(state.pk).by_priority(per_caller=True).values_list("id", "caller"):
        if pk not in moved:
            by_caller[caller].append(pk)
    callers = queue.callers_in_turn(by_caller, state.admission.served)
    rounds = zip_longest(*(by_caller[caller] for caller in callers))  # in each, every caller has one turn
    return front + [pk for turns in rounds for pk in turns if pk is not None]


def _waiting(provider_id: int) -> TaskQuerySet:
    return Task.objects.filter(provider_id=provider_id).waiting()


def _behind_the_front(has_front: bool, provider_id: int) -> TaskQuerySet:
    waiting = _waiting(provider_id)
    return waiting.exclude(pk__in=waiting.moved_to_front().values("id")) if has_front else waiting


@Prepared
def _front(*, provider_id: int) -> QuerySet[Task, tuple[int]]:
    return _waiting(provider_id).moved_to_front().values_list("id")


@Prepared
def _groups(has_front: bool, *, provider_id: int) -> QuerySet[Task, Any]:
    groups = _behind_the_front(has_front, provider_id).values_list("caller", "priority")
    return groups.annotate(count=Count("*"), newest=Max("id"))


@Prepared
def _count_between(
    has_front: bool, *, provider_id: int, caller: str, priority: int, low: int, high: int
) -> QuerySet[Task, Any]:
    alike = _behind_the_front(has_front, provider_id).filter(caller=caller, priority=priority)
    return alike.filter(pk__gte=low, pk__lt=high).values("caller").annotate(count=Count("*")).values_list("count")
