"""A waiting task's position in its provider's queue, as things stand."""

from collections import defaultdict
from itertools import zip_longest

from django.db.models import Count, QuerySet

from tasks_app.models import ProviderState, Task
from tasks_app.models.tasks import TaskQuerySet
from tasks_app.rules import queue
from tasks_app.tasks.describe import is_waiting

_PAST_ANY_ID = 2**63 - 1


class Positions:
    """Finds positions by counting. Make one for each answer or page, since it keeps what it has counted."""

    def __init__(self) -> None:
        self._queues: dict[int, _Queue] = {}

    def of(self, task: Task) -> int | None:
        """Finds the task's position, where 1 is next. A task that is not waiting has none."""
        if not is_waiting(task):
            return None
        if task.provider_id not in self._queues:
            self._queues[task.provider_id] = _Queue(task.provider.state)
        return self._queues[task.provider_id].count_before(task) + 1


class _Queue:
    def __init__(self, state: ProviderState) -> None:
        self.front = {pk: index for index, pk in enumerate(_front(state))}
        self.rest = _waiting(state).exclude(pk__in=_front(state)) if self.front else _waiting(state)
        self.served = state.admission.served
        # How many tasks each caller has of each priority.
        self.counts: dict[str, dict[int, int]] = defaultdict(dict)
        for caller, priority, count in self.rest.values_list("caller", "priority").annotate(n=Count("*")):
            self.counts[caller][priority] = count
        self._last_counted: dict[tuple[str, int], tuple[int, int]] = {}

    def count_before(self, task: Task) -> int:
        if task.pk in self.front:
            return self.front[task.pk]
        higher = sum(count for priority, count in self.counts[task.caller].items() if priority > task.priority)
        callers = queue.callers_in_turn(self.counts, self.served)
        totals = {caller: sum(self.counts[caller].values()) for caller in callers}
        return len(self.front) + queue.tasks_before(task.caller, higher + self._count_older(task), totals)

    def _count_older(self, task: Task) -> int:
        """Counts its caller's older tasks of its priority. It starts from the last one asked about, which is near."""
        alike = self.rest.filter(caller=task.caller, priority=task.priority)
        past_the_last = (_PAST_ANY_ID, self.counts[task.caller].get(task.priority, 0))
        known_id, older = self._last_counted.get((task.caller, task.priority), past_the_last)
        if task.pk < known_id:
            older -= alike.filter(pk__gte=task.pk, pk__lt=known_id).count()
        else:
            older += alike.filter(pk__gte=known_id, pk__lt=task.pk).count()
        self._last_counted[task.caller, task.priority] = (task.pk, older)
        return max(older, 0)


def in_order(state: ProviderState) -> list[int]:
    """Lists the ids of all waiting tasks, from the next to the last."""
    front = list(_front(state))
    moved, by_caller = set(front), defaultdict(list)
    for pk, caller in _waiting(state).by_priority(per_caller=True).values_list("id", "caller"):
        if pk not in moved:
            by_caller[caller].append(pk)
    callers = queue.callers_in_turn(by_caller, state.admission.served)
    rounds = zip_longest(*(by_caller[caller] for caller in callers))  # in each, every caller has one turn
    return front + [pk for turns in rounds for pk in turns if pk is not None]


def _waiting(state: ProviderState) -> TaskQuerySet:
    return Task.objects.filter(provider_id=state.pk).waiting()


def _front(state: ProviderState) -> QuerySet[Task, int]:
    return _waiting(state).moved_to_front().values_list("id", flat=True)
