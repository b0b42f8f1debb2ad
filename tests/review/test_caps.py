"""Caps on running jobs, found from refusals though every finish is noticed late."""

import heapq
import math
from random import Random

import numpy as np
import pytest

from tasks_app.review.analysis import caps
from tasks_app.review.analysis.occupancy import Jobs, Refusals
from tasks_app.rules import schedule
from tasks_app.rules.profile import Profile
from tests.support import past

REPLY = 0.1


def played(refuses, seconds, *, count=150, apart=0, workloads=("",), lag=0, seed=0):
    """A plain queue in front of `refuses(now, workload, jobs)`, where a job is its start, its end and its workload.

    Far quicker than the engine. Orders come `apart` seconds apart on average, and reads show a finish `lag` late.
    """
    random, profile, true_jobs, jobs, refusals = Random(seed), Profile(), [], [], []
    turns = [(0, workload, count // len(workloads), 0, 0) for workload in workloads]
    while turns:
        now, workload, left, refused, ordered_at = heapq.heappop(turns)
        if refuses(now, workload, true_jobs):
            refusals.append((workload, left, now - REPLY / 2, now + REPLY / 2))
            noticed = min((job[-1] for job in jobs if job[-1] > now), default=math.inf)
            again = min(now + schedule.jittered_wait(profile, refused, random), noticed) + REPLY
            heapq.heappush(turns, (again, workload, left, refused + 1, ordered_at))
            continue
        takes, accepted = seconds * random.lognormvariate(0, 0.4), now + REPLY / 2
        true_jobs.append((now, now + takes, workload))
        *_, unfinished, ended = [math.nan, *past.poll(profile, takes + lag, random)]
        jobs.append((workload, now - REPLY / 2, accepted, accepted + unfinished, accepted + ended + REPLY))
        ordered_at += apart * random.expovariate(1)
        if left > 1:
            heapq.heappush(turns, (max(now + REPLY / 4, ordered_at), workload, left - 1, 0, ordered_at))
    return Jobs(*map(np.array, zip(*jobs, strict=True))), Refusals(*map(np.array, zip(*refusals, strict=True)))


def capped(most=math.inf, **most_of):
    def refuses(now, workload, jobs):
        running = [kind for _, end, kind in jobs if end > now]
        return len(running) >= most or running.count(workload) >= most_of.get(workload, math.inf)

    return refuses


def sliding_window(most, seconds=60):
    return lambda now, workload, jobs: sum(start > now - seconds for start, *_ in jobs) >= most


def fixed_window(most):
    return lambda now, workload, jobs: sum(start // 60 == now // 60 for start, *_ in jobs) >= most


def token_bucket(a_minute, size):
    return lambda now, workload, jobs: len(jobs) + 1 > size + now * a_minute / 60


def by_chance(chance, seed):
    random = Random(seed)
    return lambda *_: random.random() < chance


def known(history):
    return {cap.workload: cap.lowest for cap in caps.find(*history) if cap.is_known}


@pytest.mark.parametrize("seconds", [8, 25, 120, 900])
@pytest.mark.parametrize("most", [1, 2, 5, 20, 50])
def test_a_backlog_shows_the_true_cap(most, seconds):
    assert known(played(capped(most), seconds, count=30 + 3 * most)) == {"": most}


@pytest.mark.parametrize("seed", range(3))
def test_the_cap_shows_through_a_light_load_lagging_reads_and_stray_refusals(seed):
    full, stray = capped(5), by_chance(0.02, seed)
    assert known(played(full, 60, apart=15, seed=seed)) == {"": 5}
    assert known(played(full, 120, lag=2, seed=seed)) == {"": 5}
    assert known(played(lambda *asked: full(*asked) or stray(), 120, seed=seed)) == {"": 5}


@pytest.mark.parametrize("seconds", [3, 25, 120])
def test_a_cap_that_the_reads_leave_open_is_never_given_a_wrong_number(seconds):
    assert known(played(capped(5), seconds, lag=2)) in ({}, {"": 5})
    assert known(played(capped(50), seconds, count=400, apart=seconds / 45)) in ({}, {"": 50})


@pytest.mark.parametrize(
    ("refuses", "expected"),
    [(capped(video=3), {"video": 3}), (capped(6), {"": 6}), (capped(8, video=3), {"": 8, "video": 3})],
)
def test_a_workloads_own_cap_is_told_from_the_providers(refuses, expected):
    assert known(played(refuses, 60, workloads=("image", "video"))) == expected


def test_two_workloads_caps_are_not_taken_for_their_sum():
    assert known(played(capped(image=5, video=3), 60, workloads=("image", "video"))) == {"video": 3}


@pytest.mark.parametrize("seconds", [8, 25, 60, 420])
@pytest.mark.parametrize("limit", [sliding_window(10), fixed_window(10), token_bucket(20, 20), token_bucket(20, 1)])
def test_a_rate_limit_is_no_cap(limit, seconds):
    assert known(played(limit, seconds, seed=3)) == {}


@pytest.mark.parametrize("chance", [0.05, 0.3, 0.6])
def test_refusals_by_chance_or_in_an_outage_are_no_cap(chance):
    assert known(played(by_chance(chance, 1), 60, apart=6)) == {}
    assert known(played(lambda now, *_: 100 < now < 100 + 3000 * chance, 5000, count=30, apart=10)) == {}
