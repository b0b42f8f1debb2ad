"""How fast one provider may be called, and when we back off from it."""

import math
from datetime import datetime, timedelta
from enum import StrEnum, auto

from tasks_app.rules.statuses import Outcome

# Backing off takes all three, so that neither one broken task nor a moment's blip sets it off.
TASKS_TO_BACK_OFF = 3
FAILURES_TO_BACK_OFF = 9
SECONDS_TO_BACK_OFF = 2
PROBE_INTERVAL = 2
# Failures that point at the provider rather than at one task.
PROVIDER_FAILURES = frozenset(
    {
        Outcome.NO_CONNECTION,
        Outcome.TIMEOUT,
        Outcome.DROPPED,
        Outcome.THROTTLED,
        Outcome.KEY_REJECTED,
        Outcome.SERVER_ERROR,
        Outcome.UNREADABLE,
    }
)
PAUSE_AFTER_BARE_429 = 1.0

_RAMP_START = 5  # calls a second, doubling every second
_RAMP_SECONDS = 10
_BURST_SECONDS = 0.25  # covers the time between the poller's ticks


class Hold(StrEnum):
    """Why we are holding a provider's calls back."""

    PAUSED = auto()
    RETRY_AFTER = auto()
    BACKING_OFF = auto()
    RATE_LIMIT = auto()
    CONCURRENCY = auto()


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
    return max(next_slot_at or now, now) + timedelta(seconds=seconds_apart * calls)


def should_back_off(tasks: int, failures: int, seconds: float) -> bool:
    return tasks >= TASKS_TO_BACK_OFF and failures >= FAILURES_TO_BACK_OFF and seconds >= SECONDS_TO_BACK_OFF
