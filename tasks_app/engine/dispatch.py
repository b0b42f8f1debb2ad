"""One tick of the poller, in one transaction: record the calls that have returned, then lease the next ones."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from tasks_app.engine import health, turns
from tasks_app.engine.bulksql import compiled_once
from tasks_app.engine.errands import Errand, Report
from tasks_app.engine.lifecycle import ending, pacing, reading, sending
from tasks_app.engine.lifecycle.ledger import Ledger, open_ledger
from tasks_app.models import Lane, Task, Traffic, clock
from tasks_app.providers.account import definition_of
from tasks_app.rules import traffic as rules
from tasks_app.rules.limits import MAX_INPUT_BYTES
from tasks_app.rules.statuses import Status

SLOTS = 2500  # calls in flight, in one poller
_RESERVED_SLOTS = 200  # for providers that have few calls in flight, so that slow ones cannot take them all
_FEW = 10
_LARGEST_BATCH = 600  # larger ones keep calls waiting for their tick, which uses up `max_concurrency`
_PATIENCE_WITH_LIMITS = timedelta(seconds=2)  # the last read before a deadline's flag waits this long for its turn
_DOUBT_THE_TASKS_AFTER = 30  # seconds of backing off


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


def providers_with_work() -> set[int]:
    """Takes no lock, so an idle poller never stands in a writer's way."""
    now = clock.now()
    waiting = {pk: due for pk, backing_off, *due in _what_is_due(now) if backing_off or any(due)}
    rows = Traffic.objects.select_related("provider").filter(pk__in=waiting) if waiting else ()
    return {traffic.pk for traffic in rows if _has_work(traffic, now, *waiting[traffic.pk])}


@compiled_once
def _what_is_due(now: datetime) -> QuerySet[Any, Any]:
    tasks = Task.objects.filter(provider_id=OuterRef("pk"))
    due = (_due(tasks, Lane.SEND, now), _due(tasks, Lane.READ, now), _alarms(tasks, now))
    return Traffic.objects.values_list("pk", "backing_off_since", *map(Exists, due))


def _has_work(traffic: Traffic, now: datetime, sends: bool, reads: bool, alarms: bool) -> bool:
    may_go = (sends and not traffic.stop(now, submits=True)) or (reads and not traffic.stop(now, submits=False))
    return alarms or (_rate_allows(traffic, now) > 0 and (may_go or _probe_is_due(traffic, now)))


def tick(
    reports: list[Report], provider_ids: set[int], room: Room | None, on_lock: Callable[[], object] = lambda: None
) -> Claim:
    """With no `room`, only records."""
    claim = Claim()
    if not reports and not provider_ids:
        return claim
    with open_ledger(provider_ids | {report.errand.account.provider_id for report in reports}) as ledger:
        on_lock()
        _record(ledger, reports)
        if room:
            waiting = [traffic for traffic in ledger.traffic.values() if traffic.pk in provider_ids]
            ledger.random.shuffle(waiting)
            for traffic in waiting:
                _claim(ledger, traffic, room, claim)
                _sound_alarms(ledger, traffic)
    for errand in claim.errands:
        errand.leased_row = ledger.as_stored(errand.task_id)
    return claim


def _record(ledger: Ledger, reports: list[Report]) -> None:
    rows = {report.errand.task_id: report.errand.leased_row for report in reports}
    tasks = {task.id: task for task in ledger.reload(rows)}
    for report in reports:
        if task := tasks.get(report.errand.task_id):  # unless it has been deleted meanwhile
            record = sending.record_send if report.errand.costs_money else reading.record_read
            record(ledger, task, report)


def _claim(ledger: Ledger, traffic: Traffic, room: Room, claim: Claim) -> None:
    now, definition = ledger.now, definition_of(traffic.provider)
    ledger.write_tasks()
    in_flight = turns.calls_in_flight(traffic.pk, now, counting_waiters=True)
    free = definition.max_concurrency - in_flight
    slots = max(room.slots - _RESERVED_SLOTS, min(room.slots, _FEW - in_flight))
    paced = _rate_allows(traffic, now)
    allowance = int(max(min(free, slots, paced, _LARGEST_BATCH), 0))

    probing = _probe_is_due(traffic, now)
    tasks = _probe(ledger, traffic) if probing and allowance else _next_in_line(ledger, traffic, room, allowance + 1)
    if len(tasks) > allowance == max(free, 0):
        traffic.full_at = now
    started = 0
    for task in tasks[:allowance]:
        late = (now - (task.due_at or now)).total_seconds()
        if errand := _begin(ledger, task, room, probe=probing):
            claim.errands.append(errand)
            started += 1
            if not (probing or _spacing(traffic, now) or traffic.hold(now, submits=errand.costs_money)):
                claim.lag = max(claim.lag, late)
    room.slots -= started
    if started and (spacing := _spacing(traffic, now)):
        traffic.next_slot_at = rules.after_booking(traffic.next_slot_at, spacing, started, now)


def _begin(ledger: Ledger, task: Task, room: Room, *, probe: bool) -> Errand | None:
    if task.lane == Lane.READ:
        return reading.begin_read(ledger, task, room.holder, probe=probe)
    if room.input_bytes <= 0:
        return None
    room.input_bytes -= task.input_size or 0
    return sending.begin_send(ledger, task, room.holder)


def _next_in_line(ledger: Ledger, traffic: Traffic, room: Room, count: int) -> list[Task]:
    """The longest overdue first. Submits and reads take turns, so that neither waits for the other's backlog."""
    tasks = Task.objects.filter(provider_id=traffic.pk)
    lines = [
        ledger.load(_due(tasks, lane, ledger.now).order_by("due_at")[:count], just_written=True)
        for lane in Lane
        if not traffic.stop(ledger.now, submits=lane is Lane.SEND) and (lane is Lane.READ or room.input_bytes > 0)
    ]
    ledger.random.shuffle(lines)
    return [line[place] for place in range(count) for line in lines if place < len(line)]


def _probe(ledger: Ledger, traffic: Traffic) -> list[Task]:
    now = traffic.probed_at = ledger.now
    tasks = Task.objects.filter(provider_id=traffic.pk, lane=Lane.READ)
    watched = tasks.filter(due_at__isnull=False).exclude(retry_due=True, due_at__gt=now)
    if not watched.exists():
        health.resume(traffic, now)  # nothing is left to learn from, and submits must not wait for ever
        return []
    candidates = [watched.order_by("failed_reads", "due_at")]
    if (
        now - (traffic.backing_off_since or now)
    ).total_seconds() > _DOUBT_THE_TASKS_AFTER and ledger.random.random() < 0.25:
        # The trouble may lie with the few tasks being read, so now and then ask about one that was fine.
        candidates.insert(0, tasks.filter(status=Status.SUCCEEDED, erased_at=None).order_by("-id"))
    for query in candidates:
        if found := ledger.load(query.exclude(lease_until__gt=now).exclude(quiet_until__gt=now)[:1]):
            return found
    return []


def _sound_alarms(ledger: Ledger, traffic: Traffic) -> None:
    """What time alone changes. A deadline waits for its last read, unless that read is being held back."""
    now = ledger.now
    ringing = _alarms(Task.objects.filter(provider_id=traffic.pk), now)
    if not traffic.stop(now, submits=False):
        no_read_is_coming = Q(lane=Lane.SEND) | Q(due_at=None) | Q(due_at__gt=now)
        if traffic.hold(now, submits=False):
            no_read_is_coming |= Q(alarm_at__lt=now - _PATIENCE_WITH_LIMITS)
        ringing = ringing.filter(no_read_is_coming)
    for task in ledger.load(ringing[:_LARGEST_BATCH]):
        if task.lane == Lane.SEND:
            sending.sound_alarm(ledger, task)
        elif task.retry_due:
            ending.give_up_retrying(ledger, task)
        else:
            pacing.pass_deadline(task, now)
        ledger.announce(task)


def _due(tasks: QuerySet[Task], lane: Lane, now: datetime) -> QuerySet[Task]:
    return tasks.filter(Q(lease_until=None) | Q(lease_until__lte=now), lane=lane, due_at__lte=now)


def _alarms(tasks: QuerySet[Task], now: datetime) -> QuerySet[Task]:
    return tasks.filter(Q(lease_until=None) | Q(lease_until__lte=now), alarm_at__lte=now)


def _spacing(traffic: Traffic, now: datetime) -> float:
    return rules.spacing(definition_of(traffic.provider).requests_per_minute, traffic.resumed_at, now)


def _rate_allows(traffic: Traffic, now: datetime) -> float:
    return rules.calls_allowed(traffic.next_slot_at, _spacing(traffic, now), now)


def _probe_is_due(traffic: Traffic, now: datetime) -> bool:
    if traffic.stop(now, submits=False) is not rules.Hold.BACKING_OFF:
        return False
    return traffic.probed_at is None or (now - traffic.probed_at).total_seconds() >= rules.PROBE_INTERVAL
