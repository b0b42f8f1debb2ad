"""A provider whose submits or reads fail."""

from random import Random

import pytest

from tasks_app.models import Alert, Task
from tests.health.stories import (
    BROKEN,
    DOWN,
    FAILING,
    HOUR,
    MINUTE,
    RECOVERED,
    STEADY,
    attention,
    goes_down,
    order,
    pause,
    shown,
)
from tests.support.caller import KEYED_SUBMIT
from tests.support.world import unreachable


@pytest.mark.parametrize("answer", [DOWN, BROKEN, unreachable])
def test_an_outage_with_two_tasks_in_flight_pages(world, pager, provider, answer):
    order(world, 2)
    pager.run(40, step=20)
    comes_back = goes_down(provider, answer)
    pager.run(3 * MINUTE, step=30)
    assert (pager.titles, shown(world), attention()) == ([FAILING], (["Failing"], ["reads"]), 2)
    comes_back()
    pager.run(3 * MINUTE, step=30)
    assert (pager.titles[1:], shown(world)) == ([RECOVERED], (["Healthy"], []))


@pytest.mark.parametrize(
    ("answer", "keys"),
    [
        (unreachable, {}),
        (DOWN, {"resend_on": [503]}),
        (DOWN, {"submit": KEYED_SUBMIT}),
        (BROKEN, {"submit": KEYED_SUBMIT}),
    ],
)
def test_an_outage_with_one_waiting_task_and_nothing_in_flight_pages(world, pager, provider, answer, keys):
    world.define(STEADY, **keys)
    order(world, seconds=0)
    pager.run(40, step=20)
    comes_back = goes_down(provider, answer)
    order(world)
    pager.run(3 * MINUTE, step=30)
    assert (pager.titles, shown(world), attention()) == ([FAILING], (["Failing"], ["submits"]), 1)
    comes_back()
    pager.run(3 * MINUTE, step=30)
    assert (pager.titles[1:], len(provider.jobs)) == ([RECOVERED], 2)


def test_failing_submits_are_one_alert_however_rarely_the_queue_tries(world, pager, provider):
    order(world)
    pager.run(20, step=20)
    provider.refuses = lambda request: DOWN
    order(world, 20)
    world.run(10)
    assert shown(world) == (["Errors"], [])
    pager.run(4 * MINUTE, step=20)
    for _ in range(3):
        pager.run(30 * MINUTE, step=600)
        assert shown(world)[1] == ["submits"]
    assert pager.titles == [FAILING]
    assert "It answers submits with server errors (HTTP 503)." in pager.got[0]["message"]
    assert not Alert.objects.filter(kind="queue_stalled").exists()


@pytest.mark.parametrize("in_flight", [1, 10])
def test_a_bad_half_minute_pages_nobody(world, pager, provider, in_flight):
    world.define({"initial_delay": 2, "max_delay": 4}, submit=KEYED_SUBMIT)
    order(world, in_flight)
    pager.run(10)
    comes_back = goes_down(provider)
    order(world, 5)
    pager.run(30, step=2)
    comes_back()
    pager.run(2 * MINUTE, step=20)
    assert (pager.titles, shown(world)) == ([], (["Healthy"], []))


@pytest.mark.parametrize("part", ["submits", "reads"])
def test_a_provider_that_fails_most_calls_at_random_is_failing(world, pager, provider, part):
    world.define(STEADY | {"max_delay": 10}, submit=KEYED_SUBMIT)
    order(world, 12 if part == "reads" else 0)
    world.run(15)
    serve, random, method = provider.otherwise, Random(1), "GET" if part == "reads" else "POST"
    provider.otherwise = lambda it: DOWN if it.route.startswith(method) and random.random() < 0.75 else serve(it)
    for _ in range(10):
        order(world, 2 if part == "submits" else 0, seconds=0)
        pager.run(20, step=10)
    assert pager.titles == [FAILING]


def test_after_recovery_only_our_own_pause_is_named(world, pager, provider):
    order(world, 4)
    pager.run(20, step=20)
    comes_back = goes_down(provider, unreachable)
    order(world, 3)
    pager.run(3 * MINUTE, step=20)
    pause(world, True)
    assert shown(world) == (["Backing off", "Paused"], ["reads"])
    comes_back()
    pager.run(MINUTE, step=10)
    assert (pager.titles, shown(world)) == ([FAILING, RECOVERED], (["Paused"], []))


def test_a_pause_closes_the_alert_without_claiming_a_recovery_and_resuming_tries_at_once(world, pager, provider):
    provider.refuses = lambda request: DOWN
    order(world, 12)
    pager.run(6 * MINUTE, step=20)
    pause(world, True)
    pager.run(40, step=20)
    assert (pager.titles, shown(world)) == ([FAILING, "Closed: acme is failing"], (["Paused"], []))
    provider.refuses = lambda request: None
    pause(world, False)
    assert shown(world) == (["Healthy"], [])
    world.run(1)
    assert not Task.objects.waiting().exists()


def test_an_old_outage_is_not_held_against_a_new_task(world, pager, provider):
    provider.refuses = lambda request: DOWN
    order(world, 7)
    world.run(80)
    assert world.health().outage
    world.skip(HOUR)
    order(world)
    assert world.health().faults == []
    world.run(1)
    assert (len(provider.submits), world.health().faults) == (8, [])
