"""What was predicted for a change, beside what has been observed since."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tasks_app.common.durations import spoken
from tasks_app.config import words
from tasks_app.models import Change
from tasks_app.review import changes, runs
from tasks_app.review.analysis.durations import Durations
from tasks_app.review.analysis.history import History
from tasks_app.review.phrases import share, some
from tasks_app.review.questions import incidents, payloads, retries
from tasks_app.review.report import Measure

_MOST_TASKS = 2000
_EARLY = 20

Reading = tuple[float, float]  # a total, and the number that it is spread over


def _wait(history: History) -> Reading:
    durations = Durations.of(history, history.started)
    return (durations.observed_wait() * durations.finished, durations.finished) if durations else (0, 0)


def _among(values: list[bool]) -> Reading:
    return sum(values), len(values)


def _unclassified(history: History) -> Reading:
    codes, failures = retries.unclassified(history)
    return len(codes), failures


@dataclass(frozen=True)
class Gauge:
    """How one measure is read from a history, and shown."""

    label: str
    unit: str
    read: Callable[[History], Reading]
    spelled: Callable[[float], str] = share


GAUGES = {
    Measure.FALSE_TIMEOUTS: Gauge(
        "False timeouts", "successful task", lambda it: (it.false_timeout.sum(), it.succeeded.sum())
    ),
    Measure.READS: Gauge(
        "Reads a task", "finished task", lambda it: (it.reads[it.finished].sum(), it.finished.sum()), "{:.1f}".format
    ),
    Measure.WAIT: Gauge("From finish to notice", "finished task", _wait, spoken),
    Measure.READ_TIMEOUTS: Gauge("Reads that time out", "read", lambda it: it.timed_out_reads),
    Measure.THROTTLED: Gauge("Calls answered with 429", "call", lambda it: it.throttled_calls),
    Measure.UNACCEPTED_SUBMITS: Gauge(
        "Submits not accepted", "submit", lambda it: (it.unaccepted_submits.sum(), it.submits.sum())
    ),
    Measure.UNWATCHED: Gauge("Tasks left unread", "task", lambda it: (incidents.unwatched(it).sum(), it.started.sum())),
    Measure.ERRORS_KEPT: Gauge(
        "Failures with an error", "failure", lambda it: _among([each.has_error for each in payloads.failures_in(it)])
    ),
    Measure.CODES_KEPT: Gauge(
        "Failures with a code", "failure", lambda it: _among([each.has_code for each in payloads.failures_in(it)])
    ),
    Measure.UNCLASSIFIED: Gauge("Failures with no class", "failure", _unclassified),
    Measure.VAIN_RETRIES: Gauge(
        "Retries in vain", "retried attempt", lambda it: _among([not each.helped for each in retries.retries_in(it)])
    ),
}


@dataclass(frozen=True)
class Comparison:
    label: str
    before: str
    predicted: str
    observed: str  # blank while there is nothing to observe
    basis: str


def compare(change: Change) -> list[Comparison]:
    """Sets each forecast of an applied change beside what the tasks since then show."""
    proposal = changes.proposal_of(change)
    tasks = runs.tasks_of(change.provider, proposal.workload, change.at, change.undone_at)
    if change.profile:
        tasks = tasks.filter(profile_version__profile__name=change.profile)
    history, found = History(tasks, _MOST_TASKS), []
    # The quick tasks finish first, so early figures flatter.
    unfinished = int(np.sum(history.open))
    pending = f"; {unfinished:,} unfinished" if unfinished else ""
    for forecast in proposal.forecasts:
        if forecast.measure is Measure.UNKNOWN_WORDS:
            found.append(_words_left(change, forecast.before))
            continue
        gauge = GAUGES[forecast.measure]
        total, count = gauge.read(history) if history.size else (0, 0)
        basis = f"{'only ' if count < _EARLY else ''}{some(count, gauge.unit)} since{pending}"
        observed = gauge.spelled(total / count) if count else ""
        before, predicted = gauge.spelled(forecast.before), gauge.spelled(forecast.after)
        found.append(Comparison(gauge.label, before, predicted, observed, basis if count else f"no {gauge.unit} yet"))
    return found


def _words_left(change: Change, before: float) -> Comparison:
    left = words.tasks_under(change.provider, changes.proposal_of(change).edits[0].after[-1]).count()
    return Comparison("Tasks under the word", f"{before:,.0f}", "0", f"{left:,}", "now")
