"""When calls are short: paid work is read first, and nobody takes them all."""

from collections import Counter

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tasks_app.models import Call, ProviderState
from tasks_app.tasks import call_slots
from tasks_app.tasks.calls import perform_now
from tests.queue.backlog import queue_up, states
from tests.support.limited import NO_CREDIT
from tests.support.script import Answer, fails, says


@pytest.mark.parametrize("profile", [{}, {"head_start": 400}])
def test_no_more_is_started_than_can_be_read(world, provider, profile):
    provider.calls_a_minute, provider.keeps_results = 7, 360
    world.define({"initial_delay": 10} | profile, requests_per_minute=6)
    queue_up(world, range(20), seconds=420)
    world.run(2400 if profile else 6000)
    assert states() == {"succeeded": 20}
    assert max(job.noticed_at - job.ends_at for job in provider.jobs.values()) < 360


def test_stuck_tasks_get_a_share_of_the_calls_and_no_more(world, provider):
    world.define({"deadline": 11, "follow_up_interval": 1}, requests_per_minute=60)
    for number in range(15):
        provider.on(f"GET /jobs/stuck-{number}", says("running"))
        world.watch(f"stuck-{number}")
    world.run(20)
    queue_up(world, range(100))
    before = len(provider.seen)
    world.run(90)
    stuck = sum("stuck" in call.route for call in provider.seen[before:])
    assert 20 <= stuck <= 40 and len(provider.jobs) >= 25


def test_a_client_that_loops_on_recheck_gets_half_of_the_calls(world, provider, monkeypatch):
    world.define(requests_per_minute=60)
    [slow] = queue_up(world, ["slow"], seconds=1000)
    world.run(60)
    others = queue_up(world, range(5), caller="other")
    monkeypatch.setattr(call_slots.time, "sleep", world.run)
    while states(others) != {"succeeded": 5} and world.elapsed < 200:
        world.act(slow, "recheck")
    causes = Counter(Call.objects.values_list("cause", flat=True).order_by("-id")[:20])
    assert world.elapsed < 90 and causes["recheck"] <= 11


def test_a_person_leaves_the_poller_its_turn_at_the_only_place(world, monkeypatch):
    world.define({"initial_delay": 0.1, "max_delay": 0.1}, max_concurrency=1)
    world.script.otherwise = says("running")
    task, *_ = [world.watch(f"w{number}") for number in range(9)]

    def one_tick(seconds):
        world.skip(seconds)
        world.record(*map(perform_now, world.claim()))

    one_tick(0)
    monkeypatch.setattr(call_slots.time, "sleep", one_tick)
    for _ in range(4):
        world.act(task, "recheck")
    causes = list(Call.objects.order_by("id").values_list("cause", flat=True))
    assert causes == ["schedule", "recheck"] * 4


@pytest.mark.parametrize("broken", [3, 7])
def test_a_few_ids_that_always_fail_do_not_close_a_provider_with_no_success(world, provider, broken):
    world.define()
    for number in range(broken):
        provider.on(f"GET /jobs/broken-{number}", Answer(500))
        world.watch(f"broken-{number}")
    world.run(60)
    [task] = queue_up(world, [0])
    world.run(1)
    assert world.state(task) == "succeeded"


def test_a_trial_submit_reopens_a_provider_that_looks_down_only_because_of_its_ids(world, provider):
    world.define()
    for number in range(10):
        provider.on(f"GET /jobs/broken-{number}", Answer(500))
        world.watch(f"broken-{number}")
    world.run(10)
    tasks = queue_up(world, range(5))
    world.run(15)
    assert provider.submits == []
    world.run(25)
    assert (states(tasks), ProviderState.objects.get().backing_off_since) == ({"succeeded": 5}, None)


def test_abandoning_the_ids_that_fail_ends_the_backing_off(world, provider):
    world.define({"follow_up_interval": 1})
    for number in range(3):
        provider.on(f"GET /jobs/broken-{number}", Answer(503))
    broken = [world.watch(f"broken-{number}") for number in range(3)]
    world.run(10)
    assert ProviderState.objects.get().backing_off_since
    for task in broken:
        world.act(task, "abandon", reason="broken")
    world.run(10)
    assert ProviderState.objects.get().backing_off_since is None


def test_ids_that_fail_after_a_restart_do_not_close_the_provider(world, provider):
    """The provider forgets its jobs, answers 500 for an id that it does not know, and works well for new ones."""
    world.define()
    queue_up(world, ["done"])
    queue_up(world, range(3), seconds=100)
    world.run(10)
    for job in provider.jobs:
        provider.on(f"GET /jobs/{job}", Answer(500, {}))
    world.run(60)
    [new] = queue_up(world, ["new"])
    world.run(40)
    assert world.state(new) == "succeeded", (world.get(new)["held"], len(provider.seen))


def test_a_full_max_concurrency_is_not_looked_at_in_every_tick(world, provider):
    world.define(max_concurrency=1)
    queue_up(world, range(5))
    assert len(world.claim_all()) == 1
    with CaptureQueriesContext(connection) as queries:
        for _ in range(20):
            world.skip(0.04)
            world.claim()
    kinds = Counter(query["sql"].split()[0] for query in queries)
    assert len(queries) < 80, kinds


def test_an_automatic_retry_is_not_lost_to_a_rate_limit(world, provider):
    world.define({"auto_retry": True, "deadline": 7200, "retry_budget": 300, "max_delay": 5}, requests_per_minute=12)
    [task] = queue_up(world, [0], more={"fails": True}, seconds=20)
    provider.job(1, lambda request: says("running") if request.at < 60 else fails())
    for n in range(3):
        provider.on(f"GET /jobs/long-{n}", says("running"))
    world.run(10)
    for n in range(3):
        world.watch(f"long-{n}")
    world.run(500)
    assert world.get(task)["attempt"] == 2, [row["code"] for row in world.rows(task, "decisions")]


@pytest.mark.skipif(connection.vendor != "sqlite", reason="SQLite's planner")
def test_a_look_at_the_queue_does_not_go_through_the_providers_history(world, provider):
    provider.refuses = lambda request: NO_CREDIT
    world.define(requests_per_minute=6000)
    queue_up(world, range(3))
    with CaptureQueriesContext(connection) as queries:
        world.run(5)
    scans = set()
    for sql in [query["sql"] for query in queries if query["sql"].startswith("SELECT")]:
        with connection.cursor() as cursor:
            cursor.execute(f"EXPLAIN QUERY PLAN {sql}")
            if any("tasks_app_task_provider_id" in row[-1] for row in cursor.fetchall()):
                scans.add(sql[:70] + " ... " + sql[-70:])
    assert not scans


def test_leases_from_before_a_crash_and_a_clock_step_do_not_stall_the_queue(world, provider):
    """The worker was on another host, or in a container that came back under another name."""
    world.define()
    tasks = queue_up(world, range(5))
    assert len(world.claim_all()) == 3
    world.skip(-3600)
    for _ in range(20):
        world.run(0)
        world.skip(30)
    assert states(tasks[3:]) == {"succeeded": 2}


def test_pausing_reads_in_an_outage_does_not_hold_submits_for_ever(world, provider):
    world.define()
    queue_up(world, ["done"])
    queue_up(world, range(3), seconds=100)
    world.run(10)
    provider.otherwise = Answer(503, {})
    world.run(40)
    world.ok("POST", "/providers/acme/pause", {"reads": True})
    provider.otherwise = provider._serve
    [new] = queue_up(world, ["new"])
    for _ in range(60):
        world.skip(60)
        world.run(0)
    assert "new" in provider.accepted(), world.get(new)["held"]


def test_three_ids_that_break_after_they_were_answered_hold_no_submit(world, provider):
    world.define({"initial_delay": 0.2, "max_delay": 0.5})
    for n in range(3):
        provider.on(f"GET /jobs/broken-{n}", says("running"), Answer(500, {}))
        world.watch(f"broken-{n}")
    world.run(6)
    [new] = queue_up(world, ["new"])
    world.run(20)
    assert world.state(new) == "succeeded", world.get(new)["held"]


def test_early_reads_are_spared_while_the_queue_waits_for_the_rate_limit(world, provider):
    world.define(requests_per_minute=60)
    queue_up(world, range(40), seconds=20)
    world.run(160)
    assert states() == {"succeeded": 40} and len(provider.seen) < 4 * 40, "on the usual schedule it is 7 calls each"
