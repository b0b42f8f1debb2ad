"""How fast one provider may be called, and when we back off from it."""

import math
from datetime import datetime, timedelta
from enum import StrEnum, auto

from tasks_app.rules.statuses import Outcome

# Backing off takes tasks, failures and time, so that neither one broken task nor a moment's blip sets it off.
TASKS_TO_BACK_OFF = 3
SUSPECTS_TO_BACK_OFF = 8  # ids that have never been answered, and so may themselves be at fault
FAILURES_TO_BACK_OFF = 9
SECONDS_TO_BACK_OFF = 2
PROBE_INTERVAL = 2
DOUBT_THE_TASKS_AFTER = 30  # seconds of backing off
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
_SLOWEST_ROUND = 120  # seconds to read every running job once; some providers keep a result for only a few minutes


class Hold(StrEnum):
    """Why we are holding a provider's calls back."""

    PAUSED = auto()
    RETRY_AFTER = auto()
    BACKING_OFF = auto()
    RATE_LIMIT = auto()
    CONCURRENCY = auto()
    MAX_RUNNING = auto()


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


def most_readable(requests_per_minute: float | None, max_delay: float) -> float:
    """How many jobs can run before the rate limit no longer lets each be read in good time."""
    if not requests_per_minute:
        return math.inf
    return max(1, math.floor(requests_per_minute / 60 * max(max_delay, _SLOWEST_ROUND)))


def may_be_the_ids_fault(outcome: Outcome, code: int | None) -> bool:
    """A server that trips over an id answers 500, or hangs. These others come from in front of it."""
    return outcome not in (Outcome.NO_CONNECTION, Outcome.THROTTLED) and code not in (401, 502, 503, 504)


def should_back_off(tasks: int, suspects: int, failures: int, seconds: float) -> bool:
    is_wide = tasks >= TASKS_TO_BACK_OFF or tasks + suspects >= SUSPECTS_TO_BACK_OFF
    return is_wide and failures >= FAILURES_TO_BACK_OFF and seconds >= SECONDS_TO_BACK_OFF


def trial_submit_at(backing_off_since: datetime, last_sent_at: datetime | None) -> datetime:
    """When a submit may go, at growing waits, to learn whether the trouble lies only with the ids being read."""
    waited = (last_sent_at or backing_off_since) - backing_off_since
    return backing_off_since + max(2 * waited, timedelta(seconds=DOUBT_THE_TASKS_AFTER))
