"""How fast one provider may be called, also while we back off from it."""

import math
from datetime import datetime, timedelta
from enum import StrEnum, auto

OUTAGE_CHECK_INTERVAL = 2
DOUBT_THE_TASKS_AFTER = 30  # seconds of backing off
_FIRST_TRIAL_IN_AN_OUTAGE, _LONGEST_BETWEEN_TRIALS = timedelta(minutes=10), timedelta(hours=1)
PAUSE_AFTER_BARE_429 = 1.0

_RAMP_START = 5  # calls a second, doubling every second
_RAMP_SECONDS = 10
_BURST_SECONDS = 0.25  # covers the time between the poller's ticks
_SLOWEST_ROUND = 120  # seconds to read every running job once; some providers keep a result for only a few minutes


class Hold(StrEnum):
    """Why we are holding a provider's calls back."""

    PAUSED = auto()
    RETRY_AFTER = auto()
    BACKING_OFF = auto()
    RATE_LIMIT = auto()
    CONCURRENCY = auto()
    MAX_RUNNING = auto()
    UNSAVED_FILES = auto()
    BUDGET = auto()


def spacing(requests_per_minute: float | None, resumed_at: datetime | None, now: datetime) -> float:
    """Seconds between calls. After an outage or a pause the pace picks up gradually, to avoid a stampede."""
    seconds = 60 / requests_per_minute if requests_per_minute else 0
    if resumed_at and (since := (now - resumed_at).total_seconds()) < _RAMP_SECONDS:
        return max(seconds, 1 / (_RAMP_START * 2 ** max(since, 0)))
    return seconds


def calls_allowed(next_slot_at: datetime | None, seconds_apart: float, now: datetime) -> float:
    """How many calls may start now; infinite when there is no limit."""
    if not seconds_apart:
        return math.inf
    booked = max((next_slot_at - now).total_seconds(), 0) if next_slot_at else 0
    burst = _BURST_SECONDS if seconds_apart < 1 else 0
    return max(0, math.floor((burst - booked) / seconds_apart) + 1)


def after_booking(next_slot_at: datetime | None, seconds_apart: float, calls: int, now: datetime) -> datetime:
    """Says when the next call may start, once these calls have been made."""
    return max(next_slot_at or now, now) + timedelta(seconds=seconds_apart * calls)


def most_readable(requests_per_minute: float | None, max_delay: float) -> float:
    """How many jobs can run before the rate limit no longer lets each be read in good time."""
    if not requests_per_minute:
        return math.inf
    return max(1, math.floor(requests_per_minute / 60 * max(max_delay, _SLOWEST_ROUND)))


def trial_submit_at(backing_off_since: datetime, last_sent_at: datetime | None, *, may_be_the_ids: bool) -> datetime:
    """When a submit may go, at growing waits, to learn whether the trouble lies only with the ids being read."""
    last = max(last_sent_at or backing_off_since, backing_off_since)
    shortest = timedelta(seconds=DOUBT_THE_TASKS_AFTER) if may_be_the_ids else _FIRST_TRIAL_IN_AN_OUTAGE
    return last + min(max(last - backing_off_since, shortest), _LONGEST_BETWEEN_TRIALS)
