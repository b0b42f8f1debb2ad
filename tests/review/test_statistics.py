"""The estimates, against truths that they never see."""

import itertools
import math
from random import Random
from statistics import fmean

import numpy as np
import pytest

from tasks_app.review.analysis import patterns
from tasks_app.review.analysis.durations import Durations
from tasks_app.review.analysis.factors import Factor, Kind
from tasks_app.review.analysis.replay import Replay
from tasks_app.review.analysis.statistics import Fisher, wilson
from tasks_app.review.analysis.tuning import Tuner
from tasks_app.rules import schedule
from tasks_app.rules.profile import Profile
from tests.support.past import REPLY_TIME, poll

RUNBOOK = Profile()


def lengths(median, spread=0.4, count=2000, seed=0):
    random = Random(seed)
    return [median * random.lognormvariate(0, spread) for _ in range(count)]


def seen(truths, profile=RUNBOOK, looked_for=lambda random: math.inf):
    """What the reads would have shown, with each task watched only so long."""
    random, spans = Random(1), []
    for seconds in truths:
        until = looked_for(random)
        times = [0, *(at for at in poll(profile, seconds, random) if at <= until)]
        spans.append((times[-2], times[-1] + REPLY_TIME) if times[-1] >= seconds else (times[-1], math.inf))
    return Durations(*np.array(spans).T, reply_time=REPLY_TIME)


def really(profile, truths):
    random = Random(2)
    reads = [poll(profile, seconds, random) for seconds in truths]
    return fmean(map(len, reads)), fmean(it[-1] + REPLY_TIME - true for it, true in zip(reads, truths, strict=True))


def test_durations_are_recovered_from_between_the_reads():
    truths = lengths(20)
    durations = seen(truths)
    for fraction in (0.1, 0.5, 0.9):
        assert durations.quantile(fraction) == pytest.approx(np.quantile(truths, fraction), rel=0.07)
    low, high = durations.quantile_bounds(0.5)
    assert low <= np.median(truths) <= high
    assert durations.observed_wait() == pytest.approx(really(RUNBOOK, truths)[1], rel=0.1)


def test_reads_with_no_jitter_do_not_draw_the_estimate_to_themselves():
    durations = seen(lengths(20), Profile(jitter=0))
    assert durations.below(21.5) - durations.below(20.2) < 0.1  # a read is at 20.9 s; the truth is 0.06


def test_unfinished_tasks_keep_the_estimate_from_flattering():
    truths = lengths(20, 0.6)
    durations = seen(truths, looked_for=lambda random: random.uniform(0, 70))
    assert durations.unfinished > 700
    assert durations.quantile(0.5) == pytest.approx(20, rel=0.1)


def test_tasks_that_never_finish_are_set_apart():
    durations = seen(lengths(20, count=190) + [math.inf] * 10)
    assert durations.never == pytest.approx(0.05, abs=0.002)
    assert durations.quantile(0.5) == pytest.approx(20, rel=0.15)


@pytest.mark.parametrize(
    "profile",
    [RUNBOOK, Profile(head_start=10, initial_delay=3, multiplier=1), Profile(deadline=25, follow_up_interval=10)],
)
def test_a_replay_agrees_with_polling_the_true_durations(profile):
    truths = lengths(20)
    replay = Replay(profile, seen(truths))
    assert (replay.reads, replay.wait) == pytest.approx(really(profile, truths), rel=0.1)


def test_a_replay_counts_finishes_after_the_last_read_as_missed():
    assert Replay(Profile(deadline=20, follow_up_for=0), seen(lengths(20))).missed == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("median", [3, 20, 200])
def test_tuned_schedules_keep_their_promise_on_other_tasks_and_spare_the_slow_tail(median):
    durations, later = seen(lengths(median)), lengths(median * 1.05, seed=5)
    tuner, now = Tuner(durations, RUNBOOK), Replay(RUNBOOK, durations)
    sooner, cheaper = tuner.sooner(now, math.inf).profile, tuner.cheaper(now).profile
    reads, wait = really(RUNBOOK, later)
    assert really(sooner, later)[0] <= 1.2 * reads and really(sooner, later)[1] < 0.8 * wait
    assert really(cheaper, later)[0] < reads and really(cheaper, later)[1] <= wait
    for profile in (sooner, cheaper):
        for deadline in (600, 86400):
            times = schedule.read_times(Profile(**profile.model_dump() | {"deadline": deadline}))
            first, second = itertools.islice((at for at in times if at > 3600), 2)
            assert second - first >= 29.9


def test_sooner_stays_inside_the_reads_that_the_rate_limit_leaves():
    durations = seen(lengths(20))
    assert Tuner(durations, RUNBOOK).sooner(Replay(RUNBOOK, durations), most_load=3).load <= 3


def test_the_tests_give_textbook_values():
    assert math.exp(Fisher(8).at_least(3, 4, 4, 8)) == pytest.approx(17 / 70)  # the lady tasting tea
    assert wilson(0, 10) == pytest.approx((0, 0.2775), abs=1e-4)


def test_among_hundreds_of_groups_chance_alone_rarely_makes_a_pattern():
    random, everyone = np.random.default_rng(0), np.ones(3000, dtype=bool)
    factors = [Factor(f"p{n}", Kind.VALUE, random.integers(0, n, 3000), [""] * n) for n in range(2, 40, 2)]
    tests = patterns.comparisons(factors, everyone)
    alarms = sum(bool(patterns.find(factors, everyone, random.random(3000) < 0.1, tests)) for _ in range(100))
    assert tests == 380 and alarms <= 5
