"""A person's call goes ahead of the poller's, but stays within the provider's limits."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.db.models import Q

from tasks_app.engine.errands import LEASE_GRACE
from tasks_app.engine.lifecycle.ledger import open_ledger
from tasks_app.models import Task, Turn, clock
from tasks_app.providers.account import Account
from tasks_app.rules import traffic as rules
from tasks_app.rules.errors import Refused

LONGEST_WAIT = 15
_LONGEST_WAIT_IN_BACKGROUND = 300
_LOOK_AGAIN = 0.05


def calls_in_flight(provider_id: int, now: datetime, *, counting_waiters: bool) -> int:
    turns = Turn.objects.filter(provider_id=provider_id, expires_at__gt=now)
    leases = Task.objects.filter(provider_id=provider_id, lease_until__gt=now)
    return leases.count() + (turns if counting_waiters else turns.filter(started=True)).count()


@contextmanager
def turn(account: Account, timeout: float, not_before: datetime | None = None, *, background: bool) -> Iterator[None]:
    """Waits until the call may be made, or raises Refused("held_back") if that would take too long."""
    spacing = rules.spacing(account.definition.requests_per_minute, None, clock.now())
    if background:
        time.sleep(spacing)  # leaves every other slot to the poller
    # Under a very low rate limit the poller has always just taken a slot, so a person must be let wait for the next.
    patience = _LONGEST_WAIT_IN_BACKGROUND if background else max(LONGEST_WAIT, min(spacing, 60))
    give_up_at = clock.now() + timedelta(seconds=patience)
    if not_before and not_before <= give_up_at:
        _sleep_until(not_before)  # before taking a place, or one task's wait would hold up the whole provider
    mine = Turn(provider_id=account.provider_id)
    try:
        while (start := _try_to_start(mine, account, timeout, spacing, not_before, give_up_at)) is None:
            time.sleep(_LOOK_AGAIN)
        _sleep_until(start)
        yield
    finally:
        Turn.objects.filter(Q(pk=mine.pk) | Q(provider_id=account.provider_id, expires_at__lt=clock.now())).delete()


def _try_to_start(
    mine: Turn, account: Account, timeout: float, spacing: float, not_before: datetime | None, give_up_at: datetime
) -> datetime | None:
    with open_ledger([account.provider_id]) as ledger:
        traffic, now = ledger.traffic[account.provider_id], ledger.now
        asked = max(now, traffic.blocked_until or now, not_before or now)
        start = max(asked, traffic.next_slot_at or now) if spacing else asked
        if start > give_up_at:
            seconds = (start - now).total_seconds()
            if asked > now:
                raise Refused("held_back", f"the provider has asked for no calls for another {seconds:.0f} s")
            if start > now:
                raise Refused("held_back", f"the provider's rate limit allows the next call in {seconds:.0f} s")
            raise Refused("held_back", "the provider is slow to answer as many calls as it allows at once")
        full = calls_in_flight(account.provider_id, now, counting_waiters=False) >= account.definition.max_concurrency
        mine.started = not full
        mine.expires_at = _soon(0 if full else (start - now).total_seconds() + timeout)
        mine.save()
        if full:
            return None
        if spacing:
            traffic.next_slot_at = rules.after_booking(start, spacing, 1, now)
        return start


def _sleep_until(moment: datetime) -> None:
    if (seconds := (moment - clock.now()).total_seconds()) > 0:
        time.sleep(seconds)


def _soon(seconds: float) -> datetime:
    return clock.now() + timedelta(seconds=seconds + LEASE_GRACE)
