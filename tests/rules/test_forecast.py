import heapq
from random import Random

import pytest

from tasks_app.rules.forecast import Forecast, Pace, pace, places


def test_tasks_go_in_rounds_as_each_place_comes_free():
    three = places(3, ages=[20, 90], lengths=[100] * 5)
    assert [three.wait(rank) for rank in range(1, 8)] == [0, 10, 80, 100, 110, 180, 200]
    assert three.per_second == 0.03


def test_a_job_that_has_outlasted_the_short_ones_is_taken_for_a_long_one():
    assert places(1, ages=[50], lengths=[10, 10, 100, 100]).wait(1) == 50


def test_where_more_run_than_the_cap_allows_the_first_endings_free_nothing():
    assert places(1, ages=[90, 50, 10], lengths=[100]).wait(1) == 90


def test_a_stuck_job_takes_its_place_out_of_the_count():
    assert places(2, ages=[10, 500], lengths=[100]).wait(2) == 190
    assert places(2, ages=[400, 500], lengths=[100]) is None


def test_there_is_no_forecast_before_a_job_has_ended():
    assert places(5, ages=[10], lengths=[]) is None


@pytest.mark.parametrize(
    ("accepted_ago", "per_second"),
    [
        ([0, 10, 20, 30], 0.1),
        ([30, 40, 50, 60], 0.05),  # the time since the last counts
        ([0, 10, 20, 2000, 2010, 2020], 0.1),  # but not an outage that is over
        ([0, 300, 600, 900], 1 / 300),
        ([500, 510, 520], None),
        ([0, 10], None),
        ([0, 0, 0], None),
    ],
)
def test_the_pace_is_that_since_the_last_standstill(accepted_ago, per_second):
    assert pace(accepted_ago, lengths=[5]) == (per_second and Pace(per_second))


def test_the_tightest_limit_decides_and_nothing_goes_before_the_provider_said():
    forecast = Forecast([places(10, [], [100]), Pace(0.5)], not_before=5)
    assert [forecast.wait(rank) for rank in (1, 10, 11)] == [5, 20, 100]


@pytest.mark.parametrize("seed", range(20))
def test_a_long_backlog_of_uneven_jobs_is_foreseen_to_within_a_fifth(seed):
    random = Random(seed)
    most, spread = random.randint(1, 30), random.uniform(0, 0.6)
    jobs, free_at = [], [0] * most
    for _ in range(800):
        start = heapq.heappop(free_at)
        jobs.append((start, start + random.lognormvariate(4, spread)))
        heapq.heappush(free_at, jobs[-1][1])
    now = jobs[249][0]
    ages, lengths = [now - a for a, b in jobs if a <= now < b], [b - a for a, b in jobs if b <= now]
    waits = [places(most, ages, lengths).wait(rank) for rank in (1, 2, most, most + 1, 550)]
    assert waits[0] <= waits[1] and waits[2] <= waits[3]
    assert waits[-1] == pytest.approx(jobs[-1][0] - now, rel=0.2)
