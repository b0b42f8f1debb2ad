"""What a profile would have meant for tasks of the durations seen."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from tasks_app.review.analysis.durations import Durations
from tasks_app.review.analysis.history import Floats
from tasks_app.rules import schedule
from tasks_app.rules.profile import SHORTEST_WAIT, Profile

_MOST_READS = 20_000  # a task that would need more counts as not seen to finish
_RUNS = 8
# Fixed, so that two profiles get the same jitter. Each read has one draw from every eighth of its range.
_DRAWS = (np.random.default_rng(0).permuted(np.tile(np.arange(_RUNS), (_MOST_READS, 1)), axis=1).T + 0.5) / _RUNS


def reads_until(profile: Profile, seconds: float) -> Floats:
    """The schedule's read times, up to the first that is past `seconds`."""
    times = []
    for at in islice(schedule.read_times(profile), _MOST_READS):
        times.append(at)
        if at > seconds:
            break
    return np.array(times)


def _runs(profile: Profile, durations: Durations) -> Floats:
    """Read times with jitter and reply times, one run to a row."""
    if durations.watched:
        profile = profile.model_copy(update={"head_start": 0})
    times = reads_until(profile, durations.edges[-1] / (1 - profile.jitter))
    close, later = times[times < profile.deadline], times[times >= profile.deadline]
    waits = np.diff(close, prepend=profile.head_start)
    shortest = np.maximum(waits * (1 - profile.jitter), SHORTEST_WAIT)
    longest = np.minimum(waits * (1 + profile.jitter), np.maximum(waits, profile.max_delay))
    drawn = shortest + (longest - shortest) * _DRAWS[:, : len(waits)] + durations.reply_time
    close = np.minimum(profile.head_start - durations.reply_time + drawn.cumsum(axis=1), profile.deadline)
    return np.hstack([close, np.tile(later, (_RUNS, 1))])


@dataclass
class Replay:
    """A profile's schedule, simulated on the durations. Every figure is for the tasks that finish.

    `reads` is the mean number of reads a task, and `wait` the mean time from a finish to the read that notices it.
    """

    profile: Profile
    durations: Durations

    def __post_init__(self) -> None:
        edges = self.durations.edges
        finishes = edges[:-1] + np.diff(edges) * _DRAWS[:, -len(edges) + 1 :]
        self._reads, self._waits = np.empty_like(finishes), np.empty_like(finishes)
        for run, times in enumerate(_runs(self.profile, self.durations)):
            times = times[np.diff(times, prepend=0) > 0]  # reads pushed past the deadline are the one read at it
            noticing = np.searchsorted(times, finishes[run]).clip(max=len(times) - 1)
            self._reads[run] = noticing + 1 + self.durations.watched
            self._waits[run] = times[noticing] - finishes[run]
        self._noticed = self._waits >= 0
        self._waits = (self._waits + self.durations.reply_time) * self._noticed
        self.reads = float(self.reads_under(self.durations.mass))
        self.wait = float(self.wait_under(self.durations.mass))

    def reads_under(self, mass: Floats) -> Floats:
        return mass @ self._reads.mean(axis=0)

    def wait_under(self, mass: Floats) -> Floats:
        return (mass @ self._waits.mean(axis=0)) / np.maximum(mass @ self._noticed.mean(axis=0), 1e-12)

    @cached_property
    def slow_wait(self) -> float:
        """The 95th percentile of the time from a finish to its notice."""
        weights = (self.durations.mass * self._noticed).ravel() + 1e-15
        return float(np.quantile(self._waits.ravel(), 0.95, weights=weights, method="inverted_cdf"))

    @property
    def missed(self) -> float:
        """The share that would finish after the last read."""
        return float(self.durations.mass @ (~self._noticed).mean(axis=0))

    @property
    def load(self) -> float:
        """Reads a task, counting the tasks that never finish at the profile's cap."""
        never = self.durations.never
        return self.reads * (1 - never) + never * schedule.most_reads(self.profile)
