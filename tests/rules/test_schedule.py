from itertools import islice
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasks_app.common.errors import Invalid
from tasks_app.rules import schedule
from tasks_app.rules.profile import BUILT_IN_PROFILES, SHORTEST_WAIT, Profile

profiles = st.builds(
    Profile,
    head_start=st.floats(0, 100),
    initial_delay=st.floats(0.1, 100),
    multiplier=st.one_of(st.just(1), st.floats(1, 1.001), st.floats(1, 100)),
    max_delay=st.floats(0.1, 100),
    jitter=st.floats(0, 0.99),
    deadline=st.floats(1, 500),
    read_timeout=st.just(0.5),
    follow_up_interval=st.floats(0.1, 500),
    follow_up_for=st.floats(0, 500),
)


class AlwaysSoonest(Random):
    def uniform(self, low, high):
        return low


@given(profiles, st.integers(1, 10**9), st.integers(0, 10**6), st.randoms(use_true_random=False))
def test_every_later_wait_is_within_the_floor_and_the_cap(profile, waits, failures, random):
    assert SHORTEST_WAIT <= schedule.jittered_wait(profile, waits, random, failures) <= profile.max_delay + 1e-9


@given(profiles)
def test_the_cap_on_reads_is_never_reached_before_the_deadline_yet_is_close(profile):
    elapsed, reads = 0, 0
    while elapsed < profile.deadline:
        elapsed += schedule.jittered_wait(profile, reads, AlwaysSoonest())
        reads += 1
    cap = schedule.most_close_reads(profile, profile.deadline)
    assert reads <= cap <= 3 + profile.deadline / SHORTEST_WAIT
    if min(profile.initial_delay, profile.max_delay) * (1 - profile.jitter) >= SHORTEST_WAIT:
        assert cap <= reads + 2 + profile.initial_delay / profile.max_delay / (1 - profile.jitter) + 2


@given(profiles)
def test_every_schedule_ends_within_its_count_and_its_time(profile):
    times = list(islice(schedule.read_times(profile), schedule.most_reads(profile) + 1))
    assert len(times) <= schedule.most_reads(profile)
    assert times == sorted(times)
    assert profile.deadline in times and times[-1] == profile.deadline + profile.follow_up_for


@given(profiles, st.integers(1, 100))
def test_retry_waits_never_shrink_or_overflow(profile, attempt):
    assert profile.retry_delay <= schedule.retry_wait(profile, attempt) * (1 + 1e-9)
    assert schedule.retry_wait(profile, attempt) <= schedule.retry_wait(profile, attempt + 1) * (1 + 1e-9) < 10**8


def test_the_runbook_schedule():
    assert list(islice(schedule.read_times(BUILT_IN_PROFILES["runbook"]), 4)) == [1, 2.5, 4.75, 8.125]


def test_jitter_still_spreads_reads_at_the_cap():
    waits = [schedule.jittered_wait(Profile(), 50, Random(seed)) for seed in range(200)]
    assert 27 <= min(waits) < 27.5 and 29.5 < max(waits) <= 30


@pytest.mark.parametrize(
    ("values", "key"),
    [
        ({"deadline": 10}, "read_timeout"),
        ({"initial_delay": 0.05}, "initial_delay"),
        ({"submit_timeout": 301}, "submit_timeout"),
        ({"multiplier": 0.5}, "multiplier"),
        ({"deadline": float("inf")}, "deadline"),
        ({"deadline": True}, "deadline"),
        ({"max_attempts": 0}, "max_attempts"),
        ({"dedline": 5}, "dedline"),
    ],
)
def test_a_bad_profile_names_its_key(values, key):
    with pytest.raises(Invalid) as refused:
        Profile.parse(values)
    assert list(refused.value.faults) == [key]
