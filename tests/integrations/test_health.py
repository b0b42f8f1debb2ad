"""One rule for a provider's health: the overview, the alerts and the metrics agree in each story."""

from random import Random

import pytest

from tasks_app.health.attention import needing_attention
from tasks_app.models import Alert, CallTally, Task, clock
from tasks_app.web.overview.health import providers_health
from tests.integrations.pager import ROUTE
from tests.integrations.test_metrics import scrape, value
from tests.support.caller import KEYED_SUBMIT
from tests.support.limited import FULL, NO_CREDIT, LimitedProvider
from tests.support.script import Answer, says
from tests.support.world import unreachable

MINUTE, HOUR = 60, 3600
DOWN, FORBIDDEN, BROKEN = Answer(503, {}), Answer(403, {}), Answer(500, {})
STEADY = {"initial_delay": 10, "max_delay": 30, "deadline": 10 * HOUR}
FAILING, RECOVERED = "Urgent: acme is failing", "Resolved: acme is no longer failing"
BROKE = "Urgent: The account at acme is out of credit"
STILL, MOVING = "Needs a person: The queue at acme stands still", "Resolved: The queue at acme no longer stands still"


@pytest.fixture
def provider(world, pager):
    world.ok("PUT", "/channels/pager", {"least_level": "person"})
    limited = LimitedProvider()
    world.script, pager.watches = limited, pager.watches[:1]
    world.define(STEADY)
    return limited


def order(world, count=1, *, workload="", **input):
    return [world.submit({"seconds": 10 * HOUR} | input, workload=workload) for _ in range(count)]


def goes_down(provider, answer=DOWN):
    """Returns what brings it back."""
    serve, provider.otherwise = provider.otherwise, answer
    return lambda: setattr(provider, "otherwise", serve)


def pause(world, submits):
    world.ok("POST", "/providers/acme/pause", {"submits": submits})


def shown(world):
    """The overview's states, and the parts that the metrics call failing."""
    [row], text = providers_health(clock.now()), scrape(world).text
    failing = [part for part in ("submits", "reads", "jobs") if value(text, "provider_failing", part=part)]
    return [verdict.label for verdict in row.verdicts], failing


def attention():
    return Task.objects.filter(needing_attention(clock.now())).count()


# Outages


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


# The account


def test_good_reads_do_not_hide_that_submits_are_out_of_credit(world, pager, provider):
    provider.refuses = lambda request: NO_CREDIT if len(provider.jobs) >= 3 else None
    order(world, 4)
    pager.run(3 * MINUTE, step=20)
    pager.run(HOUR, step=600)
    text = scrape(world).text
    assert (pager.titles, shown(world)[1], attention()) == ([BROKE], ["submits"], 1)
    assert [alert["kind"] for alert in world.ok("GET", "/alerts")["items"]] == ["key_rejected"]
    assert (value(text, "provider_out_of_credit"), value(text, "provider_key_rejected")) == (1, 1)
    provider.refuses = lambda request: None
    pager.run(2 * MINUTE, step=20)
    assert pager.titles[1:] == ["Resolved: The account at acme has credit again"]


def test_accepted_submits_do_not_hide_that_reads_are_out_of_credit(world, pager, provider):
    serve = provider.otherwise
    provider.otherwise = lambda request: NO_CREDIT if request.route.startswith("GET") else serve(request)
    for _ in range(2):
        order(world)
        pager.run(80, step=20)
    assert (pager.titles, shown(world), len(provider.jobs)) == ([BROKE], (["Out of credit"], ["reads"]), 2)


def test_an_outage_that_becomes_a_rejected_key_says_so_once(world, pager, provider):
    order(world, 2)
    pager.run(20, step=20)
    for answer in (DOWN, Answer(401, {}), DOWN, Answer(401, {})):
        goes_down(provider, answer)
        pager.run(3 * MINUTE, step=30)
        world.ok("POST", f"/alerts/{Alert.objects.get(level=3).pk}/acknowledge")
    assert pager.titles == [FAILING, "Urgent: acme rejects our key"]


def test_a_new_key_that_is_no_better_does_not_close_the_alert(world, pager, provider):
    order(world, 4)
    pager.run(20, step=20)
    goes_down(provider, Answer(401, {}))
    pager.run(2 * MINUTE, step=20)
    world.define(STEADY, secret="another-wrong-key")
    pager.run(2 * MINUTE, step=10)
    assert pager.titles == ["Urgent: acme rejects our key"]


# What is not the provider's trouble


@pytest.mark.parametrize(("answer", "others"), [(BROKEN, 0), (BROKEN, 1), (FORBIDDEN, 0), (FORBIDDEN, 1), (DOWN, 1)])
def test_a_few_ids_that_always_fail_are_no_outage(world, pager, provider, answer, others):
    order(world, others)
    for number in range(3):
        provider.on(f"GET /jobs/bad-{number}", answer)
        world.watch(f"bad-{number}")
    pager.run(7 * MINUTE, step=70)
    assert (pager.titles, shown(world)) == ([], (["Healthy"], []))


@pytest.mark.parametrize(
    ("answer", "workload", "count", "job_seconds"),
    [
        (FORBIDDEN, "usual", 1, HOUR),
        (FORBIDDEN, "banned", 4, 0),
        (Answer(401, {}), "usual", 1, 0),
        (NO_CREDIT, "dear", 2, 0),
        (DOWN, "retired", 2, HOUR),
        (BROKEN, "usual", 1, HOUR),
    ],
)
def test_a_task_or_a_workload_that_is_always_refused_is_no_outage(
    world, pager, provider, answer, workload, count, job_seconds
):
    world.define(STEADY, submit=KEYED_SUBMIT)
    provider.refuses = lambda request: answer if request.json.get("refused") else None
    order(world, workload="usual", seconds=job_seconds)
    order(world, count, workload=workload, refused=True)
    pager.run(20, step=10)
    order(world, workload="usual", seconds=job_seconds)
    pager.run(7 * MINUTE, step=70)
    assert (pager.titles, shown(world), len(provider.jobs)) == ([], (["Healthy"], []), 2)
    assert value(scrape(world).text, "provider_key_rejected") == 0


@pytest.mark.parametrize(("full", "keys"), [(FULL, {}), (DOWN, {"resend_on": [503]})])
def test_a_provider_that_is_only_full_is_in_no_trouble(world, pager, provider, full, keys):
    world.define(STEADY | {"deadline": 10 * MINUTE}, **keys)
    provider.most_running, provider.full = 2, full
    order(world, 14, seconds=4 * MINUTE)
    pager.run(20 * MINUTE, step=120)
    assert world.state(Task.objects.waiting().first().uid) == "pending start_delayed"
    assert (Alert.objects.count(), shown(world), attention()) == (0, (["Full"], []), 0)


def test_refusing_as_too_many_with_nothing_of_ours_running_is_shown_but_pages_nobody(world, pager, provider):
    provider.most_running = 0
    order(world, 2)
    pager.run(5 * MINUTE, step=60)
    assert (pager.titles, shown(world)) == ([], (["Throttled"], []))


def test_reads_that_the_provider_finds_fault_with_are_ours_and_no_outage(world, pager, provider):
    order(world, 3)
    world.run(1)
    goes_down(provider, Answer(400, {}))
    pager.run(4 * MINUTE, step=30)
    assert (pager.titles, shown(world), providers_health(clock.now())[0].verdict.side) == ([], (["Errors"], []), "us")


# Jobs


def test_a_provider_that_fails_nearly_every_job_is_named_and_the_pause_is_offered(world, pager, provider, person):
    order(world, 9, seconds=5, fails=True)
    order(world, seconds=5)
    pager.run(2 * MINUTE, step=20)
    assert (pager.titles, shown(world)) == (["Urgent: acme is failing nearly every job"], (["Jobs failing"], ["jobs"]))
    assert "9 of the last 10 jobs failed" in pager.got[0]["message"]
    operator, offer = person("operator"), 'class="offer"'
    assert [offer in client.get("/").text for client in (operator, person("support"))] == [True, False]
    assert offer in operator.get("/alerts/").text
    order(world, 3, seconds=5)
    pager.run(MINUTE, step=20)
    assert (pager.titles[1:], shown(world)[0]) == (["Resolved: acme is no longer failing its jobs"], ["Healthy"])


def test_jobs_that_fail_at_once_are_weighed_against_those_that_run_on(world, pager, provider):
    order(world, 6, seconds=0, fails=True)
    order(world, 6)
    pager.run(3 * MINUTE, step=20)
    assert (pager.titles, shown(world)) == ([], (["Healthy"], []))


def test_watching_ids_that_failed_long_ago_says_nothing_of_the_provider(world, provider):
    provider.otherwise = says("failed")
    for number in range(6):
        world.watch(f"old-{number}")
    world.run(20)
    assert (Task.objects.filter(status="failed").count(), world.health().jobs) == (6, None)


# The queue


def test_stuck_jobs_that_hold_every_place_are_named_in_one_alert(world, pager, provider, person):
    world.define(STEADY, max_running=2)
    order(world, seconds=5)
    world.run(20)
    stuck = order(world, 2)
    order(world, 3, seconds=5)
    pager.run(14 * MINUTE, step=120)
    assert (pager.titles, attention()) == ([], 0)
    pager.run(HOUR, step=300)
    assert (pager.titles, shown(world), attention()) == ([STILL], (["Standing still"], []), 3)
    message = pager.got[0]["message"]
    assert (
        f"2 jobs that have not ended hold every place. Cancel or abandon those that are stuck: {', '.join(stuck)}."
        in message
    )
    link = world.ok("GET", "/alerts")["items"][0]["link"]
    assert person("support").get(link[link.index("/tasks/") :]).context["total"] == 3
    text = scrape(world).text
    figures = [value(text, f"queue_{name}") for name in ("waiting", "running", "max_running", "stalled")]
    assert (figures, value(text, "queue_oldest_wait_seconds")) == ([3, 2, 2, 1], world.elapsed - 20)
    world.act(stuck[0], "abandon", reason="stuck")
    pager.run(MINUTE, step=20)
    assert (pager.titles[1:], attention()) == ([MOVING], 0)


def test_a_backlog_of_long_jobs_is_moving(world, pager, provider):
    world.define(STEADY, max_running=1)
    order(world, 6, seconds=40 * MINUTE)
    pager.run(3 * HOUR, step=600)
    assert (Alert.objects.count(), len(provider.jobs)) == (0, 5)


@pytest.mark.parametrize(("cause", "words"), [("pause", "submits are paused"), ("429", "it refuses them as too many")])
def test_a_standstill_names_its_cause_and_its_delayed_tasks_need_attention(
    world, pager, provider, person, cause, words
):
    world.define(STEADY | {"deadline": MINUTE})
    provider.most_running = 0
    pause(world, cause == "pause")
    order(world, 3)
    pager.run(20 * MINUTE, step=120)
    assert (pager.titles, f"because {words}." in pager.got[0]["message"]) == ([STILL], True)
    client = person("support")
    [group] = client.get("/").context["attention"].groups
    assert group.count == client.get(group.url).context["total"] == attention() == 3


@pytest.mark.parametrize("keys", [{"workload_max_running": {"video*": 1}}, {}])
def test_a_workload_that_stands_still_is_noticed_while_the_others_go(world, pager, provider, keys):
    world.define(STEADY, **keys)
    provider.refuses = lambda request: FULL if request.json.get("refused") else None
    order(world, workload="video")
    order(world, 2, workload="Video", refused=True)
    for _ in range(10):
        order(world, workload="image", seconds=0)
        pager.run(2 * MINUTE, step=120)
    assert (pager.titles, attention()) == ([STILL], 2)
    assert "Other workloads go" in pager.got[0]["message"]


def test_an_outage_that_gives_way_to_a_pause_stays_one_alert(world, pager, provider):
    provider.refuses = lambda request: NO_CREDIT
    order(world, 2)
    pager.run(20 * MINUTE, step=120)
    pause(world, True)
    pager.run(2 * MINUTE, step=20)
    assert (pager.titles, Alert.objects.get().kind) == ([BROKE, STILL], "queue_stalled")


def test_a_stopped_poller_speaks_for_the_queue(world, pager, provider):
    order(world, 2)
    pager.run(HOUR, step=600, poller=False)
    assert pager.titles == ["Urgent: The poller has stopped"]


# The clock


def test_alerts_open_and_resolve_after_the_clock_steps_back(world, pager, provider):
    order(world, 4)
    pager.run(20, step=20)
    world.skip(-HOUR)
    assert providers_health(clock.now())[0].calls == 0
    comes_back = goes_down(provider)
    pager.run(2 * MINUTE, step=20)
    assert pager.titles == [FAILING]
    assert not CallTally.objects.filter(minute__gt=CallTally.minute_of(clock.now())).exists()

    world.skip(-HOUR)
    pager.run(MINUTE, step=20)
    assert (pager.titles, shown(world)[1]) == ([FAILING], ["reads"])
    comes_back()
    pager.run(10)
    assert Alert.objects.get(kind="provider_failing").clear_since
    world.skip(-HOUR)
    pager.run(MINUTE, step=20)
    assert pager.titles == [FAILING, RECOVERED]


def test_a_message_that_waits_to_be_repeated_does_not_wait_for_the_clock(world, pager):
    pager.server.on(ROUTE, Answer(500), Answer())
    pager.run(50, poller=False)
    world.skip(-HOUR)
    pager.run(80, step=20, poller=False)
    assert pager.titles == ["Urgent: The poller has stopped"] * 2
