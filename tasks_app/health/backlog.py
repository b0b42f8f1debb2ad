"""A provider's queue as a person sees it: how many wait, for what, and about when they will be sent."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from django.db.models import Exists, Min, OuterRef

from tasks_app.health import budget_use
from tasks_app.health.budget_use import BudgetUse
from tasks_app.health.recent_jobs import RecentJobs
from tasks_app.health.start_times import StartTimes
from tasks_app.health.wait_groups import Grouping, Holdup, WaitGroup
from tasks_app.models import Provider, Task
from tasks_app.providers.account import definition_of
from tasks_app.rules.phase import Phase
from tasks_app.tasks import describe
from tasks_app.tasks.places import Cap, HeldPlaces
from tasks_app.tasks.positions import Positions, in_order

_A_MOMENT = timedelta(seconds=2)  # every task waits about this long


class Spot(NamedTuple):
    """Where one task is in the queue, and what it waits for."""

    position: int  # as the API's `queue_position`
    starts_at: datetime | None
    group: WaitGroup

    def comes_after(self, moment: datetime | None) -> bool:
        """Says whether the task is foreseen to be sent only after this time, such as its expiry."""
        return moment is not None and self.starts_at is not None and moment < self.starts_at


class Backlog:
    """The figures that pages show of one queue. Make one for each page, since it keeps what it has read."""

    def __init__(self, provider: Provider, now: datetime) -> None:
        self.provider, self.now = provider, now
        self.state, self.definition = provider.state, definition_of(provider)
        self._places = HeldPlaces(provider.pk, self.definition, now)
        self._jobs = RecentJobs(provider.pk, now)
        self._grouping = Grouping(provider, self._places, self._jobs, now)
        self.waiting_tasks = Task.objects.filter(provider_id=provider.pk).waiting()
        self.running_tasks = self._places.tasks

    @property
    def waiting(self) -> int:
        return self._grouping.waiting

    @property
    def running(self) -> int:
        return self._places.total

    @cached_property
    def uncertain(self) -> int:
        """How many of the running may not be running at all."""
        return self.running_tasks.filter(phase=Phase.IN_DOUBT).count()

    @cached_property
    def caps(self) -> dict[str, Cap]:
        return self._places.caps()

    @cached_property
    def oldest(self) -> datetime | None:
        """When the task that has waited longest joined the queue."""
        return self.waiting_tasks.aggregate(first=Min("queued_at"))["first"]

    @property
    def is_worth_showing(self) -> bool:
        """Whether a task has waited for more than a moment, or will have to."""
        if self.oldest is None:
            return False
        return self.now - self.oldest > _A_MOMENT or self.state.stop(self.now, submits=True) is not None

    @cached_property
    def budget(self) -> BudgetUse | None:
        return budget_use.of_provider(self.provider, self.now)

    @property
    def longest_job(self) -> float | None:
        return self._jobs.longest

    @property
    def groups(self) -> list[WaitGroup]:
        """The waiting tasks by what they wait for, the largest group first."""
        return sorted(self._groups.values(), key=lambda group: -group.waiting)

    @property
    def through_at(self) -> datetime | None:
        """About when the last task that now waits will be sent, if that is known of most of them."""
        if 2 * self.unforeseen >= self.waiting:
            return None
        return max(filter(None, map(self.through_of, self.groups)))

    @property
    def unforeseen(self) -> int:
        """How many tasks wait in groups that have no forecast."""
        return sum(group.waiting for group in self.groups if self.through_of(group) is None)

    def through_of(self, group: WaitGroup) -> datetime | None:
        """Says about when the group's last task will be sent."""
        return self._start_times.of(group, group.waiting)

    @cached_property
    def order(self) -> list[int]:
        """The ids of the waiting tasks, from the next to the last."""
        return in_order(self.state)

    def spots(self, tasks: Sequence[Task]) -> dict[int, Spot]:
        """Finds each waiting task's spot, by its id. One that has been sent since it was loaded has none."""
        found = {}
        for task, position, rank in self._ranked(tasks):
            if group := self._groups.get(self._grouping.holdup_of_task(task.pk, task.workload)):
                found[task.pk] = Spot(position, self._start_times.of(group, rank), group)
        return found

    def _ranked(self, tasks: Sequence[Task]) -> list[tuple[Task, int, int]]:
        """Gives each task with its position in the queue and its rank in its group."""
        is_one_group = len(self._groups) == 1
        if is_one_group and len(tasks) == 1:  # counting is cheaper than reading the whole queue
            position = Positions().of(tasks[0])
            return [(tasks[0], position, position)] if position else []
        wanted = {task.pk: task for task in tasks}
        if is_one_group:
            return [(wanted[pk], position, position) for position, pk in enumerate(self.order, 1) if pk in wanted]
        workloads = dict(self.waiting_tasks.values_list("id", "workload"))
        ranks, found = Counter[Holdup](), []
        for position, pk in enumerate(self.order, 1):
            holdup = self._grouping.holdup_of_task(pk, workloads.get(pk, ""))
            ranks[holdup] += 1
            if pk in wanted:
                found.append((wanted[pk], position, ranks[holdup]))
        return found

    @cached_property
    def _groups(self) -> dict[Holdup, WaitGroup]:
        """The groups, each with its forecast."""
        for group in self._grouping.groups.values():
            group.forecast = self._start_times.forecast_for(group)
        return self._grouping.groups

    @cached_property
    def _start_times(self) -> StartTimes:
        return StartTimes(self.state, self._grouping, self._jobs, self.oldest or self.now, self.now)


def backlogs(now: datetime) -> list[Backlog]:
    """Lists the queues that are worth showing, by their provider's name."""
    waiting = Task.objects.filter(provider_id=OuterRef("pk")).waiting()
    providers = Provider.objects.filter(Exists(waiting)).select_related("state").order_by("name")
    found = (Backlog(provider, now) for provider in providers)
    return [backlog for backlog in found if backlog.is_worth_showing]


def spots_of(tasks: Iterable[Task], now: datetime) -> dict[int, Spot]:
    """Finds the spot of each of these tasks that is waiting, at whatever provider, by its id."""
    by_provider = defaultdict(list)
    for task in filter(describe.is_waiting, tasks):
        by_provider[task.provider_id].append(task)
    spots: dict[int, Spot] = {}
    for waiting in by_provider.values():
        spots |= Backlog(waiting[0].provider, now).spots(waiting)
    return spots
