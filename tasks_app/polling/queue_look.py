"""One look at a provider's queue: which waiting tasks may be sent now, and when to look again."""

import math
from collections import Counter
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from django.db.models import Count, Q, QuerySet

from tasks_app.models import ProfileVersion, ProviderState, Task
from tasks_app.rules import health, queue
from tasks_app.rules import ratelimit as rules
from tasks_app.rules.admission import Blocker, OutOfTurn, WorkloadSetback
from tasks_app.rules.phase import Phase
from tasks_app.rules.queue import Entry
from tasks_app.rules.statuses import UNFINISHED, Flag
from tasks_app.tasks import waiting
from tasks_app.tasks.transaction import TaskTransaction

_LOOK_AGAIN = timedelta(seconds=30)  # at the latest, though every change that could let a task go prompts a look
_ON_TIME = _WHILE_NO_CALL_IS_FREE = timedelta(seconds=1)
_LOOKS_IN_A_TIMEOUT = 10
_ENTRY = ("id", "caller", "workload")


class Pick(NamedTuple):
    task_id: int
    out_of_turn: bool = False


class QueueLook:
    """Chooses the tasks to send, within one transaction.

    This is where a priority takes effect: `_heads` orders each caller's tasks by it, and `rules.queue` then chooses
    among the callers. Workloads are in the form of `Definition.workload_key`.
    """

    def __init__(self, tx: TaskTransaction, state: ProviderState) -> None:
        tx.write_tasks()
        self.tx, self.state, self.now = tx, state, tx.now
        self.admission, self.definition = state.admission, tx.account(state.pk).definition
        self.tasks = Task.objects.filter(provider_id=state.pk)
        self.waiting = self.tasks.waiting()
        self._next_looks = [self.now + _LOOK_AGAIN]

    def pick(self, calls: float, short_of: Blocker | None) -> list[Pick]:
        """Picks at most `calls` tasks, and plans the next look. `short_of` is the limit to blame if that is none."""
        planned_at, self.state.queue_due_at = self.state.queue_due_at or self.now, None
        self.admission.limited_by, self.admission.full_workloads = None, []
        if self.state.submits_paused or not self.waiting.exists():
            self._rest()
            return []
        self.admission.full_workloads = self._full_caps()
        self.admission.limited_by = self._out_of_places() or (None if calls else short_of)
        self._count_towards_timeouts(planned_at)
        picks = []
        if self._may_send() and not self._out_of_places():
            if calls:
                picks = self._choose(int(min(calls, self._room())))
            elif short_of is Blocker.RATE_LIMIT:
                self._next_looks.append(max(self.state.next_slot_at or self.now, self.now))
            else:  # or sooner, when a call returns
                self._next_looks.append(self.now + _WHILE_NO_CALL_IS_FREE)
        self.state.queue_due_at = self.now if picks else self._next_look()
        return picks

    def _rest(self) -> None:
        """Until a new task, or the end of the pause, wakes the queue."""
        for line in self.admission.lines.values():
            line.idle_counted_at = None

    def _may_send(self) -> bool:
        stop, since = self.state.stop(self.now, submits=True), self.state.backing_off_since
        if stop is rules.Hold.RETRY_AFTER and self.state.blocked_until:
            self._next_looks.append(self.state.blocked_until)
        elif since:
            may_be_the_ids = health.may_be_the_tasks_being_read(self.state.track_record)
            trial_at = rules.trial_submit_at(since, self.admission.last_sent_at, may_be_the_ids=may_be_the_ids)
            if self.now >= trial_at:
                return True
            self._next_looks.append(trial_at)
        return stop is None

    def _room(self) -> int:
        room = self.admission.room(len(self._in_flight), self.now)
        return min(room, 1) if self.state.backing_off_since else room

    # Places

    @cached_property
    def _in_flight(self) -> list[Entry]:
        sending = self.tasks.filter(lease_until__gt=self.now, phase=Phase.SENDING)
        return self._entries(sending.order_by("lease_until"))

    @cached_property
    def _running(self) -> Counter[str]:
        """The places that each workload holds."""
        running = Counter[str]()
        for workload, count in self.tasks.holding_places(self.now).values_list("workload").annotate(n=Count("*")):
            running[self.definition.workload_key(workload)] += count
        return running

    def _out_of_places(self) -> Blocker | None:
        if self.definition.max_running and self._running.total() >= self.definition.max_running:
            return Blocker.MAX_RUNNING
        if self._most_readable < math.inf and self._running.total() >= self._most_readable:
            return Blocker.RATE_LIMIT
        return None

    @cached_property
    def _most_readable(self) -> float:
        if not (limit := self.definition.requests_per_minute):
            return math.inf
        versions = ProfileVersion.objects.filter(pk__in=self.waiting.values("profile_version_id")[:1])
        return min((rules.most_readable(limit, version.values.max_delay) for version in versions), default=math.inf)

    def _full_caps(self) -> list[str]:
        if not (caps := self.definition.workload_max_running):
            return []
        held = Counter[str]()
        for workload, count in self._running.items():
            held.update(dict.fromkeys(self.definition.caps_on(workload), count))
        return [cap for cap, most in caps.items() if held[cap] >= most]

    # Choosing

    def _choose(self, room: int) -> list[Pick]:
        if not room:
            return []
        ready = self._ready()
        front, lines = self._entries(self._front(ready)[:room]), self._heads(ready, room)
        picks: list[Pick] = []
        while len(picks) < room and not self._out_of_places() and (entry := self._next(front, lines)):
            pick = self._out_of_turn(ready, lines, entry) or Pick(entry.id)
            picks.append(pick)
            self._in_flight.append(entry)
            if "_running" in self.__dict__:
                self._running[entry.workload] += 1
        return picks

    def _ready(self) -> QuerySet[Task]:
        """The waiting tasks that nothing but their turn keeps back."""
        is_resting, has_expired = Q(due_at__gt=self.now), Q(expires_at__lte=self.now)
        ready = self.waiting.exclude(is_resting).exclude(has_expired)
        if not (self.admission.lines or self.admission.full_workloads):
            return ready
        is_open = self._is_open_test()
        workloads = [workload for workload in self._spellings if is_open(workload)]
        if self.admission.tries_another_workload:
            workloads = self._least_tried(workloads)
        return self._within(ready, workloads)

    def _is_open_test(self) -> Callable[[str], bool]:
        full, lines = set(self._full_caps()), self.admission.lines
        is_trying = any(entry.workload in lines and lines[entry.workload].blocked for entry in self._in_flight)

        def is_open(workload: str) -> bool:
            if full and full.intersection(self.definition.caps_on(workload)):
                return False
            return workload not in lines or lines[workload].admits(self.now, trying=is_trying)

        return is_open

    def _least_tried(self, workloads: list[str]) -> list[str]:
        untried = [workload for workload in workloads if workload not in self.admission.lines]
        return untried or [workload for workload in self.admission.lines if workload in workloads][:1]

    def _front(self, tasks: QuerySet[Task]) -> QuerySet[Task]:
        return tasks.filter(prioritized_at__isnull=False).order_by("-prioritized_at", "id")

    def _heads(self, ready: QuerySet[Task], count: int) -> list[list[Entry]]:
        """The first few tasks of each caller. Each query steps to the next caller, so a long queue is not scanned."""
        ordered, lines = ready.order_by("caller", "-priority", "id"), []
        remaining = ordered
        while found := self._entries(remaining[:count]):
            lines.append([entry for entry in found if entry.caller == found[0].caller])
            remaining = ordered.filter(caller__gt=found[0].caller)
        return lines

    def _next(self, front: list[Entry], lines: list[list[Entry]]) -> Entry | None:
        is_open, taken = self._is_open_test(), {entry.id for entry in self._in_flight}

        def first(entries: list[Entry]) -> Entry | None:
            return next((entry for entry in entries if entry.id not in taken and is_open(entry.workload)), None)

        if moved := first(front):
            return moved
        served = self.admission.served
        for entry in self._in_flight:  # a turn is stored only once it is clear that the task was not refused
            served = queue.after_turn(served, entry)
        heads = [head for line in lines if (head := first(line))]
        return queue.next_in_turn(heads, served) if heads else None

    def _out_of_turn(self, ready: QuerySet[Task], lines: list[list[Entry]], first: Entry) -> Pick | None:
        """A task of the same workload to try in place of the first, if such a try is due."""
        line = self.admission.lines.get(first.workload)
        if not (line and line.out_of_turn):
            return None
        others = self._within(ready, [first.workload]).exclude(pk=first.id).values_list("id", flat=True)
        of_its_caller = others.filter(caller=first.caller).order_by("-priority", "id")
        callers = {entries[0].caller for entries in lines} - {first.caller}
        candidates = [others.filter(caller=caller).order_by("-priority", "id").first() for caller in sorted(callers)]
        if line.out_of_turn is OutOfTurn.NEWCOMER:
            candidates.append(of_its_caller.last())
        untried = set(Task.objects.filter(pk__in=list(filter(None, candidates)), sends=0).values_list("pk", flat=True))
        found = next((pk for pk in candidates if pk in untried), None)
        if found is None and line.out_of_turn is OutOfTurn.BEHIND:
            behind = list(others.order_by("-priority", "id")[: line.places_back])
            found = behind[(line.places_back - 1) % len(behind)] if behind else None
        return Pick(found, out_of_turn=True) if found else None

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        """Each workload that has waiting tasks, with the ways in which they spell it."""
        found: dict[str, list[str]] = {}
        for spelling in self.waiting.order_by().values_list("workload", flat=True).distinct():
            found.setdefault(self.definition.workload_key(spelling), []).append(spelling)
        return found

    def _within(self, tasks: QuerySet[Task], workloads: list[str]) -> QuerySet[Task]:
        """Names the shorter list, since at some providers every task has a workload of its own."""
        others = self._spellings.keys() - set(workloads)
        if len(workloads) <= len(others):
            return tasks.filter(workload__in=[it for workload in workloads for it in self._spellings[workload]])
        return tasks.exclude(workload__in=[it for workload in others for it in self._spellings[workload]])

    def _entries(self, tasks: QuerySet[Task]) -> list[Entry]:
        rows = tasks.values_list(*_ENTRY)
        return [waiting.entry_of(self.state, *row) for row in rows]

    # Time

    def _count_towards_timeouts(self, planned_at: datetime) -> None:
        """If this look is late, Longwatch was not running, and that time does not count."""
        until = self.now if self.now - planned_at <= _ON_TIME else planned_at
        for workload, line in list(self.admission.lines.items()):
            if workload not in self._spellings:
                self._forget_if_over(workload, line)
            elif line.problem and workload not in self._with_jobs and not self._is_held_by_us(workload):
                line.count_idle_time(min(until, self._refused_until(workload)), self.now)
                self._time_out(workload, line)
            elif workload in self._with_jobs or not self._in_flight:  # a try in flight holds a place, but is no job
                line.idle_counted_at = None

    @cached_property
    def _with_jobs(self) -> set[str]:
        """The workloads of which the provider runs a job of ours, past its deadline or not."""
        jobs = self.tasks.filter(phase__in=[Phase.WATCHING, Phase.FOLLOWING_UP], due_at__isnull=False)
        rows = jobs.values_list("workload", "status", "flags").distinct()
        return {
            self.definition.workload_key(workload)
            for workload, status, flags in rows
            if status in UNFINISHED and not flags & Flag.NOT_FOUND
        }

    def _refused_until(self, workload: str) -> datetime:
        """Once its next try is due and has not left, the wait is of our making."""
        blocked = self.admission.blocked(workload)
        if self._in_flight or not (blocked and blocked.until) or self.now - blocked.until <= _ON_TIME:
            return self.now
        return blocked.until

    def _forget_if_over(self, workload: str, line: WorkloadSetback) -> None:
        """Nothing of this workload waits, so what is known of it only grows stale."""
        is_being_tried = any(entry.workload == workload for entry in self._in_flight)
        if not is_being_tried:
            line.idle_counted_at = None
            if line.admits(self.now, trying=False):
                del self.admission.lines[workload]

    def _is_held_by_us(self, workload: str) -> bool:
        is_capped = any(cap in self.admission.full_workloads for cap in self.definition.caps_on(workload))
        return is_capped or self._out_of_places() is not None

    def _time_out(self, workload: str, line: WorkloadSetback) -> None:
        tasks = self._within(self.waiting, [workload])
        versions = ProfileVersion.objects.filter(pk__in=tasks.values("profile_version_id"))
        timeouts = [(version.pk, version.values.queue_timeout) for version in versions]
        waiting.time_out(self.tx, tasks, line, timeouts)
        for _, seconds in timeouts:
            self._next_looks.append(self.now + timedelta(seconds=max(seconds / _LOOKS_IN_A_TIMEOUT, 0.5)))

    def _next_look(self) -> datetime:
        resting = self.waiting.filter(due_at__gt=self.now).order_by("due_at").values_list("due_at", flat=True)
        moments = [*self.admission.next_tries(), *resting[:1]]
        if self.admission.limited_by or self.admission.full_workloads:
            places = self.tasks.holding_places(self.now).order_by("place_until")
            moments += places.values_list("place_until", flat=True)[:1]
        return min(self._next_looks + [moment for moment in moments if moment and moment > self.now])
