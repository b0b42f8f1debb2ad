"""The groups in which something bad happens more often than chance explains.

Each group is tested against all other tasks, with Bonferroni's correction for the number of groups. One cause makes
many groups stand out (a broken model, its users, their prompts), so the factor that explains most is taken first, and
the others are tested again on the tasks that remain.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from tasks_app.review.analysis.factors import Factor
from tasks_app.review.analysis.history import Ints, Mask
from tasks_app.review.analysis.statistics import Fisher

FALSE_ALARMS = 0.05  # the chance of any pattern at all, where there is none
SMALLEST_GROUP = 5
FEWEST_HITS = 5  # fewer can be one person's bad minute
_LEAST_ODDS_RATIO = 2  # among very many tasks, a difference can be certain and still not matter
_RATE_THAT_MATTERS = 0.1  # or twice the rate of all tasks
_MOST_PATTERNS = 30
_OVERLAP = 0.8


@dataclass
class Pattern:
    """One group of a factor that stands out."""

    factor: Factor
    code: int
    log_p: float
    rate_elsewhere: float
    # Groups that stand out only because of this one's tasks. The evidence may not say which is the cause.
    companions: list["Pattern"] = field(default_factory=list)

    @property
    def members(self) -> Mask:
        return self.factor.codes == self.code

    def __str__(self) -> str:
        return self.factor.phrase(self.code)


def comparisons(factors: list[Factor], among: Mask) -> int:
    """How many groups are large enough to be tested."""
    return sum(int(_testable(_count(factor, among), int(among.sum())).sum()) for factor in factors)


def find(factors: list[Factor], among: Mask, bad: Mask, all_comparisons: int) -> list[Pattern]:
    """The groups, of the tasks `among`, in which `bad` is commoner than chance explains."""
    fisher, log_threshold = Fisher(len(among)), math.log(FALSE_ALARMS / max(all_comparisons, 1))
    found: list[Pattern] = []
    at_first: list[Pattern] = []
    remaining, bad = among.copy(), bad & among
    least_rate = min(2 * bad.sum() / among.sum(), _RATE_THAT_MATTERS)
    while len(found) < _MOST_PATTERNS:
        rivals = [_standing_out(factor, remaining, bad, fisher, log_threshold, least_rate) for factor in factors]
        at_first = at_first or [pattern for patterns in rivals for pattern in patterns]
        best = max(rivals, key=lambda patterns: sum(log_threshold - it.log_p for it in patterns))
        if not best:
            break
        found += best
        remaining &= ~np.isin(best[0].factor.codes, [pattern.code for pattern in best])
    taken = {(pattern.factor, pattern.code) for pattern in found}
    others = [(it, np.flatnonzero(it.members & bad)) for it in at_first if (it.factor, it.code) not in taken]
    others.sort(key=lambda other: other[0].log_p)
    for pattern in found:
        members = pattern.members
        pattern.companions = [other for other, hits in others if members[hits].mean() >= _OVERLAP]
    return found[:_MOST_PATTERNS]


def _count(factor: Factor, tasks: Mask) -> Ints:
    return np.bincount(factor.codes[tasks], minlength=len(factor.labels) + 1)[:-1]


def _testable(sizes: Ints, everyone: int) -> Mask:
    return (sizes >= SMALLEST_GROUP) & (everyone - sizes >= SMALLEST_GROUP)


def _standing_out(
    factor: Factor, among: Mask, bad: Mask, fisher: Fisher, log_threshold: float, least_rate: float
) -> list[Pattern]:
    """The groups of one factor that stand out, the strongest first.

    Each is set aside before the next is tested, so that it cannot hide a weaker one.
    """
    sizes, hits = _count(factor, among), _count(factor, among & bad)
    everyone, all_hits = int(among.sum()), int((among & bad).sum())
    found: list[Pattern] = []
    while len(found) < _MOST_PATTERNS:
        other_hits, other_sizes = all_hits - hits, everyone - sizes
        matters = hits * (other_sizes - other_hits) > _LEAST_ODDS_RATIO * other_hits * (sizes - hits)
        matters &= hits >= np.maximum(least_rate * sizes, FEWEST_HITS)
        codes = np.flatnonzero(matters & _testable(sizes, everyone))
        # The tail's first term is cheap, and rules most groups out.
        codes = codes[fisher.exactly(hits[codes], sizes[codes], all_hits, everyone) < log_threshold]
        chances = [(fisher.at_least(hits[code], sizes[code], all_hits, everyone), int(code)) for code in codes]
        log_p, code = min(chances, default=(0.0, 0))
        if log_p >= log_threshold:
            break
        everyone, all_hits = everyone - int(sizes[code]), all_hits - int(hits[code])
        sizes[code] = hits[code] = 0
        found.append(Pattern(factor, code, log_p, 0))
    for pattern in found:
        pattern.rate_elsewhere = all_hits / everyone
    return found
