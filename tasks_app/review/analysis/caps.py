"""The caps on running jobs that a provider's refusals show.

A cap is at least the number that were surely running once a submit was accepted, and at most the number that can have
been running when one was refused. Where those two meet, it is known exactly.
"""

from collections import Counter
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from tasks_app.review.analysis.history import Ints, Mask
from tasks_app.review.analysis.occupancy import Jobs, Refusals

FEWEST_RUNS = 3  # of refusals, with an acceptance between each and the next
_EXCEPTIONS = 0.1  # for each run, since a provider's reads can lag and it can have a bad minute
_TO_RULE_OUT = 0.3  # the exceptions for each run that a number needs, where every number has some
_WIDEST_RANGE = 1.5  # the highest cap that fits, over the lowest
_REFUSED_WHEN_FULL = 0.25  # the least share; below it, refusals are more likely to have come by chance
_RATE_WINDOWS = (1, 10, 60)  # seconds
_MOST_WORKLOADS = 12


@dataclass(frozen=True)
class Cap:
    """A cap on running jobs, as the range of numbers that fit the evidence."""

    lowest: int  # that fits
    highest: int
    refusals: Refusals  # those that it explains
    runs: int
    workload: str = ""  # blank for the provider's own
    rival: "Cap | None" = None  # a workload's lower cap, which would explain some of the same refusals

    @property
    def is_known(self) -> bool:
        return self.lowest == self.highest and self.rival is None


def find(jobs: Jobs, refusals: Refusals, may_be_the_rate: Mask | None = None) -> list[Cap]:
    """The caps that the refusals show, with the provider's own first.

    Refusals that may be a rate limit's are not used as evidence.
    """
    evidence = refusals if may_be_the_rate is None else refusals[~may_be_the_rate]
    return _with_their_refusals(_caps_from(jobs, evidence), jobs, refusals)


def _with_their_refusals(caps: list[Cap], jobs: Jobs, refusals: Refusals) -> list[Cap]:
    """Gives each refusal to one cap that can have been reached then, its workload's own first."""
    shared_out: list[Cap] = []
    for cap in reversed(caps):
        alike = jobs[jobs.workload == cap.workload] if cap.workload else jobs
        its_own = alike.most_running_at(refusals) >= cap.lowest
        if cap.workload:
            its_own &= refusals.workload == cap.workload
        shared_out.insert(0, replace(cap, refusals=refusals[its_own]))
        refusals = refusals[~its_own]
    return shared_out


def _caps_from(jobs: Jobs, refusals: Refusals) -> list[Cap]:
    """Looks for a cap on each workload, and then for one on all jobs among the refusals that are left."""
    if not (len(jobs) and len(refusals)):
        return []
    peak = jobs.fewest_running_once_accepted().max(initial=0)
    own: list[Cap] = []
    rivals: list[Cap] = []
    for workload, _ in Counter(filter(None, refusals.workload)).most_common(_MOST_WORKLOADS):
        alike, refused = jobs[jobs.workload == workload], refusals[refusals.workload == workload]
        if alike.fewest_running_once_accepted().max(initial=0) == peak:
            continue  # it has had all the places that there are
        # Only a refusal while the provider had a free place shows that the cap is the workload's own.
        below_peak = refused[jobs.most_running_at(refused) < peak]
        fits = filter(None, (_cap_on(alike, refused), _cap_on(alike, below_peak)))
        if cap := max(fits, key=attrgetter("is_known"), default=None):
            group = own if len(below_peak) >= FEWEST_RUNS else rivals
            group.append(replace(cap, workload=workload))
    unexplained = refusals[~np.isin(refusals.workload, [cap.workload for cap in own])]
    shared = _cap_on(jobs, unexplained)
    if shared is None:
        return own
    return [replace(shared, rival=rivals[0] if rivals else None), *own]


def _cap_on(jobs: Jobs, refusals: Refusals) -> Cap | None:
    """The cap that fits these jobs and refusals, unless a limit on the rate of submits would fit as well."""
    if not (cap := _fit(jobs, refusals)):
        return None
    # To a rate limit, a submit is like a job that runs for just the limit's window.
    accepted = jobs[~np.isnan(jobs.accepted)]
    for window in _RATE_WINDOWS:
        submits = replace(accepted, unfinished=accepted.sent + window, ended=accepted.accepted + window)
        if _fit(submits, refusals):
            return None
    return cap


def _fit(jobs: Jobs, refusals: Refusals) -> Cap | None:
    """Tries every number as the cap, and keeps those that few refusals and acceptances contradict."""
    at_refusals, at_acceptances = jobs.most_running_at(refusals), jobs.fewest_running_once_accepted()
    at_runs = _lowest_of_each_run(jobs, refusals, at_refusals)
    if len(at_runs) < FEWEST_RUNS:
        return None
    caps = np.arange(1, at_runs.max() + 1)
    refused_below = np.searchsorted(np.sort(at_runs), caps)
    accepted_above = len(at_acceptances) - np.searchsorted(np.sort(at_acceptances), caps, "right")
    exceptions = refused_below + accepted_above
    if not caps.size or exceptions.min() > _EXCEPTIONS * len(at_runs):
        return None
    one_fits_exactly = exceptions.min() == 0
    tolerated = 0 if one_fits_exactly else _TO_RULE_OUT * len(at_runs)
    fitting = caps[exceptions <= tolerated]
    if fitting.max() > _WIDEST_RANGE * fitting.min():
        return None
    explained = refusals[at_refusals >= fitting.min()]
    # Each of these counts itself, so the provider can have been full only if there are more than the cap.
    as_submits = Refusals(jobs.workload, np.zeros(len(jobs), dtype=int), jobs.sent, jobs.sent)
    accepted_if_full = (jobs.most_running_at(as_submits) > fitting.min()).sum()
    if len(explained) < _REFUSED_WHEN_FULL * (len(explained) + accepted_if_full):
        return None
    return Cap(int(fitting.min()), int(fitting.max()), explained, len(at_runs))


def _lowest_of_each_run(jobs: Jobs, refusals: Refusals, running: Ints) -> Ints:
    """The fewest jobs running at any refusal of each run.

    Refusals with no acceptance between them are one run, so that an outage is one exception, however long.
    """
    runs, run_of = np.unique(np.searchsorted(np.sort(jobs.sent), refusals.sent), return_inverse=True)
    lowest = np.full(len(runs), len(jobs))
    np.minimum.at(lowest, run_of, running)
    return lowest
