"""Sorts a provider's waiting tasks into groups, by what they wait for."""

import math
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from tasks_app.health.budget_holds import BudgetHolds, Lack
from tasks_app.health.recent_jobs import RecentJobs
from tasks_app.models import Provider, Task
from tasks_app.providers.account import definition_of
from tasks_app.rules import forecast
from tasks_app.rules.admission import SINGLED_OUT_AT, Blocked, Blocker
from tasks_app.rules.forecast import Forecast
from tasks_app.tasks import describe
from tasks_app.tasks.places import Cap, HeldPlaces
from tasks_app.tasks.workloads import count_by_workload

_LIMITS = frozenset({Blocker.MAX_RUNNING, Blocker.RATE_LIMIT, Blocker.CONCURRENCY, Blocker.PROVIDER_BUSY})


class Holdup(NamedTuple):
    """What sets a group apart from the main one, which has none of these."""

    cap: str = ""  # the pattern of the cap that limits it
    workload: str = ""  # which the provider refuses while it takes others
    is_refused: bool = False
    is_resting: bool = False  # each of its tasks has a time of its own to wait for
    lacks: Lack | None = None  # for the budgets to let it go


_MAIN, _RESTING = Holdup(), Holdup(is_resting=True)


@dataclass
class WaitGroup:
    """Waiting tasks that wait for the same thing. Those of other groups pass them."""

    holdup: Holdup
    waiting: int = 0
    blocked: Blocked | None = None
    running: int = 0
    most: int | None = None  # the places that the definition leaves it
    forecast: Forecast | None = field(default=None, repr=False)

    @property
    def blocker(self) -> Blocker | None:
        return self.blocked.by if self.blocked else None

    @property
    def is_full(self) -> bool:
        return self.most is not None and self.running >= self.most

    @property
    def moves_by_itself(self) -> bool:
        """Whether it waits only for its turn or for a limit. Otherwise nobody can know when it will move."""
        return not self.holdup.is_resting and (self.blocker is None or self.blocker in _LIMITS)


class _RestingTask(NamedTuple):
    workload: str
    until: datetime
    blocked: Blocked | None


class Grouping:
    """The groups of one provider's queue at one moment."""

    def __init__(self, provider: Provider, places: HeldPlaces, jobs: RecentJobs, now: datetime) -> None:
        self._provider, self._places, self._jobs, self._now = provider, places, jobs, now
        self._state, self._definition = provider.state, definition_of(provider)
        self._waiting_tasks = Task.objects.filter(provider_id=provider.pk).waiting()
        self._holdups: dict[str, Holdup] = {}

    @property
    def waiting(self) -> int:
        return self._waiting.total()

    @cached_property
    def groups(self) -> dict[Holdup, WaitGroup]:
        groups = self._group_by_workload()
        self._share_places(groups)
        if self._resting:
            soonest = min(self._resting.values(), key=lambda task: task.until)
            groups[_RESTING] = WaitGroup(_RESTING, len(self._resting), soonest.blocked)
        for lack, count in Counter(self.budget_holds.lacks.values()).items():
            groups[Holdup(lacks=lack)] = WaitGroup(Holdup(lacks=lack), count, Blocked(Blocker.BUDGET))
        return groups

    @cached_property
    def budget_holds(self) -> BudgetHolds:
        return BudgetHolds(self._state, self._now)

    def holdup_of_task(self, task_id: int, workload: str) -> Holdup:
        if lack := self.budget_holds.lacks.get(task_id):
            return Holdup(lacks=lack)
        return _RESTING if task_id in self._resting else self._holdup_of(workload)

    def group_of_job(self, workload: str) -> WaitGroup | None:
        """Finds the group that gets the place of a job of this workload when it ends."""
        return self._heir_among(self.groups, workload)

    def _group_by_workload(self) -> dict[Holdup, WaitGroup]:
        """Groups all but the resting tasks, and those that the budget holds."""
        groups: dict[Holdup, WaitGroup] = {}
        apart = Counter(task.workload for task in self._resting.values())
        apart.update(self._counted_under(self.budget_holds.workloads[pk]) for pk in self.budget_holds.lacks)
        for workload, waiting in self._waiting.items():
            count = waiting - apart[workload]
            if count <= 0:
                continue
            holdup = self._holdup_of(workload)
            group = groups.setdefault(holdup, WaitGroup(holdup))
            may_add_a_cause = group.blocked is None and workload in self._state.admission.setbacks
            if not group.waiting or may_add_a_cause:
                group.blocked = describe.queue_blocked(self._state, workload, self._now)
            group.waiting += count
        return groups

    def _share_places(self, groups: dict[Holdup, WaitGroup]) -> None:
        """Gives each group the places that its jobs hold, and as its most, all that other jobs do not hold."""
        for workload, count in self._places.by_workload.items():
            if group := self._heir_among(groups, workload):
                group.running += count
        for group in groups.values():
            if cap := self._caps.get(group.holdup.cap):
                group.most = group.running + cap.free
            elif self._definition.max_running:
                group.most = group.running + self._definition.max_running - self._places.total

    def _heir_among(self, groups: dict[Holdup, WaitGroup], workload: str) -> WaitGroup | None:
        return groups.get(self._holdup_of(workload)) or groups.get(_MAIN)

    # What holds a workload up

    def _holdup_of(self, spelling: str) -> Holdup:
        if spelling not in self._holdups:
            self._holdups[spelling] = self._work_out_holdup(self._definition.workload_key(spelling))
        return self._holdups[spelling]

    def _work_out_holdup(self, workload: str) -> Holdup:
        if not self._tells_workloads_apart:
            return _MAIN
        cap = self._tightest_cap(workload)
        return Holdup(cap, workload, is_refused=True) if self._is_refused_alone(workload) else Holdup(cap)

    def _tightest_cap(self, workload: str) -> str:
        """Names the workload's cap that has the fewest free places, unless `max_running` leaves fewer still."""
        caps = [self._caps[pattern] for pattern in self._definition.caps_on(workload)]
        tightest = min(caps, key=lambda cap: cap.free, default=None)
        most = self._definition.max_running
        free_in_all = max(most - self._places.total, 0) if most else math.inf
        return tightest.pattern if tightest and tightest.free <= free_in_all else ""

    def _is_refused_alone(self, workload: str) -> bool:
        """Says whether the provider refuses this workload while it takes tasks of others."""
        everywhere = self._state.admission.everywhere
        setback = self._state.admission.setbacks.get(workload)
        if not (setback and setback.blocked) or (everywhere and everywhere.blocked):
            return False
        if setback.blocked.by is not Blocker.PROVIDER_BUSY:
            return setback.overtaken > 0 or everywhere is None
        # At a full provider, losing the race for a place during a round or two is only bad luck.
        refused_for = (self._now - setback.since).total_seconds()
        is_lasting = forecast.is_stuck(refused_for, self._jobs.longest or 0)
        return setback.overtaken >= SINGLED_OUT_AT and (is_lasting or self._places.by_workload[workload] > 0)

    @cached_property
    def _tells_workloads_apart(self) -> bool:
        """Whether one workload can go while another waits. If not, the waiting tasks are counted as one."""
        has_own_limits = self._definition.workload_max_running or self._state.admission.setbacks
        return bool(has_own_limits) and not self._state.stop(self._now, submits=True)

    # What is read

    @cached_property
    def _caps(self) -> dict[str, Cap]:
        return self._places.caps()

    @cached_property
    def _waiting(self) -> Counter[str]:
        if self._tells_workloads_apart:
            return count_by_workload(self._waiting_tasks, self._definition)
        return Counter({"": self._waiting_tasks.count()})

    @cached_property
    def _resting(self) -> dict[int, _RestingTask]:
        """The tasks that wait for a time of their own, by id. While all submits are stopped, that is no matter."""
        if self._state.stop(self._now, submits=True):
            return {}
        found = {}
        for task in self._waiting_tasks.filter(due_at__gt=self._now):
            if task.pk not in self.budget_holds.lacks:
                task.provider = self._provider
                workload = self._counted_under(task.workload)
                found[task.pk] = _RestingTask(workload, task.due_at or self._now, describe.blocked(task))
        return found

    def _counted_under(self, spelling: str) -> str:
        return self._definition.workload_key(spelling) if self._tells_workloads_apart else ""
