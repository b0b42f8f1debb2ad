"""How long tasks take, when all that is known of each is "between these two reads" or "longer than this".

This is Turnbull's estimate, found by expectation-maximisation on narrow bins. Light smoothing between steps settles
what the reads cannot: where within a gap that all tasks share the finishes lie.
"""

from functools import cached_property

import numpy as np

from tasks_app.review.analysis.history import Floats, History, Ints, Mask

_BIN_RATIO = 1.015
_PRECISION = 0.002  # seconds; SQLite works times out to the millisecond
_SMOOTHING = 0.4
_STEPS, _STEPS_FROM_NEARBY = 100, 30
_RESAMPLES, _STRETCHES = 40, 20


def _kernel(rough_durations: Floats) -> Floats:
    """The Gaussian weights that smooth the bins.

    They are wider for fewer tasks, whose estimate would otherwise be a handful of spikes.
    """
    quartiles = np.quantile(np.log(rough_durations), (0.25, 0.75))
    width = _SMOOTHING * np.clip(np.ptp(quartiles), 0.3, 1) * len(rough_durations) ** -0.25 / np.log(_BIN_RATIO)
    weights = np.exp(-((np.arange(-int(3 * width) - 1, int(3 * width) + 2) / width) ** 2) / 2)
    return weights / weights.sum()


class Durations:
    """The estimated distribution of durations, as a `mass` for each bin between `edges`.

    Each task finished between its `low` and its `high`, which is infinite if no finish was seen. They are in order of
    arrival, and at least one must have finished.
    """

    def __init__(self, low: Floats, high: Floats, *, reply_time: float = 0, watched: bool = False) -> None:
        self.low, self.high, self.reply_time = low, high, reply_time
        self.watched = watched  # counted from the start of watching, which begins with a read and has no head start
        seen = np.isfinite(high)
        self.finished, self.unfinished = int(seen.sum()), int((~seen).sum())
        first, last = high[seen].min() / 8, high[seen].max()
        bins = int(np.log(last / first) / np.log(_BIN_RATIO))
        self.edges = np.concatenate([[0], np.geomspace(first, last, bins)])
        # One more slot after the bins stands for "longer than any finish that was seen".
        # A read must end one span exactly where it starts another, or the estimate piles up in their overlap. So it
        # counts as made halfway through its reply time, and at the nearest edge.
        middles = (self.edges[:-1] + self.edges[1:]) / 2
        starts = np.searchsorted(middles, low + (low > 0) * reply_time / 2).clip(max=bins - seen)
        stops = np.where(seen, np.searchsorted(middles, high - reply_time / 2).clip(min=starts + 1), bins + 1)
        # Tasks with the same start and stop are counted together. The pair is packed into one number to find them.
        spans, self._span_of_task = np.unique(starts * (bins + 2) + stops, return_inverse=True)
        self._starts, self._stops = np.divmod(spans, bins + 2)
        self._kernel = _kernel((low[seen] + high[seen]) / 2)
        even = np.append(np.diff(self.edges), last) / (2 * last)
        self._fitted = self._fit(np.bincount(self._span_of_task), even, _STEPS)
        self.mass = self._fitted[:-1] / self._fitted[:-1].sum()  # of the tasks that finish
        self.never = float(self._fitted[-1])
        self._cumulative = np.concatenate([[0], self.mass.cumsum()])

    @classmethod
    def of(cls, history: History, chosen: Mask, least: int = 1) -> "Durations | None":
        """Estimates from the submitted tasks, or else from watched ones that had not finished when watching began.

        None unless `least` of them finished.
        """
        for kind, watched in ((~history.watched, False), (history.watched & (history.low > 0), True)):
            tasks = chosen & history.started & kind & ~history.was_lost
            if (tasks & history.finished).sum() >= least:
                return cls(history.low[tasks], history.high[tasks], reply_time=history.reply_time, watched=watched)
        return None

    def _fit(self, counts: Floats | Ints, mass: Floats, steps: int) -> Floats:
        for _ in range(steps):
            mass = self._share_out(counts, mass)
            mirrored = np.pad(mass[1:-1], len(self._kernel) // 2, "symmetric")
            mass[1:-1] = np.convolve(mirrored, self._kernel, "valid")
        return self._share_out(counts, mass)

    def _share_out(self, counts: Floats | Ints, mass: Floats) -> Floats:
        """Spreads each task over the bins that it may have finished in, in proportion to their mass so far."""
        mass = mass + 1e-12
        below, size = np.concatenate([[0], mass.cumsum()]), len(mass) + 1
        weights = counts / (below[self._stops] - below[self._starts])
        steps = np.bincount(self._starts, weights, size) - np.bincount(self._stops, weights, size)
        return (mass * steps.cumsum()[:-1]).clip(0) / counts.sum()

    @cached_property
    def resampled(self) -> Floats:
        """Other masses that the evidence would allow, one to a row.

        Whole stretches of time are drawn rather than single tasks, since tasks that arrive together are alike.
        """
        random, tasks = np.random.default_rng(0), len(self._span_of_task)
        stretch = np.arange(tasks) * _STRETCHES // tasks
        rows = []
        for weights in random.dirichlet(np.ones(_STRETCHES), _RESAMPLES):
            mass = self._fit(np.bincount(self._span_of_task, weights[stretch]), self._fitted, _STEPS_FROM_NEARBY)
            rows.append(mass[:-1] / mass[:-1].sum())
        return np.array(rows)

    def stretched(self, factor: float) -> Floats:
        """The mass if every task took this many times as long, up to the longest seen."""
        return np.diff(np.append(self.below(self.edges[:-1] / factor), 1))

    def below(self, seconds: Floats | float) -> Floats:
        """The share of finishing tasks that take at most this long."""
        return np.asarray(np.interp(seconds, self.edges, self._cumulative))

    def quantile(self, fraction: float) -> float:
        return float(np.interp(fraction, self._cumulative, self.edges))

    def quantile_bounds(self, fraction: float) -> tuple[float, float]:
        """The range for a quantile that the finished tasks' reads allow, with no estimate at all."""
        seen = np.isfinite(self.high)
        return float(np.quantile(self.low[seen], fraction)), float(np.quantile(self.high[seen], fraction))

    def stated_quantile(self, fraction: float) -> float:
        """A quantile for people to read: kept within what the reads allow, which smoothing can overstep."""
        return float(np.clip(self.quantile(fraction), *self.quantile_bounds(fraction)))

    def longer_than(self, seconds: float, low: Floats, high: Floats) -> float:
        """How many of these finished tasks can be expected to have taken longer."""
        high = np.maximum(high - self.reply_time, low)  # the provider had answered before its reply arrived
        unsure = (low < seconds - _PRECISION) & (seconds < high)
        top, bottom = self.below(high[unsure]), self.below(low[unsure])
        chances = (top - self.below(seconds)) / (top - bottom).clip(1e-12)
        surely = (low >= seconds - _PRECISION).sum()
        return float(surely + chances.sum())

    def observed_wait(self) -> float:
        """The mean time from finish to notice under the reads that were really made."""
        seen = np.isfinite(self.high)
        low, high = self.low[seen], self.high[seen]
        moments = np.concatenate([[0], (self.mass * (self.edges[:-1] + self.edges[1:]) / 2).cumsum()])
        moment = np.interp(high, self.edges, moments) - np.interp(low, self.edges, moments)
        finishes = (moment / (self.below(high) - self.below(low)).clip(1e-12)).clip(low, high)
        return float((high - finishes).mean())
