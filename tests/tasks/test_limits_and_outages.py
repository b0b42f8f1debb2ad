from collections import Counter

from tasks_app.config import probing
from tasks_app.models import CallTally, Provider, ProviderState
from tasks_app.polling import dispatch
from tasks_app.providers.account import account_of
from tasks_app.rules.roles import COMMAND_LINE
from tasks_app.tasks import call_slots
from tasks_app.tasks.calls import perform_now
from tests.support.script import Answer, says, succeeds

EAGER = {"initial_delay": 0.5, "max_delay": 0.5}


def watch_many(world, count, answer=None, profile=EAGER, **keys):
    world.define(profile, **keys)
    world.script.otherwise = answer or says("running")
    return [world.watch(f"w{number}") for number in range(count)]


def calls_during(world, seconds):
    before = len(world.script.seen)
    world.run(seconds)
    return world.script.seen[before:]


def backing_off():
    return ProviderState.objects.exclude(backing_off_since=None).exists()


def test_the_rate_limit_is_spread_evenly_and_shared_fairly(world):
    watch_many(world, 10, requests_per_minute=300)
    calls = calls_during(world, 12)
    assert 58 <= len(calls) <= 62
    assert max(Counter(int(call.at) for call in calls).values()) <= 6
    turns = Counter(call.route for call in calls)
    assert len(turns) == 10 and max(turns.values()) - min(turns.values()) <= 1


def test_a_new_submit_waits_for_due_reads_but_not_for_those_past_their_deadline(world):
    watch_many(world, 40, profile=EAGER | {"deadline": 60, "follow_up_interval": 1}, requests_per_minute=60)
    world.run(1)
    task = world.submit()
    assert (world.get(task)["held"], "rate limit" in world.get(task)["message"]) == ("rate_limit", True)
    world.run(55)
    assert world.script.submits == []
    world.run(15)
    assert world.get(task)["provider_task_id"] == "job-1"


def test_a_recheck_takes_the_next_slot_and_stays_within_the_limit(world):
    task, *_ = watch_many(world, 20, requests_per_minute=30)
    world.run(0.5)
    world.act(task, "recheck")
    world.run(2.5)
    assert [round(call.at) for call in world.script.seen] == [0, 2, 4]
    assert world.script.seen[1].route == "GET /jobs/w0"


def test_a_recheck_gets_its_turn_under_a_very_low_rate_limit(world):
    task, _ = watch_many(world, 2, requests_per_minute=1)
    world.run(1)
    assert (world.act(task, "recheck")["read_error"], world.script.seen[-1].at) == (None, 60)


def test_concurrency_holds_across_pollers(world):
    watch_many(world, 8, max_concurrency=5)
    first, second = world.claim("one"), world.claim("two")
    assert (len(first), len(second)) == (5, 0)
    world.record(perform_now(first[0]))
    assert len(world.claim("two")) == 1


def test_no_provider_takes_all_of_a_pollers_slots(world):
    watch_many(world, 14)
    first = dispatch.tick([], dispatch.providers_with_work(), dispatch.Capacity("poller", calls=12))
    assert len(first.calls) == 10
    assert dispatch.tick([], dispatch.providers_with_work(), dispatch.Capacity("poller", calls=2)).calls == []
    world.name = "other"
    watch_many(world, 1)
    assert len(dispatch.tick([], dispatch.providers_with_work(), dispatch.Capacity("poller", calls=2)).calls) == 1


def test_a_429_slows_the_whole_provider_and_people_too(world):
    task, *_ = watch_many(world, 3)
    world.run(1.2)
    world.script.on("GET /jobs/w1", Answer(429, {}, {"Retry-After": 30}), says("running"))
    world.run(0.4)
    assert world.refusal(task, "recheck") == "held_back"
    world.submit()
    assert calls_during(world, 29) == []
    assert len({call.route for call in calls_during(world, 3)}) >= 4


def test_a_429_to_an_admins_probe_slows_the_provider_too(world):
    watch_many(world, 1)
    world.script.on("GET /jobs/theirs", Answer(429, {}, {"Retry-After": 30}))
    probing.probe(COMMAND_LINE, "acme", account_of(Provider.objects.get()), "theirs")
    assert calls_during(world, 29) == []


def test_an_outage_is_probed_holds_submits_and_ends_without_a_stampede(world):
    tasks = watch_many(world, 60, Answer(503), {"initial_delay": 1, "max_delay": 2})
    world.run(4)
    assert backing_off()
    held = world.submit()
    probes = calls_during(world, 20)
    assert 8 <= len(probes) <= 11 and world.script.submits == []
    assert (world.get(held)["status"], world.get(held)["held"]) == ("pending", "backing_off")
    assert world.act(tasks[0], "recheck")["read_error"] == "HTTP 503"

    world.script.otherwise = says("running")
    while backing_off():
        world.run(0.25)
    assert len(calls_during(world, 1)) < 15
    world.run(6)
    assert {world.state(task) for task in [*tasks, held]} == {"running"}


def test_probes_do_not_wait_for_a_slow_schedule(world):
    watch_many(world, 5, Answer(503), {"initial_delay": 1, "multiplier": 100, "max_delay": 100})
    world.run(110)
    assert backing_off() and len(calls_during(world, 10)) >= 4


def test_other_providers_are_unaffected(world):
    watch_many(world, 5, Answer(503))
    world.run(5)
    world.name = "healthy"
    task = world.play(succeeds())
    world.run(1)
    assert backing_off() and world.state(task) == "succeeded"


def test_a_few_broken_tasks_do_not_hold_a_healthy_provider(world):
    world.script.job(1, succeeds())
    watch_many(world, 4, Answer(503), {"initial_delay": 1, "max_delay": 2})
    world.submit()
    world.run(10)
    assert backing_off()
    world.run(60)
    assert not backing_off()
    world.script.job(2, succeeds())
    task = world.submit()
    world.run(5)
    assert (world.state(task), backing_off()) == ("succeeded", False)


def test_backing_off_ends_when_nothing_is_left_to_read(world):
    watch_many(world, 3, Answer(503), EAGER | {"deadline": 11, "follow_up_for": 0})
    world.run(5)
    task = world.submit()
    world.run(20)
    assert world.get(task)["provider_task_id"] == "job-1"


def test_a_replaced_key_takes_effect_at_once(world):
    def checks_the_key(request):
        return succeeds() if request.headers["authorization"] == "Bearer the-new-key" else Answer(401)

    tasks = watch_many(world, 4, checks_the_key, {})
    world.run(100)
    assert world.health().outage.failure.is_about_the_account
    world.define(secret="the-new-key")
    world.run(1)
    assert {world.state(task) for task in tasks} == {"succeeded"}
    assert world.health().faults == []


def test_submits_and_reads_are_paused_separately(world):
    (watched,) = watch_many(world, 1, profile=EAGER | {"deadline": 15})
    assert world.ok("POST", "/providers/acme/pause", {"submits": True}, role="operator")["reads"] is False
    task = world.submit()
    assert {call.route for call in calls_during(world, 2)} == {"GET /jobs/w0"}
    assert "paused" in world.get(task)["message"]
    world.ok("POST", "/providers/acme/pause", {"submits": False, "reads": True}, role="operator")
    assert {call.route for call in calls_during(world, 14)} == {"POST /jobs"}
    assert world.state(watched) == "running client_deadline_exceeded"
    assert world.act(task, "recheck")["status"] == "running"
    assert world.api("POST", "/providers/acme/pause", {"reads": False}, role="support").status_code == 403


def test_time_spent_paused_does_not_count_against_a_submit(world):
    task = world.play(succeeds(), profile={"deadline": 11})
    world.ok("POST", "/providers/acme/pause", {"submits": True})
    world.skip(5000)
    world.run()
    world.ok("POST", "/providers/acme/pause", {"submits": False})
    world.run(2)
    assert world.state(task) == "succeeded"


def test_the_tally_counts_every_call(world):
    world.play(says("running"), Answer(503, delay=0.3), succeeds())
    world.run(100)
    totals = CallTally.objects.filter(minute=CallTally.ALL_TIME)
    assert sorted(totals.values_list("kind", "outcome", "bucket", "calls")) == [
        ("read", "running", 0, 1),
        ("read", "server_error", 3, 1),
        ("read", "succeeded", 0, 1),
        ("submit", "accepted", 0, 1),
    ]


def test_a_recheck_that_waits_out_one_tasks_retry_after_delays_no_other(world, monkeypatch):
    world.script.on("GET /jobs/w0", Answer(503, headers={"Retry-After": 12}), says("running"))
    task, _ = watch_many(world, 2, requests_per_minute=600, max_concurrency=1)
    world.run(1)
    monkeypatch.setattr(call_slots.time, "sleep", world.run)
    world.act(task, "recheck")
    assert world.script.to("GET /jobs/w0")[1].at >= 12
    assert len(world.script.to("GET /jobs/w1")) > 15
