"""How long to wait before each call, and how many calls that can come to."""

import math
from collections.abc import Iterator
from random import Random

from tasks_app.rules.profile import LONGEST_SPAN, SHORTEST_WAIT, Profile

LONGEST_RETRY_AFTER = 600
LONGEST_RETRY_AFTER_A_SUBMIT = 3600  # it holds no read, so no result can be lost to it
UNCOUNTED_FAILED_READS = 300  # in a row, which do not use up the follow-up
LONGEST_STALE_ENDING = 10
MAX_HINTS = 100  # reads that a provider's callbacks can prompt, for one attempt
HINT_GAP = 1.0


def _grown(start: float, factor: float, steps: int, cap: float) -> float:
    # Compared as logarithms, because the power overflows after a long watch.
    return cap if steps * math.log(factor) >= math.log(cap / start) else start * factor**steps


def wait(profile: Profile, waits_so_far: int) -> float:
    """The next wait, before jitter and without the head start."""
    if waits_so_far == 0:
        return profile.initial_delay
    return _grown(profile.initial_delay, profile.multiplier, waits_so_far, profile.max_delay)


def waits_within(profile: Profile, seconds: float) -> int:
    """How many of the schedule's waits fit in so long after acceptance, counting only while they still grow."""
    waits, passed = 0, profile.head_start + wait(profile, 0)
    while passed <= seconds and wait(profile, waits + 1) > wait(profile, waits):
        waits += 1
        passed += wait(profile, waits)
    return waits


def jittered_wait(profile: Profile, waits_so_far: int, random: Random, failures: int = 0) -> float:
    """Draws the next wait.

    Each failure in a row after the first doubles it. Neither that nor jitter takes it past `max_delay`.
    """
    usual = wait(profile, waits_so_far)
    cap = max(usual, profile.max_delay)
    middle = _grown(usual, 2, failures - 1, cap) if failures > 1 else usual
    return random.uniform(_shortest(profile, middle), min(cap, middle * (1 + profile.jitter)))


def resends_are_spent(profile: Profile, resends: int) -> bool:
    """Whether one more resend would pass the deadline. Only the planned waits count, so lost time uses up none."""
    return sum(wait(profile, number) for number in range(resends + 1)) >= profile.deadline


def follow_up_wait(profile: Profile, random: Random) -> float:
    return random.uniform(_shortest(profile, profile.follow_up_interval), profile.follow_up_interval)


def retry_wait(profile: Profile, failed_attempts: int) -> float:
    return _grown(profile.retry_delay, profile.retry_multiplier, failed_attempts - 1, LONGEST_SPAN)


def _shortest(profile: Profile, seconds: float) -> float:
    return max(SHORTEST_WAIT, seconds * (1 - profile.jitter))


def most_close_reads(profile: Profile, seconds: float) -> int:
    """The most reads that fit in a close watch of this length, counting one at each end."""
    first, cap = _shortest(profile, profile.initial_delay), _shortest(profile, profile.max_delay)
    start, growth = profile.initial_delay * (1 - profile.jitter), profile.multiplier
    if growth == 1 or start >= cap:
        return 2 + math.ceil(seconds / min(first, cap))
    # The waits form a geometric series until they reach the cap.
    growing = math.ceil(math.log(cap / start) / math.log(growth))
    within = math.ceil(math.log1p(seconds * (growth - 1) / start) / math.log(growth))
    if within <= growing:
        return 2 + within
    seconds_growing = start * (growth**growing - 1) / (growth - 1)
    return 2 + growing + math.ceil((seconds - seconds_growing) / cap)


def most_follow_up_reads(profile: Profile) -> int:
    return math.ceil(profile.follow_up_for / _shortest(profile, profile.follow_up_interval))


def most_reads(profile: Profile) -> int:
    """The cap on scheduled reads for one attempt."""
    return most_close_reads(profile, profile.deadline) + most_follow_up_reads(profile)


def read_times(profile: Profile) -> Iterator[float]:
    """Seconds from acceptance to each read of a task that never ends, without jitter or reply times."""
    at, waits = profile.head_start + wait(profile, 0), 1
    while at < profile.deadline:
        yield at
        at, waits = at + wait(profile, waits), waits + 1
    at, end = profile.deadline, profile.deadline + profile.follow_up_for
    while at < end:
        yield at
        at += profile.follow_up_interval
    yield end
