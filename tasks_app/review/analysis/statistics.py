"""Small tests and intervals for counts, and round numbers for settings."""

import math

import numpy as np

from tasks_app.review.analysis.history import Floats, Ints
from tasks_app.rules.profile import LONGEST_SPAN

_Z = 1.96
_ROUND_SECONDS = (
    *(1, 2, 3, 5, 8, 10, 15, 20, 30, 45),
    *(60 * minutes for minutes in (1, 1.5, 2, 3, 5, 8, 10, 15, 20, 30, 45)),
    *(3600 * hours for hours in (1, 1.5, 2, 3, 4, 6, 8, 12, 18, 24, 36)),
)


def wilson(hits: int, tries: int) -> tuple[float, float]:
    """The 95% interval of a rate."""
    middle, spread = hits + _Z**2 / 2, _Z * math.sqrt(hits * (tries - hits) / tries + _Z**2 / 4)
    return max((middle - spread) / (tries + _Z**2), 0), min((middle + spread) / (tries + _Z**2), 1)


class Fisher:
    """Fisher's exact test, one-sided, for up to `most` tasks. Chances are logarithms, since they can be tiny."""

    def __init__(self, most: int) -> None:
        self._factorials = np.concatenate([[0], np.log(np.arange(1, most + 1)).cumsum()])

    def exactly(self, hits: Ints, size: Ints | int, all_hits: int, everyone: int) -> Floats:
        ways = self._choose(all_hits, hits) + self._choose(everyone - all_hits, size - hits)
        return ways - self._choose(everyone, size)

    def at_least(self, hits: int, size: int, all_hits: int, everyone: int) -> float:
        """The log of the chance that a group of this size, drawn blindly, has this many of the hits or more."""
        counts = np.arange(hits, min(size, all_hits) + 1)
        return float(np.logaddexp.reduce(self.exactly(counts, size, all_hits, everyone)))

    def _choose(self, total: Ints | int, taken: Ints | int) -> Floats:
        return self._factorials[total] - self._factorials[taken] - self._factorials[total - taken]


def two_digits(number: float) -> float:
    return float(f"{number:.2g}")


def round_up(seconds: float) -> float:
    """The next length of time that a person would choose, such as 45 s or 2 h."""
    days = 86400 * math.ceil(seconds / 86400)
    rounded = next((each for each in _ROUND_SECONDS if each >= seconds), days)
    return float(min(rounded, LONGEST_SPAN))
