"""One tick of the poller, in one transaction: record the calls that have returned, then lease the next ones."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet

from tasks_app.engine import health, restores, turns
from tasks_app.engine.bulksql import among, compiled_once
from tasks_app.engine.errands import Errand, Report
from tasks_app.engine.lifecycle import ending, pacing, reading, sending, waiting
from tasks_app.engine.lifecycle.ledger import Ledger, open_ledger
from tasks_app.engine.queueing import QueueLook
from tasks_app.models import Task, Traffic, clock
from tasks_app.providers.account import definition_of
from tasks_app.rules import traffic as rules
from tasks_app.rules.admission import MOST_IN_FLIGHT, Blocker
from tasks_app.rules.limits import MAX_INPUT_BYTES
from tasks_app.rules.phase import READ_FIRST, UNACCEPTED, Phase
from tasks_app.rules.statuses import Status

SLOTS = 2500  # calls in flight, in one poller
_RESERVED_SLOTS = 200  # for providers that have few calls in flight, so that slow ones cannot take them all
_FEW = 10
_LARGEST_BATCH = 600  # larger ones keep calls waiting for their tick, which uses up `max_concurrency`
_PATIENCE_WITH_LIMITS = timedelta(seconds=2)  # the last read before a deadline's flag waits this long for its turn
_SHARE_OF_FOLLOW_UPS = 1 / 3  # of the calls, when there are too few for all
_READING = (*READ_FIRST, Phase.FOLLOWING_UP)


@dataclass
class Room:
    """What one poller can still take on."""

    holder: str
    slots: int = SLOTS
    input_bytes: int = 2 * MAX_INPUT_BYTES


@dataclass
class Claim:
    errands: list[Errand] = field(default_factory=list)
    lag: float = 0  # of the latest call that nothing held back


class Step(NamedTuple):
    """What a tick does to one task."""

    task_id: int
    take: Callable[[Ledger, Task], object]


def providers_with_work() -> set[int]:
    """Takes no lock, so an idle poller never stands in a writer's way."""
    now = clock.now()
    found = {pk: _Due(*due) for pk, backing_off, *due in _what_is_due(now) if backing_off or any(due)}
    rows = Traffic.objects.select_related("provider").filter(pk__in=found) if found else ()
    return {traffic.pk for traffic in rows if _has_work(traffic, now, found[traffic.pk])}


class _Due(NamedTuple):
    look: bool  # at the queue, or at times that were stored before the clock stepped back
    resends: bool
    reads: bool
    alarms: bool


@compiled_once
def _what_is_due(now: datetime) -> QuerySet[Any, Any]:
    tasks = Task.objects.filter(provider_id=OuterRef("pk"))
    look = Traffic.objects.filter(Q(queue_due_at__lte=now) | Q(written_at__gt=now), pk=OuterRef("pk"))
    due = (look, _due(tasks, [Phase.IN_DOUBT], now), _due(tasks, _READING, now), _alarms(tasks, now))
    return Traffic.objects.values_list("pk", "backing_off_since", *map(Exists, due))


def _has_work(traffic: Traffic, now: datetime, due: _Due) -> bool:
    if due.look or due.alarms:
        return True
    may_resend = due.resends and not traffic.stop(now, submits=True)
    may_read = due.reads and not traffic.stop(now, submits=False)
    return _rate_allows(traffic, now) > 0 and (may_resend or may_read or _probe_is_due(traffic, now))


def tick(
    reports: list[Report],
    provider_ids: set[int],
    room: Room | None,
    on_lock: Callable[[], object] = lambda: None,
    steps: list[Step] | None = None,
) -> Claim:
    """With no `room`, only records. Each step is added to `steps` before it is taken, to find the one that fails."""
    claim = Claim()
    if not reports and not provider_ids:
        return claim
    with open_ledger(provider_ids | {report.errand.account.provider_id for report in reports}) as ledger:
        on_lock()
        _record(ledger, reports)
        if room:
            with_work = [traffic for traffic in ledger.traffic.values() if traffic.pk in provider_ids]
            ledger.random.shuffle(with_work)
            for traffic in with_work:
                _ProviderTick(ledger, traffic, room, claim, [] if steps is None else steps).run()
    for errand in claim.errands:
        errand.leased_row = ledger.as_stored(errand.task_id)
    return claim


def _record(ledger: Ledger, reports: list[Report]) -> None:
    rows = {report.errand.task_id: report.errand.leased_row for report in reports}
    tasks = {task.id: task for task in ledger.reload(rows)}
    # Submits first: one may show that an id that was just read is now another task's.
    for report in sorted(reports, key=lambda report: not report.errand.costs_money):
        if task := tasks.get(report.errand.task_id):  # unless it has been deleted meanwhile
            record = sending.record_send if report.errand.costs_money else reading.record_read
            record(ledger, task, report)


class _ProviderTick:
    """Leases one provider's next calls, within its limits. Paid work is read before more is sent."""

    def __init__(self, ledger: Ledger, traffic: Traffic, room: Room, claim: Claim, steps: list[Step]) -> None:
        ledger.write_tasks()
        self.ledger, self.traffic, self.room, self.claim, self.steps = ledger, traffic, room, claim, steps
        self.now, self.tasks = ledger.now, Task.objects.filter(provider_id=traffic.pk)
        self.started = 0

        in_flight = turns.calls_in_flight(traffic.pk, self.now)
        most = definition_of(traffic.provider).max_concurrency - turns.place_for_a_person(traffic, self.now)
        slots = max(room.slots - _RESERVED_SLOTS, min(room.slots, _FEW - in_flight))
        self.free, self.paced = max(most - in_flight, 0), _rate_allows(traffic, self.now)
        self.allowed = int(max(min(self.free, slots, self.paced), 0))

    @property
    def spare(self) -> int:
        return self.allowed - self.started

    def run(self) -> None:
        traffic, sends_before = self.traffic, self.traffic.sends
        if _probe_is_due(traffic, self.now) and self.spare:
            self._take(self._probe(), partial(self._read, probe=True))
        self._resend()
        follow_ups = self._read_what_is_due()
        self._send_from_the_queue()
        self._take_while_spare(follow_ups, self._read)
        self._take(self._ringing_alarms(), _sound_alarm)

        self.room.slots -= self.started
        if self.started:
            traffic.pollers_turn = False
            if spacing := turns.spacing(traffic, self.now):
                traffic.next_slot_at = rules.after_booking(traffic.next_slot_at, spacing, self.started, self.now)
        if traffic.sends > sends_before:
            transaction.on_commit(partial(restores.note_sends, traffic.provider, traffic.sends))

    def _resend(self) -> None:
        """These go first, since their jobs may be running unread, and their keys are running out."""
        if self.room.input_bytes > 0 and not self.traffic.stop(self.now, submits=True):
            self._take_while_spare(self._due_ids([Phase.IN_DOUBT], MOST_IN_FLIGHT), self._send_again)

    def _read_what_is_due(self) -> list[int]:
        """Returns the follow-up reads that go only if submits leave calls for them."""
        if self.traffic.stop(self.now, submits=False):
            return []
        count = min(self.spare, _LARGEST_BATCH)
        follow_ups = self._due_ids([Phase.FOLLOWING_UP], count + 1)
        fetches = self._due_ids([Phase.FETCHING], count + 1)
        urgent = fetches + self._due_ids([Phase.WATCHING, Phase.AWAITING_RETRY], count + 1)
        share = int(count * _SHARE_OF_FOLLOW_UPS + self.ledger.random.random())
        reads = follow_ups[:share] + urgent
        self._take(reads[:count], self._read)
        self._note_if_full(left_over=len(reads) > count)
        return follow_ups[share:]

    def _send_from_the_queue(self) -> None:
        due_at = self.traffic.queue_due_at
        if due_at is None or due_at > self.now or self.room.input_bytes <= 0:
            return
        short_of = Blocker.RATE_LIMIT if self.paced <= self.started else Blocker.CONCURRENCY
        for pick in QueueLook(self.ledger, self.traffic).pick(self.spare, short_of):
            self._take([pick.task_id], partial(self._send, out_of_turn=pick.out_of_turn))
        self._note_if_full(left_over=self.traffic.admission.limited_by is Blocker.CONCURRENCY)

    def _take_while_spare(self, task_ids: Sequence[int], take: Callable[[Ledger, Task], object]) -> None:
        spare = self.spare
        self._take(task_ids[:spare], take)
        self._note_if_full(left_over=len(task_ids) > spare)

    def _take(self, task_ids: Sequence[int], take: Callable[[Ledger, Task], object]) -> None:
        if not task_ids:
            return
        self.steps += [Step(pk, take) for pk in task_ids]
        tasks = {task.id: task for task in self.ledger.load(Task.objects.filter(pk__in=among(task_ids)))}
        for pk in task_ids:
            take(self.ledger, tasks[pk])

    def _read(self, ledger: Ledger, task: Task, *, probe: bool = False) -> None:
        late = (self.now - (task.due_at or self.now)).total_seconds()
        if errand := reading.begin_read(ledger, task, self.room.holder, probe=probe):
            self._start(errand)
            if late > self.claim.lag and not (probe or self._is_held_back()):
                self.claim.lag = late

    def _send(self, ledger: Ledger, task: Task, *, out_of_turn: bool = False) -> None:
        if self.room.input_bytes <= 0:
            return
        restores.check_before_sending(ledger.traffic[task.provider_id])
        if errand := sending.begin_send(ledger, task, self.room.holder):
            self.room.input_bytes -= task.input_size or 0
            errand.out_of_turn = out_of_turn
            self._start(errand)

    def _send_again(self, ledger: Ledger, task: Task) -> None:
        workload = definition_of(self.traffic.provider).workload_key(task.workload)
        blocked = self.traffic.admission.blocked(workload)
        if blocked and blocked.asked and blocked.until and blocked.until > self.now:
            task.due_at = blocked.until
        else:
            self._send(ledger, task)

    def _start(self, errand: Errand) -> None:
        self.claim.errands.append(errand)
        self.started += 1

    def _is_held_back(self) -> bool:
        return bool(turns.spacing(self.traffic, self.now) or self.traffic.hold(self.now, submits=False))

    def _note_if_full(self, *, left_over: bool) -> None:
        if left_over and self.started >= self.free:
            self.traffic.full_at = self.now

    def _due_ids(self, phases: Collection[Phase], count: int) -> list[int]:
        """The longest overdue first."""
        self.ledger.write_tasks()
        # A query for each phase, since only within one does the index give them in order.
        queries = [_due(self.tasks, [phase], self.now).order_by("due_at") for phase in phases]
        found = sorted(row for query in queries for row in query.values_list("due_at", "pk")[:count])
        return [pk for _, pk in found[:count]]

    def _probe(self) -> list[int]:
        now = self.traffic.probed_at = self.now
        scheduled = self.tasks.filter(phase__in=_READING, due_at__isnull=False).exclude(status=Status.ABANDONED)
        watched = scheduled.exclude(retry_due=True, due_at__gt=now)
        if not watched.exists():
            health.resume(self.traffic, now)  # nothing is left to learn from, and submits must not wait for ever
            return []
        candidates = [watched.order_by("failed_reads", "due_at")]
        lasted = (now - (self.traffic.backing_off_since or now)).total_seconds()
        if lasted > rules.DOUBT_THE_TASKS_AFTER and self.ledger.random.random() < 0.25:
            # The trouble may lie with the few tasks being read, so now and then ask about one that was fine.
            succeeded = self.tasks.filter(status=Status.SUCCEEDED, erased_at=None, id_reused_at=None)
            candidates.insert(0, succeeded.order_by("-id"))
        for query in candidates:
            free = query.exclude(lease_until__gt=now).exclude(quiet_until__gt=now)
            if found := list(free.values_list("pk", flat=True)[:1]):
                return found
        return []

    def _ringing_alarms(self) -> list[int]:
        """A deadline waits for its last read, unless that read is being held back."""
        self.ledger.write_tasks()
        ringing = _alarms(self.tasks, self.now)
        if not self.traffic.stop(self.now, submits=False):
            no_read_is_coming = Q(phase__in=UNACCEPTED) | Q(due_at=None) | Q(due_at__gt=self.now)
            if self.traffic.hold(self.now, submits=False):
                no_read_is_coming |= Q(alarm_at__lt=self.now - _PATIENCE_WITH_LIMITS)
            ringing = ringing.filter(no_read_is_coming)
        return list(ringing.values_list("pk", flat=True)[:_LARGEST_BATCH])


def _sound_alarm(ledger: Ledger, task: Task) -> None:
    """What time alone changes."""
    if task.phase == Phase.WAITING:
        waiting.sound_alarm(ledger, task)
    elif task.phase in UNACCEPTED:
        sending.sound_alarm(ledger, task)
    elif task.phase == Phase.AWAITING_RETRY:
        ending.give_up_retrying(ledger, task)
    else:
        pacing.pass_deadline(task, ledger.now)
    ledger.announce(task)


def _due(tasks: QuerySet[Task], phases: Collection[Phase], now: datetime) -> QuerySet[Task]:
    return tasks.filter(Q(lease_until=None) | Q(lease_until__lte=now), phase__in=phases, due_at__lte=now)


def _alarms(tasks: QuerySet[Task], now: datetime) -> QuerySet[Task]:
    return tasks.filter(Q(lease_until=None) | Q(lease_until__lte=now), alarm_at__lte=now)


def _rate_allows(traffic: Traffic, now: datetime) -> float:
    return rules.calls_allowed(traffic.next_slot_at, turns.spacing(traffic, now), now)


def _probe_is_due(traffic: Traffic, now: datetime) -> bool:
    if traffic.stop(now, submits=False) is not rules.Hold.BACKING_OFF:
        return False
    return traffic.probed_at is None or (now - traffic.probed_at).total_seconds() >= rules.PROBE_INTERVAL
