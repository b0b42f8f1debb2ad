"""One tick of the poller, in one transaction: record the calls that have returned, then lease the next ones."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet

from tasks_app.common.limits import MAX_INPUT_BYTES, MIB
from tasks_app.db.queries import among, compiled_once
from tasks_app.models import ProviderState, Task, clock
from tasks_app.polling import lists
from tasks_app.polling.picker import TaskPicker
from tasks_app.providers.account import definition_of
from tasks_app.rules import ratelimit as rules
from tasks_app.rules.admission import MOST_IN_FLIGHT, Blocker
from tasks_app.rules.listing import PATIENCE
from tasks_app.rules.phase import READ_FIRST, UNACCEPTED, Phase
from tasks_app.rules.statuses import CallKind, Status
from tasks_app.tasks import (
    budgets,
    call_slots,
    evidence,
    listed,
    provider_health,
    read,
    restores,
    retry,
    submit,
    uploading,
    waiting,
)
from tasks_app.tasks.calls import CallResult, PlannedCall
from tasks_app.tasks.transaction import TaskTransaction, open_transaction

MOST_CALLS = 2500  # in flight, in one poller
_RESERVED_CALLS = 200  # for providers that have few calls in flight, so that slow ones cannot take them all
_FEW = 10
_OWN_INPUT_BYTES = 4 * MIB  # that each provider may have in flight, however much the others have
_LARGEST_BATCH = 1000  # larger ones keep calls waiting for their tick, which uses up `max_concurrency`
_PATIENCE_WITH_LIMITS = timedelta(seconds=2)  # the last read before a deadline's flag waits this long for its turn
_SHARE_OF_FOLLOW_UPS = 1 / 3  # of the calls, when there are too few for all
_SHARE_OF_CONTROLS = 0.25  # of the checks in an outage
_READING = (*READ_FIRST, Phase.FOLLOWING_UP)


@dataclass
class Capacity:
    """What one poller can still take on."""

    holder: str
    calls: int = MOST_CALLS
    may_send: bool = True
    input_bytes: int = 2 * MAX_INPUT_BYTES  # for all providers together
    bytes_in_flight: Mapping[int, int] = field(default_factory=dict)  # of the inputs, by provider


@dataclass
class Claim:
    calls: list[PlannedCall] = field(default_factory=list)
    lag: float = 0  # of the latest call that nothing held back


class Step(NamedTuple):
    """What a tick does to one task."""

    task_id: int
    take: Callable[[TaskTransaction, Task], object]


def providers_with_work() -> set[int]:
    """Finds the providers that need a tick. It takes no lock, so an idle poller never stands in a writer's way."""
    now = clock.now()
    found = {pk: _Due(*due) for pk, backing_off, *due in _what_is_due(now) if backing_off or any(due)}
    rows = ProviderState.objects.select_related("provider").filter(pk__in=found) if found else ()
    return {state.pk for state in rows if _has_work(state, now, found[state.pk])}


class _Due(NamedTuple):
    state: bool  # its queue is due, or it has times that were stored before the clock stepped back
    resends: bool
    reads: bool
    alarms: bool
    lists: bool  # a look for a lost submit is due, or a walk is under way


@compiled_once
def _what_is_due(now: datetime) -> QuerySet[Any, Any]:
    tasks = Task.objects.filter(provider_id=OuterRef("pk"))
    state = ProviderState.objects.filter(Q(queue_due_at__lte=now) | Q(written_at__gt=now), pk=OuterRef("pk"))
    listing = ProviderState.objects.filter(
        Q(look_due_at__lte=now) | Q(listing_state__has_key="walk"), pk=OuterRef("pk")
    )
    due = (state, _due(tasks, [Phase.IN_DOUBT], now), _due(tasks, _READING, now), _alarms(tasks, now), listing)
    return ProviderState.objects.values_list("pk", "backing_off_since", *map(Exists, due))


def _has_work(state: ProviderState, now: datetime, due: _Due) -> bool:
    if due.state or due.alarms:
        return True
    may_resend = due.resends and not state.stop(now, submits=True)
    if not _rate_allows(state, now):
        return False
    may_read = (due.reads or due.lists) and not state.stop(now, submits=False) and _has_reading_to_do(state, now, due)
    return may_resend or may_read or _outage_check_is_due(state, now)


def _has_reading_to_do(state: ProviderState, now: datetime, due: _Due) -> bool:
    """Leaves out the due tasks that only wait for a list which cannot go yet."""
    if due.reads and not lists.stands_in_for_reads(state, now):
        return True
    if (due.reads or lists.is_wanted(state, now)) and lists.may_call(state, now, singles_wait=False):
        return True
    waits_for_a_list = Q(listed.leaves_it_to_a_list(now), phase=Phase.WATCHING, due_at__gt=now - PATIENCE)
    return _due(Task.objects.filter(provider_id=state.pk), _READING, now).exclude(waits_for_a_list).exists()


def tick(
    results: list[CallResult], provider_ids: set[int], capacity: Capacity | None, steps: list[Step] | None = None
) -> Claim:
    """Records the results, and claims these providers' next calls if there is a `capacity` to make them.

    Each step is added to `steps` before it is taken, so that the caller can find one that fails.
    """
    claim = Claim()
    if not results and not provider_ids:
        return claim
    with open_transaction(provider_ids | {result.call.account.provider_id for result in results}) as tx:
        _record(tx, results)
        if capacity:
            with_work = [state for state in tx.states.values() if state.pk in provider_ids]
            tx.random.shuffle(with_work)
            for state in with_work:
                _ProviderTick(tx, state, capacity, claim, [] if steps is None else steps).run()
    return claim


def _record(tx: TaskTransaction, results: list[CallResult]) -> None:
    of_lists = [result for result in results if result.call.holds_the_lists_lease]
    results = [result for result in results if not result.call.holds_the_lists_lease]
    tasks = _load(tx, [result.call.subject.task_id for result in results])
    # Submits first: one may show that an id that was just read is now another task's.
    for result in sorted(results, key=lambda result: not result.call.costs_money):
        task = tasks.get(result.call.subject.task_id)
        if task is None:  # it has been deleted meanwhile
            continue
        observation = evidence.count_call(tx, task, result)
        if result.call.costs_money:
            submit.record_send(tx, task, observation)
        elif result.call.kind is CallKind.UPLOAD:
            uploading.record(tx, task, observation)
        else:
            read.record_read(tx, task, observation)
    for result in of_lists:
        lists.record(tx, result)


def _load(tx: TaskTransaction, task_ids: Sequence[int]) -> dict[int, Task]:
    return {task.id: task for task in tx.load(Task.objects.filter(pk__in=among(task_ids)))} if task_ids else {}


class _ProviderTick:
    """Leases one provider's next calls, within its limits. Paid work is read before more is sent."""

    def __init__(
        self, tx: TaskTransaction, state: ProviderState, capacity: Capacity, claim: Claim, steps: list[Step]
    ) -> None:
        tx.write_tasks()
        self.tx, self.state, self.capacity, self.claim, self.steps = tx, state, capacity, claim, steps
        self.now, self.tasks = tx.now, Task.objects.filter(provider_id=state.pk)
        self.started = 0
        self.bytes_in_flight = capacity.bytes_in_flight.get(state.pk, 0)
        self.is_short_of_memory = False

        in_flight = call_slots.calls_in_flight(state, self.now)
        most = definition_of(state.provider).max_concurrency - call_slots.calls_left_for_a_person(state, self.now)
        # How many calls may start, by `max_concurrency`, by the rate limit, and by this poller's own capacity.
        self.free = max(most - in_flight, 0)
        self.paced = _rate_allows(state, self.now)
        ours = max(capacity.calls - _RESERVED_CALLS, min(capacity.calls, _FEW - in_flight), 0)
        self.allowed = int(min(self.free, self.paced, ours))

    @property
    def spare(self) -> int:
        return self.allowed - self.started

    def run(self) -> None:
        state, sends_before = self.state, self.state.sends
        if _outage_check_is_due(state, self.now) and self.spare:
            self._take(self._outage_check(), partial(self._read, checks_outage=True))
        self._resend()
        follow_ups = self._read_what_is_due()
        self._send_from_the_queue()
        self._take_while_spare(follow_ups, self._read)
        self._take(self._ringing_alarms(), _sound_alarm)

        self.capacity.calls -= self.started
        if self.started:
            state.pollers_turn = False
            if spacing := call_slots.spacing(state, self.now):
                state.next_slot_at = rules.after_booking(state.next_slot_at, spacing, self.started, self.now)
        if state.sends > sends_before:
            transaction.on_commit(partial(restores.note_sends, state.provider, state.sends))

    def _resend(self) -> None:
        """Sends submits in doubt again. They go first, since their jobs may be running unread."""
        if self._has_memory_for(0) and not self.state.stop(self.now, submits=True):
            self._take_while_spare(self._due_ids([Phase.IN_DOUBT], MOST_IN_FLIGHT), self._send_again)

    def _read_what_is_due(self) -> list[int]:
        """Leases the due reads, and returns those that go only if submits leave calls for them.

        These are follow-up reads, and those of tasks that have waited long for a list.
        """
        if self.state.stop(self.now, submits=False):
            return []
        by_list = lists.stands_in_for_reads(self.state, self.now)
        listable = listed.leaves_it_to_a_list(self.now) if by_list else None
        most = min(self.spare, _LARGEST_BATCH) + 1
        follow_ups = self._due_ids([Phase.FOLLOWING_UP], most)
        urgent = self._due_ids([Phase.FETCHING], most)
        urgent += self._due_ids([Phase.WATCHING, Phase.AWAITING_RETRY], most, unless_watched=listable)
        if self.spare and (by_list or lists.is_wanted(self.state, self.now)):
            self._list(stands_in=by_list, singles_wait=bool(urgent))

        count = min(self.spare, _LARGEST_BATCH)
        share = int(count * _SHARE_OF_FOLLOW_UPS + self.tx.random.random())
        reads = follow_ups[:share] + urgent
        self._take(reads[:count], self._read)
        self._note_if_full(left_over=len(reads) > count)
        if not by_list:
            return follow_ups[share:]
        overdue = listed.listable(self.state.pk, self.now).filter(due_at__lte=self.now - PATIENCE).order_by("due_at")
        is_about_to_be_shown = self.state.listing.last_sent_at == self.now
        return ([] if is_about_to_be_shown else list(overdue.values_list("pk", flat=True)[:most])) + follow_ups[share:]

    def _list(self, *, stands_in: bool, singles_wait: bool) -> None:
        if not lists.may_call(self.state, self.now, singles_wait=singles_wait):
            return
        if call := lists.begin(self.tx, self.state, self.capacity.holder, stands_in=stands_in):
            self._start(call)

    def _send_from_the_queue(self) -> None:
        due_at = self.state.queue_due_at
        if due_at is None or due_at > self.now or not self._has_memory_for(0):
            return
        short_of = Blocker.RATE_LIMIT if self.paced <= self.started else Blocker.CONCURRENCY
        for pick in TaskPicker(self.tx, self.state).pick(self.spare, short_of):
            self._take([pick.task_id], partial(self._send_if_affordable, out_of_turn=pick.out_of_turn))
        self.tx.write_tasks()  # picking changes tasks too
        self._note_if_full(left_over=self.state.admission.limited_by is Blocker.CONCURRENCY)

    def _take_while_spare(self, task_ids: Sequence[int], take: Callable[[TaskTransaction, Task], object]) -> None:
        spare = self.spare
        self._take(task_ids[:spare], take)
        self._note_if_full(left_over=len(task_ids) > spare)

    def _take(self, task_ids: Sequence[int], take: Callable[[TaskTransaction, Task], object]) -> None:
        self.steps += [Step(pk, take) for pk in task_ids]
        tasks = _load(self.tx, task_ids)
        for pk in task_ids:
            take(self.tx, tasks[pk])
        if task_ids:
            self.tx.write_tasks()  # for the queries that follow

    def _read(self, tx: TaskTransaction, task: Task, *, checks_outage: bool = False) -> None:
        late = (self.now - (task.due_at or self.now)).total_seconds()
        if call := read.begin_read(tx, task, self.capacity.holder, checks_outage=checks_outage):
            self._start(call)
            if late > self.claim.lag and not (checks_outage or self._is_held_back()):
                self.claim.lag = late

    def _send_if_affordable(self, tx: TaskTransaction, task: Task, *, out_of_turn: bool) -> None:
        """Sends a picked task, unless a budget turns out to have no room for it."""
        if budgets.has_room_for(tx, task):
            self._send(tx, task, out_of_turn=out_of_turn)

    def _send(self, tx: TaskTransaction, task: Task, *, out_of_turn: bool = False) -> None:
        if not self._has_memory_for(task.input_size or 0):
            self.is_short_of_memory = True  # those behind it wait too, so that small inputs cannot starve it
            return
        restores.check_before_sending(tx.state_of(task))
        if call := submit.begin_send(tx, task, self.capacity.holder):
            self.capacity.input_bytes -= call.input_size
            self.bytes_in_flight += call.input_size
            call.out_of_turn = out_of_turn
            self._start(call)

    def _has_memory_for(self, size: int) -> bool:
        """Whether an input may be loaded. One provider alone cannot use up what all of them share."""
        if self.is_short_of_memory or not self.capacity.may_send:
            return False
        has_a_share = self.capacity.input_bytes > 0 and self.bytes_in_flight < MAX_INPUT_BYTES
        return has_a_share or self.bytes_in_flight + size <= _OWN_INPUT_BYTES

    def _send_again(self, tx: TaskTransaction, task: Task) -> None:
        workload = definition_of(self.state.provider).workload_key(task.workload)
        blocked = self.state.admission.blocked(workload)
        if blocked and blocked.asked and blocked.until and blocked.until > self.now:
            task.due_at = blocked.until
        else:
            self._send(tx, task)

    def _start(self, call: PlannedCall) -> None:
        self.claim.calls.append(call)
        self.started += 1

    def _is_held_back(self) -> bool:
        return bool(call_slots.spacing(self.state, self.now) or self.state.hold(self.now, submits=False))

    def _note_if_full(self, *, left_over: bool) -> None:
        if left_over and self.started >= self.free:
            self.state.full_at = self.now

    def _due_ids(self, phases: Collection[Phase], count: int, unless_watched: Q | None = None) -> list[int]:
        """Finds the tasks in these phases whose call is due, the longest overdue first."""
        tasks = self.tasks.exclude(Q(unless_watched, phase=Phase.WATCHING)) if unless_watched else self.tasks
        # A query for each phase, since only within one does the index give them in order.
        queries = [_due(tasks, [phase], self.now).order_by("due_at") for phase in phases]
        found = sorted(row for query in queries for row in query.values_list("due_at", "pk")[:count])
        return [pk for _, pk in found[:count]]

    def _outage_check(self) -> list[int]:
        """Chooses the one task to read while we back off, to learn whether the provider is back."""
        now = self.now
        self.state.outage_checked_at = now
        scheduled = self.tasks.filter(phase__in=_READING, due_at__isnull=False).exclude(status=Status.ABANDONED)
        watched = scheduled.exclude(retry_due=True, due_at__gt=now)
        if not watched.exists():
            provider_health.resume(self.state, now)  # nothing is left to learn from, and submits must not wait for ever
            return []
        candidates = [watched.order_by("failed_reads", "due_at")]
        lasted = (now - (self.state.backing_off_since or now)).total_seconds()
        if lasted > rules.DOUBT_THE_TASKS_AFTER and self.tx.random.random() < _SHARE_OF_CONTROLS:
            # The trouble may lie with the few tasks being read, so now and then ask about one that was fine.
            succeeded = self.tasks.filter(status=Status.SUCCEEDED, erased_at=None, id_reused_at=None)
            candidates.insert(0, succeeded.order_by("-id"))
        for query in candidates:
            free = query.exclude(lease_until__gt=now).exclude(quiet_until__gt=now)
            if found := list(free.values_list("pk", flat=True)[:1]):
                return found
        return []

    def _ringing_alarms(self) -> list[int]:
        """Finds the alarms that are due. A deadline waits for its last read, unless that is being held back."""
        ringing = _alarms(self.tasks, self.now)
        if not self.state.stop(self.now, submits=False):
            no_read_is_coming = Q(phase__in=UNACCEPTED) | Q(due_at=None) | Q(due_at__gt=self.now)
            if self.state.hold(self.now, submits=False):
                no_read_is_coming |= Q(alarm_at__lt=self.now - _PATIENCE_WITH_LIMITS)
            ringing = ringing.filter(no_read_is_coming)
        return list(ringing.values_list("pk", flat=True)[:_LARGEST_BATCH])


def _sound_alarm(tx: TaskTransaction, task: Task) -> None:
    """Makes the change that time alone brings to a task in this phase."""
    if task.phase == Phase.WAITING:
        waiting.sound_alarm(tx, task)
    elif task.phase in UNACCEPTED:
        submit.sound_alarm(tx, task)
    elif task.phase == Phase.AWAITING_RETRY:
        retry.give_up(tx, task)
    else:
        read.pass_deadline(task, tx.now)
    tx.announce(task)


def _due(tasks: QuerySet[Task], phases: Collection[Phase], now: datetime) -> QuerySet[Task]:
    return tasks.filter(Q(lease_until=None) | Q(lease_until__lte=now), phase__in=phases, due_at__lte=now)


def _alarms(tasks: QuerySet[Task], now: datetime) -> QuerySet[Task]:
    return tasks.filter(Q(lease_until=None) | Q(lease_until__lte=now), alarm_at__lte=now)


def _rate_allows(state: ProviderState, now: datetime) -> float:
    return rules.calls_allowed(state.next_slot_at, call_slots.spacing(state, now), now)


def _outage_check_is_due(state: ProviderState, now: datetime) -> bool:
    if state.stop(now, submits=False) is not rules.Hold.BACKING_OFF:
        return False
    return (
        state.outage_checked_at is None
        or (now - state.outage_checked_at).total_seconds() >= rules.OUTAGE_CHECK_INTERVAL
    )
