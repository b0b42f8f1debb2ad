"""A provider's queue as a person sees it: how many wait, for what, and about when they will be sent."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from itertools import cycle, islice
from typing import NamedTuple

from django.db.models import Count, Exists, F, Min, OuterRef, QuerySet

from tasks_app.models import Provider, Task, Worker
from tasks_app.providers.account import definition_of
from tasks_app.rules import forecast
from tasks_app.rules.admission import SINGLED_OUT_AT, Blocked, Blocker
from tasks_app.rules.forecast import Forecast
from tasks_app.rules.phase import Phase
from tasks_app.rules.statuses import Status
from tasks_app.tasks import describe
from tasks_app.tasks.positions import Positions, in_order

_ENDINGS_READ, _RUNNING_READ = 200, 1000
_ENDINGS_WITHIN = timedelta(days=2)
_A_MOMENT = timedelta(seconds=2)
_FARTHEST = timedelta(days=366).total_seconds()
_LIMITS = frozenset({Blocker.MAX_RUNNING, Blocker.RATE_LIMIT, Blocker.CONCURRENCY, Blocker.PROVIDER_BUSY})


class Job(NamedTuple):
    workload: str
    sent_at: datetime | None
    accepted_at: datetime | None
    seconds: float  # for which it has held its place


class Cap(NamedTuple):
    pattern: str  # a key of `workload_max_running`
    running: int
    most: int


class GroupKey(NamedTuple):
    """What sets a lane apart from the main one, which has none of these."""

    cap: str = ""  # the key of `workload_max_running` that limits it
    workload: str = ""  # which the provider refuses while it takes others
    is_refused: bool = False
    is_resting: bool = False  # each of its tasks has a time of its own to wait for


@dataclass
class Lane:
    """Waiting tasks that wait for the same thing. Those of other lanes pass them."""

    key: GroupKey
    waiting: int = 0
    blocked: Blocked | None = None
    running: int = 0
    most: int | None = None  # the places that the definition leaves it
    forecast: Forecast | None = field(default=None, repr=False)

    @property
    def is_full(self) -> bool:
        return self.most is not None and self.running >= self.most

    @property
    def moves_by_itself(self) -> bool:
        """Otherwise nobody can know when it will."""
        return not self.key.is_resting and (self.blocked is None or self.blocked.by in _LIMITS)


class Spot(NamedTuple):
    """Where one waiting task stands."""

    place: int  # as the API's `queue_position`
    starts_at: datetime | None
    lane: Lane


class Backlog:
    """Make one for each page, since it keeps what it has read. Workloads are in the form of `workload_key`."""

    def __init__(self, provider: Provider, now: datetime) -> None:
        self.provider, self.now = provider, now
        self.state, self.definition = provider.state, definition_of(provider)
        tasks = Task.objects.filter(provider_id=provider.pk)
        self.waiting_tasks, self.running_tasks = tasks.waiting(), tasks.holding_places(now)
        self._keys: dict[str, GroupKey] = {}

    @property
    def waiting(self) -> int:
        return self._waiting.total()

    @property
    def running(self) -> int:
        return self._running.total()

    @cached_property
    def uncertain(self) -> int:
        """How many of the running may not be running at all."""
        return self.running_tasks.filter(phase=Phase.IN_DOUBT).count()

    @cached_property
    def caps(self) -> dict[str, Cap]:
        held = Counter[str]()
        for workload, count in self._running.items():
            held.update(dict.fromkeys(self.definition.caps_on(workload), count))
        return {it: Cap(it, held[it], most) for it, most in self.definition.workload_max_running.items()}

    @cached_property
    def oldest(self) -> datetime | None:
        """When the task that has waited longest joined the queue."""
        return self.waiting_tasks.aggregate(first=Min("queued_at"))["first"]

    @property
    def lanes(self) -> list[Lane]:
        """The longest first."""
        return sorted(self._lanes.values(), key=lambda lane: -lane.waiting)

    @property
    def through_at(self) -> datetime | None:
        """About when the last task that now waits will be sent, if that is known of most of them."""
        if 2 * self.unforeseen >= self.waiting:
            return None
        return max(filter(None, map(self.through_of, self.lanes)))

    @property
    def unforeseen(self) -> int:
        """How many tasks wait in lanes that have no forecast."""
        return sum(lane.waiting for lane in self.lanes if self.through_of(lane) is None)

    def through_of(self, lane: Lane) -> datetime | None:
        return self._start(lane, lane.waiting)

    @cached_property
    def longest_job(self) -> float | None:
        return max((job.seconds for job in self._ended_jobs), default=None)

    @cached_property
    def order(self) -> list[int]:
        """The ids of the waiting tasks, from the next to the last."""
        return in_order(self.state)

    def spots(self, tasks: Sequence[Task]) -> dict[int, Spot]:
        """By id, for those of these waiting tasks that have not been sent since they were loaded."""
        found = {}
        for task, place, rank in self._ranked(tasks):
            if lane := self._lanes.get(self._key_of_task(task.pk, task.workload)):
                found[task.pk] = Spot(place, self._start(lane, rank), lane)
        return found

    def _start(self, lane: Lane, rank: int) -> datetime | None:
        if rank == 1 and lane.blocked is None and not lane.is_full and self._has_poller:
            return self.now
        seconds = lane.forecast.wait(rank) if lane.forecast else math.inf
        return self.now + timedelta(seconds=seconds) if seconds <= _FARTHEST else None

    def _ranked(self, tasks: Sequence[Task]) -> list[tuple[Task, int, int]]:
        """Each task with its place in the queue and its rank in its lane."""
        if len(tasks) == 1 and len(self._lanes) == 1:  # counting is cheaper than reading the whole queue
            return [(tasks[0], place, place)] if (place := Positions().of(tasks[0])) else []
        wanted = {task.pk: task for task in tasks}
        if len(self._lanes) == 1:
            return [(wanted[pk], place, place) for place, pk in enumerate(self.order, 1) if pk in wanted]
        workloads, ranks, found = dict(self.waiting_tasks.values_list("id", "workload")), Counter[GroupKey](), []
        for place, pk in enumerate(self.order, 1):
            key = self._key_of_task(pk, workloads.get(pk, ""))
            ranks[key] += 1
            if pk in wanted:
                found.append((wanted[pk], place, ranks[key]))
        return found

    # Lanes

    @cached_property
    def _lanes(self) -> dict[GroupKey, Lane]:
        lanes: dict[GroupKey, Lane] = {}
        resting = Counter(task.workload for task in self._resting.values())
        for workload, count in self._waiting.items():
            if count := count - resting[workload if self._tells_workloads_apart else ""]:
                lane = lanes.setdefault(key := self._key_of(workload), Lane(key))
                if not lane.waiting or (lane.blocked is None and workload in self.state.admission.lines):
                    lane.blocked = describe.queue_blocked(self.state, workload, self.now)
                lane.waiting += count
        self._share_places(lanes)
        for lane in lanes.values():
            lane.forecast = self._forecast(lane, lanes)
        if soonest := min(self._resting.values(), key=lambda task: task.until, default=None):
            key = GroupKey(is_resting=True)
            lanes[key] = Lane(key, len(self._resting), soonest.blocked)
        return lanes

    def _key_of(self, workload: str) -> GroupKey:
        if workload not in self._keys:
            self._keys[workload] = self._work_out_key(self.definition.workload_key(workload))
        return self._keys[workload]

    def _work_out_key(self, workload: str) -> GroupKey:
        if not self._tells_workloads_apart:
            return GroupKey()
        caps = [self.caps[pattern] for pattern in self.definition.caps_on(workload)]
        cap = min(caps, key=lambda cap: cap.most - cap.running, default=None)
        room = max(self.definition.max_running - self.running, 0) if self.definition.max_running else math.inf
        pattern = cap.pattern if cap and cap.most - cap.running <= room else ""
        return GroupKey(pattern, workload, is_refused=True) if self._is_refused_alone(workload) else GroupKey(pattern)

    def _key_of_task(self, pk: int, workload: str) -> GroupKey:
        return GroupKey(is_resting=True) if pk in self._resting else self._key_of(workload)

    def _is_refused_alone(self, workload: str) -> bool:
        """The provider has taken tasks of other workloads meanwhile."""
        everywhere, line = self.state.admission.everywhere, self.state.admission.lines.get(workload)
        if not (line and line.blocked) or (everywhere and everywhere.blocked):
            return False
        if line.blocked.by is Blocker.PROVIDER_BUSY:
            # At a full provider, losing the race for a place during a round or two is only bad luck.
            is_lasting = forecast.is_stuck((self.now - line.since).total_seconds(), self.longest_job or 0)
            return line.overtaken >= SINGLED_OUT_AT and (is_lasting or self._running[workload] > 0)
        return line.overtaken > 0 or everywhere is None

    @cached_property
    def _tells_workloads_apart(self) -> bool:
        has_own_limits = self.definition.workload_max_running or self.state.admission.lines
        return bool(has_own_limits) and not self.state.stop(self.now, submits=True)

    def _share_places(self, lanes: dict[GroupKey, Lane]) -> None:
        """The main lane has the places that the others do not hold."""
        for workload, count in self._running.items():
            if lane := self._lane_of_job(workload, lanes):
                lane.running += count
        for lane in lanes.values():
            if cap := self.caps.get(lane.key.cap):
                lane.most = cap.most - (cap.running - lane.running)
            elif self.definition.max_running:
                lane.most = self.definition.max_running - (self.running - lane.running)

    def _lane_of_job(self, workload: str, lanes: dict[GroupKey, Lane]) -> Lane | None:
        return lanes.get(self._key_of(workload)) or lanes.get(GroupKey())

    # Forecasts

    def _forecast(self, lane: Lane, lanes: dict[GroupKey, Lane]) -> Forecast | None:
        blocker = lane.blocked.by if lane.blocked else None
        if not lane.moves_by_itself or not self._has_poller:
            return None
        running, ended = (
            [job for job in jobs if self._lane_of_job(job.workload, lanes) is lane]
            for jobs in (self._running_jobs, self._ended_jobs)
        )
        lengths = [job.seconds for job in ended]
        # A provider that refuses more while some of our jobs run is taken to have that many places.
        most = lane.running if blocker is Blocker.PROVIDER_BUSY else lane.most
        ages = list(islice(cycle(job.seconds for job in running), lane.running))
        places = forecast.places(most, ages, lengths) if most and not self.state.reads_paused else None
        pace = None if lane.is_full else forecast.pace(self._accepted_ago([*running, *ended]), lengths)
        asked_until = lane.blocked.until if lane.blocked and lane.blocked.asked else None
        needs_a_place = lane.is_full or (most is not None and lane.running + lane.waiting > most)
        if places is None and needs_a_place and (lane.running or not asked_until):
            return None
        if blocker is Blocker.RATE_LIMIT and not lengths:  # reads will take their share of the calls
            return None
        limits = [limit for limit in (places, pace) if limit]
        not_before = max((asked_until - self.now).total_seconds(), 0) if asked_until else 0
        return Forecast(limits, not_before) if limits else None

    def _accepted_ago(self, jobs: list[Job]) -> list[float]:
        """Only since tasks have been waiting, and only as far back as every job has been read."""
        since = [self.oldest or self.now, self.state.resumed_at]
        if len(self._ended_jobs) == _ENDINGS_READ and (last := self._ended_jobs[-1]).sent_at:
            since.append(last.sent_at + timedelta(seconds=last.seconds))
        if len(self._running_jobs) == _RUNNING_READ:
            since.append(self._running_jobs[-1].sent_at)
        start = max(filter(None, since))
        accepted = (job.accepted_at for job in jobs if job.sent_at)  # a watched id took no turn
        return [(self.now - at).total_seconds() for at in accepted if at and at >= start]

    # What is read

    @cached_property
    def _has_poller(self) -> bool:
        return Worker.objects.alive().exists()

    @cached_property
    def _waiting(self) -> Counter[str]:
        if self._tells_workloads_apart:
            return self._by_workload(self.waiting_tasks)
        return +Counter({"": self.waiting_tasks.count()})

    @cached_property
    def _running(self) -> Counter[str]:
        return self._by_workload(self.running_tasks)

    def _by_workload(self, tasks: QuerySet[Task]) -> Counter[str]:
        counts = Counter[str]()
        for workload, count in tasks.values_list("workload").annotate(n=Count("*")):
            counts[self.definition.workload_key(workload)] += count
        return counts

    @cached_property
    def _resting(self) -> dict[int, "_Resting"]:
        if self.state.stop(self.now, submits=True):
            return {}
        found = {}
        for task in self.waiting_tasks.filter(due_at__gt=self.now):
            task.provider = self.provider
            workload = self.definition.workload_key(task.workload) if self._tells_workloads_apart else ""
            found[task.pk] = _Resting(workload, task.due_at or self.now, describe.blocked(task))
        return found

    @cached_property
    def _running_jobs(self) -> list[Job]:
        """The newest first."""
        rows = self.running_tasks.order_by("-place_until").values_list("workload", "first_sent_at", "accepted_at")
        return [
            Job(workload, sent_at, accepted_at, (self.now - (sent_at or accepted_at or self.now)).total_seconds())
            for workload, sent_at, accepted_at in rows[:_RUNNING_READ]
        ]

    @cached_property
    def _ended_jobs(self) -> list[Job]:
        """The latest first. A job gives up its place at its deadline, if it has not ended by then."""
        recent = Task.objects.filter(ended_at__gt=self.now - _ENDINGS_WITHIN).order_by("-ended_at")
        # Said so that SQLite uses the index on endings, and not those on all of a provider's or a status's tasks.
        ours = recent.alias(at=F("provider_id") + 0).filter(at=self.provider.pk)
        ran = ours.exclude(status__in=[Status.CANCELLED, Status.EXPIRED, Status.ABANDONED])
        rows = ran.filter(accepted_at__isnull=False).values_list(
            "workload", "first_sent_at", "accepted_at", "ended_at", "deadline_at"
        )
        return [
            Job(workload, sent_at, accepted_at, (min(ended_at, deadline_at or ended_at) - sent_at).total_seconds())
            for workload, sent_at, accepted_at, ended_at, deadline_at in rows[:_ENDINGS_READ]
            if sent_at and ended_at
        ]


class _Resting(NamedTuple):
    workload: str
    until: datetime
    blocked: Blocked | None


def backlogs(now: datetime) -> list[Backlog]:
    """Of each provider at which a task has waited for more than the moment that every task does."""
    waiting = Task.objects.filter(provider_id=OuterRef("pk")).waiting()
    providers = Provider.objects.filter(Exists(waiting)).select_related("state").order_by("name")
    found = (Backlog(provider, now) for provider in providers)
    return [it for it in found if it.oldest and (now - it.oldest > _A_MOMENT or it.state.stop(now, submits=True))]


def spots_of(tasks: Iterable[Task], now: datetime) -> dict[int, Spot]:
    """By id, for those of these tasks that are waiting, at whatever provider."""
    by_provider = defaultdict(list)
    for task in filter(describe.is_waiting, tasks):
        by_provider[task.provider_id].append(task)
    return {
        pk: spot
        for waiting in by_provider.values()
        for pk, spot in Backlog(waiting[0].provider, now).spots(waiting).items()
    }
