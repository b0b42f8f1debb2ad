"""How soon waiting tasks will be sent, going by what the provider has done lately. Times are seconds.

A task's rank is its position among the tasks that wait for the same thing, and 1 is next. Where the past gives nothing
to go by, there is no forecast.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from statistics import fmean, median

STUCK_AT = 2  # times the longest job that has ended
_SHORTEST_JOB = 0.1
_FEWEST_ACCEPTED = 3
_SHORTEST_STALL = 120  # longer than the window of a limit on calls a minute
_STALL_IN_JOBS, _STALL_IN_GAPS = 2, 5


@dataclass(frozen=True)
class Places:
    """Tasks go in rounds, one to each place as its job ends."""

    empty: int
    free_in: Sequence[float]  # of each place that is taken, the soonest first
    job_seconds: float

    @property
    def per_second(self) -> float:
        return (self.empty + len(self.free_in)) / self.job_seconds

    def wait(self, rank: int) -> float:
        rounds, place = divmod(rank - 1, self.empty + len(self.free_in))
        return rounds * self.job_seconds + (0 if place < self.empty else self.free_in[place - self.empty])


@dataclass(frozen=True)
class Pace:
    """Tasks go one after another, as fast as they have been going."""

    per_second: float

    def wait(self, rank: int) -> float:
        return rank / self.per_second


@dataclass(frozen=True)
class Forecast:
    """The tightest of one or more limits decides."""

    limits: Sequence[Places | Pace]
    not_before: float = 0

    @property
    def per_second(self) -> float:
        return min(limit.per_second for limit in self.limits)

    def wait(self, rank: int) -> float:
        return max(self.not_before, *(limit.wait(rank) for limit in self.limits))


def places(most: int, ages: Sequence[float], lengths: Sequence[float]) -> Places | None:
    """Works out when places will come free.

    `ages` are those of the jobs that hold places, and `lengths` those of recent jobs that have ended. Nothing says when
    a stuck job will end, so its place is left out.
    """
    if not lengths:
        return None
    ordered, usual = sorted(lengths), max(fmean(lengths), _SHORTEST_JOB)

    @cache
    def mean_from(index: int) -> float:
        return fmean(ordered[index:])

    def time_left(age: float) -> float:
        """Estimates it from the jobs that have lasted longer, but at no more than one round."""
        shorter = bisect_right(ordered, age)
        return min(mean_from(shorter) - age, usual) if shorter < len(ordered) else 0

    free_in = sorted(time_left(age) for age in ages if not is_stuck(age, ordered[-1]))
    usable = most - (len(ages) - len(free_in))
    if usable <= 0:
        return None
    # Where more run than the cap allows, the first endings free nothing.
    return Places(max(usable - len(free_in), 0), free_in[-usable:], usual)


def is_stuck(age: float, longest: float) -> bool:
    return age > STUCK_AT * max(longest, 1)


def pace(accepted_ago: Sequence[float], lengths: Sequence[float]) -> Pace | None:
    """Works out how fast tasks have been going, from the acceptances while tasks were waiting.

    Those before a standstill are left out, since they say nothing of the present.
    """
    ago = sorted(accepted_ago)
    if len(ago) < _FEWEST_ACCEPTED:
        return None
    gaps = [earlier - later for later, earlier in pairwise([0, *ago])]
    stall = max(_SHORTEST_STALL, _STALL_IN_JOBS * fmean(lengths or [0]), _STALL_IN_GAPS * median(gaps[1:]))
    count = next((index for index, gap in enumerate(gaps) if gap > stall), len(gaps))
    return Pace((count - 1) / ago[count - 1]) if count >= _FEWEST_ACCEPTED and ago[count - 1] > 0 else None
