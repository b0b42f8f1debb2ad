"""A waiting task's place in its provider's queue, as things stand."""

from collections import Counter, defaultdict

from django.db.models import Count, Min, Q, QuerySet

from tasks_app.engine.standing import is_waiting
from tasks_app.models import Task, Traffic
from tasks_app.rules import queue

_COUNT_UP_TO = 3  # tasks of one provider; for more, reading its whole queue once is cheaper


class Positions:
    """Make one for each answer or page, since it keeps what it has read."""

    def __init__(self) -> None:
        self._asked = Counter[int]()
        self._whole: dict[int, dict[int, int]] = {}

    def of(self, task: Task) -> int | None:
        """1 is next. None for a task that is not waiting."""
        if not is_waiting(task):
            return None
        traffic = task.provider.traffic
        self._asked[traffic.pk] += 1
        if self._asked[traffic.pk] <= _COUNT_UP_TO:
            return _count_before(traffic, task) + 1
        if traffic.pk not in self._whole:
            self._whole[traffic.pk] = {pk: place for place, pk in enumerate(in_order(traffic), 1)}
        return self._whole[traffic.pk].get(task.pk)


def in_order(traffic: Traffic) -> list[int]:
    """The ids of all waiting tasks, from the next to the last."""
    front = list(_prioritized(traffic).order_by("-prioritized_at", "id").values_list("id", flat=True))
    moved, lines = set(front), defaultdict(list)
    for pk, caller in _waiting(traffic).order_by("caller", "-priority", "id").values_list("id", "caller"):
        if pk not in moved:
            lines[caller].append(pk)
    callers = queue.callers_in_turn({caller: min(ids) for caller, ids in lines.items()}, traffic.admission.served)
    places = [(rank, turn, pk) for turn, caller in enumerate(callers) for rank, pk in enumerate(lines[caller])]
    return front + [pk for _, _, pk in sorted(places)]


def _count_before(traffic: Traffic, task: Task) -> int:
    front = _prioritized(traffic)
    if moved_at := task.prioritized_at:
        return front.filter(Q(prioritized_at__gt=moved_at) | Q(prioritized_at=moved_at, id__lt=task.pk)).count()
    rest = _waiting(traffic).exclude(pk__in=front.values("pk"))
    lines = {caller: (count, first) for caller, count, first in _by_caller(rest)}
    lines.setdefault(task.caller, (1, task.pk))  # it has been sent since it was loaded
    callers = queue.callers_in_turn({caller: first for caller, (_, first) in lines.items()}, traffic.admission.served)
    goes_first = Q(priority__gt=task.priority) | Q(priority=task.priority, id__lt=task.pk)
    own_before = rest.filter(goes_first, caller=task.caller).count()
    return front.count() + queue.tasks_before(task.caller, own_before, {it: lines[it][0] for it in callers})


def _by_caller(tasks: QuerySet[Task]) -> list[tuple[str, int, int]]:
    return list(tasks.values_list("caller").annotate(Count("id"), Min("id")))


def _waiting(traffic: Traffic) -> QuerySet[Task]:
    return Task.objects.filter(provider_id=traffic.pk).waiting()


def _prioritized(traffic: Traffic) -> QuerySet[Task]:
    return _waiting(traffic).filter(prioritized_at__isnull=False)
