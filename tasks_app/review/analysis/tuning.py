"""The search for a schedule that notices sooner, or reads less."""

import bisect
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from tasks_app.review.analysis.durations import Durations
from tasks_app.review.analysis.replay import Replay
from tasks_app.review.analysis.statistics import two_digits
from tasks_app.rules.profile import LONGEST_SPAN, Profile

# A schedule fitted to the very peak of the durations fails as soon as that moves, so its promise must also hold with
# every task quicker or slower by these factors.
_DRIFTS = (1 / 1.2, 1 / 1.1, 1, 1.1, 1.2)
_MORE_READS_ALLOWED = 1.2
_WAIT_ALLOWED = 0.9
# For the slow tail: waits always grow, and by the time a task has been stuck for an hour they are this long.
SLOW_TAIL_WAIT = 30.0
_MULTIPLIERS = (1.02, 1.05, 1.1, 1.2, 1.5)
_SHORTEST_DELAY = 0.25
_HEAD_START_QUANTILES = (0.005, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5)


class Tuner:
    """Tries head starts, multipliers and first waits on the durations. `base` gives every other field."""

    def __init__(self, durations: Durations, base: Profile) -> None:
        self._durations, self._base = durations, base
        longest = max(min(2 * durations.quantile(0.9), base.deadline / 2), 2 * _SHORTEST_DELAY)
        shortest = max(durations.quantile(0.5) / 1000, _SHORTEST_DELAY)
        self._delays = sorted({two_digits(delay) for delay in np.geomspace(min(shortest, longest), longest, 127)})
        heads = {two_digits(durations.quantile(fraction)) for fraction in _HEAD_START_QUANTILES}
        self._heads = [0.0, *sorted(h for h in heads if 0.5 <= h < base.deadline / 2 and not durations.watched)]
        self._drifted = np.array([durations.stretched(factor) for factor in _DRIFTS])
        self._replay = cache(self._replay_anew)

    def sooner(self, now: Replay, most_load: float) -> Replay | None:
        """The least wait for about the same reads, and for at most `most_load` reads a task."""
        budget = now.reads_under(self._drifted) * _MORE_READS_ALLOWED
        most_load = min(most_load, now.load * _MORE_READS_ALLOWED)

        def affordable(it: Replay) -> bool:
            return it.load <= most_load and bool((it.reads_under(self._drifted) <= budget).all())

        return min(self._at_the_limit(affordable, self._delays), key=lambda it: it.wait, default=None)

    def cheaper(self, now: Replay, harmless_wait: float = 0) -> Replay | None:
        """The fewest reads that notice no later, on average and at the 95th percentile, or within `harmless_wait`."""
        wait, slow_wait = max(now.wait * _WAIT_ALLOWED, harmless_wait), max(now.slow_wait, 2 * harmless_wait)

        def in_time(it: Replay) -> bool:
            return it.wait_under(self._drifted).max() <= wait and it.slow_wait <= slow_wait

        return min(self._at_the_limit(in_time, self._delays[::-1]), key=lambda it: it.load, default=None)

    def _at_the_limit(self, allowed: Callable[[Replay], bool], delays: list[float]) -> Iterator[Replay]:
        """For each head start and multiplier, the first of the delays that is allowed."""
        for head in self._heads:
            for multiplier in _MULTIPLIERS:
                first = bisect.bisect_left(delays, True, key=lambda it: allowed(self._replay(head, it, multiplier)))
                if first < len(delays):
                    yield self._replay(head, delays[first], multiplier)

    def _replay_anew(self, head_start: float, delay: float, multiplier: float) -> Replay:
        schedule = {
            "head_start": head_start,
            "initial_delay": delay,
            "multiplier": multiplier,
            "max_delay": min(max(self._base.max_delay, SLOW_TAIL_WAIT, two_digits(4 * delay)), LONGEST_SPAN),
            "follow_up_interval": max(self._base.follow_up_interval, SLOW_TAIL_WAIT),
        }
        return Replay(self._base.model_copy(update=schedule), self._durations)
