"""Picks the waiting tasks that a provider is sent next, and plans when to pick again."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Q

from tasks_app.models import ProviderState, Task
from tasks_app.models.tasks import TaskQuerySet
from tasks_app.polling.queue_facts import QueueFacts
from tasks_app.polling.queue_timeouts import QueueTimeouts
from tasks_app.rules import health, queue, ratelimit
from tasks_app.rules.admission import Blocker, OutOfTurn
from tasks_app.rules.queue import Entry
from tasks_app.tasks.transaction import TaskTransaction

_LONGEST_WAIT = timedelta(seconds=30)  # between picks, though every change that could let a task go prompts one
_WAIT_FOR_A_FREE_CALL = timedelta(seconds=1)  # or less, when a call returns
_WAIT_FOR_FILES = timedelta(seconds=1)


class Pick(NamedTuple):
    task_id: int
    out_of_turn: bool = False


class TaskPicker:
    """Picks the tasks to send, within one transaction.

    This is where a priority takes effect: `_first_of_each_caller` orders each caller's tasks by it, and `rules.queue`
    then chooses among the callers. Workloads are in the form of `Definition.workload_key`.
    """

    def __init__(self, tx: TaskTransaction, state: ProviderState) -> None:
        self.state, self.admission, self.now = state, state.admission, tx.now
        self.facts = QueueFacts(tx, state)
        self.timeouts = QueueTimeouts(tx, self.facts)
        self._wake_times = [self.now + _LONGEST_WAIT]

    def pick(self, calls: float, short_of: Blocker | None) -> list[Pick]:
        """Picks at most `calls` tasks, and plans the next pick. `short_of` is the limit to blame if `calls` is 0."""
        planned_at = self.state.queue_due_at or self.now
        if self.state.submits_paused or not self.facts.waiting.exists():
            self._sleep()
            return []
        self.facts.note_budgets()
        out_of_places = self.facts.out_of_places()
        self.admission.full_workloads = self.facts.places.full_caps()
        self.admission.limited_by = out_of_places or (None if calls else short_of)
        if budget := self.facts.definition.cost.parsed_budget:
            self._wake_times.append(budget.renews_at(self.now))
        self._wake_times += self.timeouts.count(planned_at)
        if out_of_places is Blocker.UNSAVED_FILES:
            self._wake_times.append(self.now + _WAIT_FOR_FILES)
        picks = []
        if self._may_send() and not out_of_places:
            if calls:
                picks = self._choose(int(min(calls, self._room())))
                self.admission.limited_by = self.facts.out_of_places()  # the picks may have taken the last place
            else:
                self._wake_times.append(self._next_free_call(short_of))
        self.state.queue_due_at = self.now if picks else self._next_pick_at()
        return picks

    def _sleep(self) -> None:
        """Plans no further pick. A new task, or the end of the pause, wakes the queue."""
        self.state.queue_due_at = None
        self.admission.limited_by, self.admission.full_workloads, self.admission.budget_left = None, [], None
        self.admission.payers_left = {}
        self.timeouts.stop_counting()

    # How many may go

    def _may_send(self) -> bool:
        """Says whether the provider's state lets a submit go, and if not, notes when it will."""
        stop = self.state.stop(self.now, submits=True)
        if stop is ratelimit.Hold.RETRY_AFTER and self.state.blocked_until:
            self._wake_times.append(self.state.blocked_until)
        elif since := self.state.backing_off_since:
            may_be_the_ids = health.may_be_the_tasks_being_read(self.state.track_record)
            trial_at = ratelimit.trial_submit_at(since, self.admission.last_sent_at, may_be_the_ids=may_be_the_ids)
            if self.now >= trial_at:
                return True
            self._wake_times.append(trial_at)
        return stop is None

    def _room(self) -> int:
        room = self.admission.room(len(self.facts.in_flight), self.now)
        return min(room, 1) if self.state.backing_off_since else room

    # Which go

    def _choose(self, room: int) -> list[Pick]:
        if not room:
            return []
        ready = self._ready()
        front = self.facts.entries(ready.moved_to_front()[:room])
        by_caller = self._first_of_each_caller(ready, room)
        picks: list[Pick] = []
        while len(picks) < room and not self.facts.out_of_places():
            entry = self._next_in_turn(front, by_caller)
            if entry is None:
                break
            picks.append(self._out_of_turn(ready, set(by_caller), entry) or Pick(entry.id))
            self.facts.note_picked(entry)
        return picks

    def _ready(self) -> TaskQuerySet:
        """Finds the waiting tasks that nothing but their turn keeps back."""
        is_resting, has_expired = Q(due_at__gt=self.now), Q(expires_at__lte=self.now)
        ready = self.facts.affordable.exclude(is_resting).exclude(has_expired)
        if not (self.admission.setbacks or self.admission.full_workloads):
            return ready
        is_open = self._test_for_open_workloads()
        workloads = [workload for workload in self.facts.spellings.workloads if is_open(workload)]
        if self.admission.tries_another_workload:
            workloads = self._least_tried(workloads)
        return self.facts.spellings.narrow(ready, workloads)

    def _test_for_open_workloads(self) -> Callable[[str], bool]:
        """Makes a test of whether a workload may send, given the picks so far. A full cap or a setback closes it."""
        full_caps, setbacks = set(self.facts.places.full_caps()), self.admission.setbacks
        of_those_in_flight = (setbacks.get(entry.workload) for entry in self.facts.in_flight)
        is_trying = any(setback and setback.blocked for setback in of_those_in_flight)

        def is_open(workload: str) -> bool:
            if full_caps and full_caps.intersection(self.facts.definition.caps_on(workload)):
                return False
            return workload not in setbacks or setbacks[workload].admits(self.now, trying=is_trying)

        return is_open

    def _least_tried(self, workloads: list[str]) -> list[str]:
        """Keeps the workloads that have had no setback, or else the one that was tried longest ago."""
        if untried := [workload for workload in workloads if workload not in self.admission.setbacks]:
            return untried
        return [workload for workload in self.admission.setbacks if workload in workloads][:1]

    def _first_of_each_caller(self, ready: TaskQuerySet, count: int) -> dict[str, list[Entry]]:
        """Reads each caller's first few tasks. Each query steps to the next caller, so a long queue is not scanned."""
        by_caller = {}
        remaining = ordered = ready.by_priority(per_caller=True)
        while found := self.facts.entries(remaining[:count]):
            caller = found[0].caller
            by_caller[caller] = [entry for entry in found if entry.caller == caller]
            remaining = ordered.filter(caller__gt=caller)
        return by_caller

    def _next_in_turn(self, front: list[Entry], by_caller: dict[str, list[Entry]]) -> Entry | None:
        """Chooses a task that was moved to the front, or else the first task of the caller whose turn it is."""
        is_open = self._test_for_open_workloads()
        taken = {entry.id for entry in self.facts.in_flight}

        def first(entries: list[Entry]) -> Entry | None:
            return next((entry for entry in entries if entry.id not in taken and is_open(entry.workload)), None)

        if moved := first(front):
            return moved
        served = self.admission.served
        for entry in self.facts.in_flight:  # a turn is stored only once it is clear that the task was not refused
            served = queue.after_turn(served, entry)
        heads = [head for entries in by_caller.values() if (head := first(entries))]
        return queue.next_in_turn(heads, served) if heads else None

    def _out_of_turn(self, ready: TaskQuerySet, callers: set[str], first: Entry) -> Pick | None:
        """Finds a task of the same workload to try in place of the first, if such a try is due."""
        setback = self.admission.setbacks.get(first.workload)
        if not (setback and setback.out_of_turn):
            return None
        of_the_workload = self.facts.spellings.narrow(ready, [first.workload])
        others = of_the_workload.exclude(pk=first.id).by_priority().values_list("id", flat=True)
        candidates = [others.filter(caller=caller).first() for caller in sorted(callers - {first.caller})]
        if setback.out_of_turn is OutOfTurn.NEWCOMER:
            candidates.append(others.filter(caller=first.caller).last())
        found = _first_untried([pk for pk in candidates if pk])
        if found is None and setback.out_of_turn is OutOfTurn.BEHIND:
            behind = list(others[: setback.steps_back])
            found = behind[(setback.steps_back - 1) % len(behind)] if behind else None  # a short queue wraps round
        return Pick(found, out_of_turn=True) if found else None

    # When to pick again

    def _next_free_call(self, short_of: Blocker | None) -> datetime:
        if short_of is Blocker.RATE_LIMIT:
            return max(self.state.next_slot_at or self.now, self.now)
        return self.now + _WAIT_FOR_A_FREE_CALL

    def _next_pick_at(self) -> datetime:
        """Finds the first moment at which time alone could let a task go."""
        resting = self.facts.waiting.filter(due_at__gt=self.now).order_by("due_at")
        moments = [*self.admission.next_tries(), *resting.values_list("due_at", flat=True)[:1]]
        if self.admission.limited_by or self.admission.full_workloads:
            holders = self.facts.places.tasks.order_by("place_until")
            moments += holders.values_list("place_until", flat=True)[:1]
        still_to_come = [moment for moment in moments if moment and moment > self.now]
        return min(self._wake_times + still_to_come)


def _first_untried(task_ids: list[int]) -> int | None:
    untried = set(Task.objects.filter(pk__in=task_ids, sends=0).values_list("pk", flat=True))
    return next((pk for pk in task_ids if pk in untried), None)
