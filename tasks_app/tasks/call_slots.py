"""A person's call, or a download's, goes ahead of the poller's, but within the provider's limits.

While calls are short, those take half of them at most.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.db.models import Q, QuerySet

from tasks_app.common.errors import Refused
from tasks_app.models import CallSlot, ProviderState, Task, clock
from tasks_app.providers.account import Account, definition_of
from tasks_app.rules import ratelimit as rules
from tasks_app.rules.phase import Phase
from tasks_app.tasks.calls import LEASE_GRACE
from tasks_app.tasks.transaction import open_transaction

LONGEST_WAIT = 15
_LONGEST_WAIT_IN_BACKGROUND = 300
_BETWEEN_TRIES = 0.05
_POLLERS_HEAD_START = timedelta(seconds=1)  # to take its slot, so that people are not kept waiting by a dead one
_ONE_TICK = timedelta(seconds=0.25)


def calls_in_flight(state: ProviderState, now: datetime) -> int:
    leases = Task.objects.filter(provider_id=state.pk, lease_until__gt=now)
    slots = _live_slots(state.pk, now).filter(started=True)
    return leases.count() + slots.count() + state.listing.is_in_flight(now)


def calls_left_for_a_person(state: ProviderState, now: datetime) -> int:
    """How many of `max_concurrency` the poller leaves free: one, if a person is waiting and it is their turn."""
    return int(not state.pollers_turn and _live_slots(state.pk, now).filter(started=False).exists())


def spacing(state: ProviderState, now: datetime) -> float:
    return rules.spacing(definition_of(state.provider).requests_per_minute, state.resumed_at, now)


@contextmanager
def call_slot(
    account: Account, timeout: float, not_before: datetime | None = None, *, background: bool
) -> Iterator[CallSlot]:
    """Waits until the call may be made, or raises Refused("held_back") if that would take too long."""
    seconds_apart = rules.spacing(account.definition.requests_per_minute, None, clock.now())
    # Under a very low rate limit the poller has always just taken a slot, so a person must be let wait for the next.
    patience = _LONGEST_WAIT_IN_BACKGROUND if background else max(LONGEST_WAIT, min(seconds_apart, 60))
    give_up_at = clock.now() + timedelta(seconds=patience)
    if not_before and not_before <= give_up_at:
        _sleep_until(not_before)  # before taking a slot, or one task's wait would hold up the whole provider
    mine = CallSlot(provider_id=account.provider_id)
    # Each try takes the provider's lock, and downloads can wait here all day.
    between_tries = max(_BETWEEN_TRIES, min(seconds_apart / 4, 1)) if background else _BETWEEN_TRIES
    try:
        while (start := _try_to_start(mine, account, timeout, not_before, give_up_at)) is None:
            time.sleep(between_tries)
        _sleep_until(start)
        yield mine
    finally:
        left_behind = Q(provider_id=account.provider_id, expires_at__lt=clock.now())
        CallSlot.objects.filter(Q(pk=mine.pk) | left_behind).delete()


def _try_to_start(
    mine: CallSlot, account: Account, timeout: float, not_before: datetime | None, give_up_at: datetime
) -> datetime | None:
    """Takes the slot and returns when the call may start, or else joins those who wait and returns None."""
    with open_transaction([account.provider_id]) as tx:
        state, now = tx.states[account.provider_id], tx.now
        seconds_apart = spacing(state, now)
        asked = max(now, state.blocked_until or now, not_before or now)
        start = max(asked, state.next_slot_at or now) if seconds_apart else asked
        if start > give_up_at:
            raise _held_back(now, asked, start)
        is_full = calls_in_flight(state, now) >= account.definition.max_concurrency
        # Slots are taken one at a time, or a few people in a loop would book all those to come.
        is_early = start > asked + max(timedelta(seconds=seconds_apart), _ONE_TICK)
        if is_full or is_early or _someone_came_first(mine, now) or _is_pollers_turn(state, now, seconds_apart):
            if mine.pk is None or mine.expires_at < _expiry_in(-LEASE_GRACE / 2):
                mine.expires_at = _expiry_in(0)
                mine.save()
            return None
        mine.started, mine.expires_at = True, _expiry_in((start - now).total_seconds() + timeout)
        mine.save()
        state.pollers_turn = True
        if seconds_apart:
            state.next_slot_at = rules.after_booking(start, seconds_apart, 1, now)
        return start


def _held_back(now: datetime, asked: datetime, start: datetime) -> Refused:
    seconds = (start - now).total_seconds()
    if asked > now:
        return Refused("held_back", f"the provider has asked for no calls for another {seconds:.0f} s")
    if start > now:
        return Refused("held_back", f"the provider's rate limit allows the next call in {seconds:.0f} s")
    return Refused("held_back", "the provider has as many calls as it allows, and others are waiting")


def _someone_came_first(mine: CallSlot, now: datetime) -> bool:
    waiting = _live_slots(mine.provider_id, now).filter(started=False)
    return (waiting.filter(pk__lt=mine.pk) if mine.pk else waiting).exists()


def _is_pollers_turn(state: ProviderState, now: datetime, seconds_apart: float) -> bool:
    """Says whether the poller goes next. While calls are short, it makes one between any two of people's."""
    if not state.pollers_turn:
        return False
    if state.was_full_lately(now):
        return True
    slot = state.next_slot_at or now
    if not seconds_apart or now > slot + _POLLERS_HEAD_START:
        return False
    if slot <= now and rules.calls_allowed(slot, seconds_apart, now) > 1:  # slots are going unused
        return False
    by = max(slot, now)
    sends_wait = state.queue_due_at and state.queue_due_at <= by and not state.submits_paused
    reads = Task.objects.filter(provider_id=state.pk, phase__in=list(Phase), due_at__lte=by, lease_until=None)
    return bool(sends_wait) or (not state.reads_paused and reads.exclude(phase=Phase.WAITING).exists())


def _live_slots(provider_id: int, now: datetime) -> QuerySet[CallSlot]:
    return CallSlot.objects.filter(provider_id=provider_id, expires_at__gt=now)


def _sleep_until(moment: datetime) -> None:
    if (seconds := (moment - clock.now()).total_seconds()) > 0:
        time.sleep(seconds)


def _expiry_in(seconds: float) -> datetime:
    return clock.now() + timedelta(seconds=seconds + LEASE_GRACE)
