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
    """The provider's own comes first, if it has one. Refusals that may be a rate limit's are no evidence of one."""
    evidence = refusals if may_be_the_rate is None else refusals[~may_be_the_rate]
    return _with_their_refusals(_caps_from(jobs, evidence), jobs, refusals)


def _with_their_refusals(caps: list[Cap], jobs: Jobs, refusals: Refusals) -> list[Cap]:
    """Each refusal goes to one cap that can have been reached then, its workload's own first."""
    shared_out: list[Cap] = []
    for cap in reversed(caps):
        alike = jobs[jobs.workload == cap.workload] if cap.workload else jobs
        its_own = alike.most_running_at(refusals) >= cap.lowest
        its_own &= refusals.workload == cap.workload if cap.workload else True
        shared_out.insert(0, replace(cap, refusals=refusals[its_own]))
        refusals = refusals[~its_own]
    return shared_out


def _caps_from(jobs: Jobs, refusals: Refusals) -> list[Cap]:
    if not (len(jobs) and len(refusals)):
        return []
    peak = jobs.fewest_running_once_accepted().max(initial=0)
    own: list[Cap] = []
    rivals: list[Cap] = []
    for workload, _ in Counter(filter(None, refusals.workload)).most_common(_MOST_WORKLOADS):
        alike, refused = jobs[jobs.workload == workload], refusals[refusals.workload == workload]
        if alike.fewest_running_once_accepted().max(initial=0) == peak:
            continue  # it has had all the places that there are
        # Only a refusal while the provider had room shows that the cap is the workload's own.
        with_room = refused[jobs.most_running_at(refused) < peak]
        fits = filter(None, (_cap_on(alike, refused), _cap_on(alike, with_room)))
        if cap := max(fits, key=attrgetter("is_known"), default=None):
            (own if len(with_room) >= FEWEST_RUNS else rivals).append(replace(cap, workload=workload))
    unexplained = refusals[~np.isin(refusals.workload, [cap.workload for cap in own])]
    shared = _cap_on(jobs, unexplained)
    return [*([replace(shared, rival=next(iter(rivals), None))] if shared else []), *own]


def _cap_on(jobs: Jobs, refusals: Refusals) -> Cap | None:
    """None if a limit on the rate of submits would explain the refusals as well."""
    if not (cap := _fit(jobs, refusals)):
        return None
    # To a rate limit, a submit is like a job that runs for just the limit's window.
    as_rates = (replace(jobs, unfinished=jobs.sent + it, ended=jobs.accepted + it) for it in _RATE_WINDOWS)
    return None if any(_fit(submits[~np.isnan(jobs.accepted)], refusals) for submits in as_rates) else cap


def _fit(jobs: Jobs, refusals: Refusals) -> Cap | None:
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
    fitting = caps[exceptions <= (_TO_RULE_OUT * len(at_runs) if exceptions.all() else 0)]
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
    """Refusals with no acceptance between them count as one, so that an outage is one exception, however long."""
    runs, run_of = np.unique(np.searchsorted(np.sort(jobs.sent), refusals.sent), return_inverse=True)
    lowest = np.full(len(runs), len(jobs))
    np.minimum.at(lowest, run_of, running)
    return lowest
