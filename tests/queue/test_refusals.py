"""Limits that nobody told us of, an empty account, and submits that go unanswered."""

import pytest

from tasks_app.rules.admission import MOST_IN_FLIGHT
from tasks_app.tasks.calls import perform_now
from tests.queue.backlog import furthest_out_of_order, pause, queue_up, states
from tests.support.caller import KEYED_SUBMIT
from tests.support.limited import FULL, NO_CREDIT
from tests.support.script import HANG_UP, Answer
from tests.support.world import unreachable

HOUR = 3600
FORBIDDEN = Answer(403, {"error": "not for you"})
UNCERTAIN = "pending submit_uncertain"


def refusing(answer, **matching):
    return lambda request: answer if matching.items() <= request.json.items() else None


@pytest.mark.parametrize("workloads", [[""], ["image", "video", "audio"]])
def test_a_cap_that_nobody_configured_loses_nothing_and_keeps_the_order(world, provider, workloads):
    provider.most_running = 5
    world.define({"jitter": 0.1, "deadline": 150, "queue_timeout": 150})
    for n in range(30):
        queue_up(world, [n], seconds=120, workload=workloads[n % len(workloads)])
    world.run(900)
    assert states() == {"succeeded": 30}
    assert furthest_out_of_order(provider.accepted()) <= 3
    assert len(provider.submits) < 4 * 30


def test_a_refused_task_tries_at_once_when_a_job_of_ours_ends(world, provider):
    provider.most_running = 1
    world.define({"initial_delay": 50, "max_delay": 500, "multiplier": 10, "head_start": 10})
    queue_up(world, range(2), seconds=55)
    world.run(100)
    assert [submit.at for submit in provider.submits] == [0, 0, 50, 60]


def test_a_submits_retry_after_is_kept_in_full_and_holds_no_read(world, provider):
    provider.keeps_results = 360
    world.define()
    running = queue_up(world, range(5), seconds=300)
    world.run(1)
    provider.refuses = lambda request: Answer(429, {}, {"Retry-After": 900}) if request.at < 900 else None
    late = queue_up(world, range(5, 8))
    world.run(898)
    assert (states(running), world.get(late[-1])["held"]) == ({"succeeded": 5}, "retry_after")
    assert {submit.at for submit in provider.submits} == {0, 1}
    world.run(10)
    assert (states(), provider.accepted()) == ({"succeeded": 8}, list(range(8)))


@pytest.mark.parametrize("refusal", [NO_CREDIT, Answer(401), FORBIDDEN, FULL, unreachable])
@pytest.mark.parametrize("workloads", [1, 12])
def test_a_backlog_outlasts_a_provider_that_takes_nothing(world, provider, refusal, workloads):
    provider.refuses = refusal if callable(refusal) else lambda request: refusal
    world.define({"deadline": 60})
    for n in range(12):
        queue_up(world, [n], workload=f"w{n % workloads}")
    world.run(600)
    assert states() == {"pending start_delayed": 12}
    assert len(provider.submits) < 35, "one task at a time, on the profile's delays"
    provider.refuses = lambda request: None
    world.run(70)
    assert states() == {"succeeded": 12}


def test_credit_that_runs_out_again_and_again_fails_nothing(world, provider):
    world.define({"deadline": 60})
    queue_up(world, range(12))
    for credit in (3, 4, 5, 6, 12):
        provider.refuses = lambda request, credit=credit: NO_CREDIT if len(provider.jobs) >= credit else None
        world.run(400)
    assert states() == {"succeeded": 12}


def test_a_pause_after_a_refusal_fails_nothing(world, provider):
    provider.refuses = lambda request: NO_CREDIT
    world.define({"queue_timeout": 100})
    queue_up(world, range(3))
    world.run(5)
    pause(world)
    world.run(48 * HOUR)
    pause(world, False)
    world.run(60)
    provider.refuses = lambda request: None
    world.run(60)
    assert states() == {"succeeded": 3}


def test_a_new_key_is_tried_at_once(world, provider):
    provider.refuses = lambda request: None if request.headers["authorization"] == "Bearer new" else Answer(401)
    world.define()
    queue_up(world, range(3))
    world.run(200)
    world.define(secret="new")
    world.run()
    assert provider.accepted() == [0, 1, 2]


def test_queue_timeout_ends_even_tasks_that_never_had_a_try_with_the_refusal(world, provider):
    provider.refuses = lambda request: NO_CREDIT
    world.define({"queue_timeout": 100})
    tasks = queue_up(world, range(20))
    world.run(50)
    [later] = queue_up(world, ["later"])
    world.run(60)
    assert (states(tasks), world.state(later), world.row(tasks[10]).sends) == ({"expired": 20}, "pending", 0)
    assert world.get(tasks[10])["error"] == {"kind": "transient", "detail": {"error": "no credit"}}


def test_a_refusal_that_quotes_one_tasks_input_is_not_given_to_another(world, provider):
    provider.refuses = lambda request: Answer(402, {"cannot pay for": request.json})
    world.define({"queue_timeout": 10})
    tasks = queue_up(world, range(20))
    world.run(15)
    assert world.get(tasks[10])["error"]["detail"] == "The provider was refusing submits: HTTP 402."


def test_queue_timeout_counts_neither_downtime_nor_time_in_which_our_jobs_run(world, provider):
    world.define({"queue_timeout": 100})
    queue_up(world, ["long"], seconds=300)
    world.run(1)
    provider.refuses = lambda request: FULL
    [task] = queue_up(world, ["refused"])
    world.run(350)
    world.skip(HOUR)
    world.run(30)
    assert world.state(task) == "pending start_delayed"
    world.run(60)
    assert world.state(task) == "expired"


@pytest.mark.parametrize("refusal", [FULL, NO_CREDIT, Answer(429, {}, {"Retry-After": 600})])
def test_a_workload_that_is_always_refused_blocks_no_other(world, provider, refusal):
    provider.refuses = refusing(refusal, kind="video")
    world.define(max_running=2)
    queue_up(world, range(10), more={"kind": "video"}, workload="video")
    images = queue_up(world, range(10), workload="image")
    world.run(15)
    assert states(images) == {"succeeded": 10}
    assert len(provider.submits) < 10 + 12


@pytest.mark.parametrize("refusal", [FULL, FORBIDDEN, Answer(429, {}, {"Retry-After": 5})])
@pytest.mark.parametrize("refused", [1, 3])
def test_a_task_that_is_always_refused_blocks_no_other(world, provider, refusal, refused):
    provider.refuses = refusing(refusal, bad=True)
    world.define()
    queue_up(world, ["long"], seconds=20)
    queue_up(world, range(refused), more={"bad": True})
    others = queue_up(world, range(10))
    world.run(120)
    assert states(others) == {"succeeded": 10}
    newcomer = queue_up(world, ["new"])
    world.run(1)
    assert states(newcomer) == {"succeeded": 1}


@pytest.mark.parametrize("workload", ["", "another"])
@pytest.mark.parametrize("refusal", [Answer(401), NO_CREDIT, FORBIDDEN])
def test_a_task_that_is_rejected_for_its_deadline_while_others_are_accepted_fails(world, provider, refusal, workload):
    provider.refuses = refusing(refusal, bad=True)
    world.define({"deadline": 60})
    [task] = queue_up(world, [0], more={"bad": True}, workload=workload)
    [other] = queue_up(world, [1])
    world.run(59)
    assert (world.state(task), world.state(other)) == ("pending", "succeeded")
    world.run(40)
    assert (world.state(task), world.get(task)["error"]["kind"]) == ("failed", "transient")


def test_submits_start_slowly_and_widen_as_they_are_accepted(world, provider):
    world.define()
    queue_up(world, range(60))
    waves = []
    while calls := [call for call in world.claim_all() if call.costs_money]:
        waves.append(len(calls))
        world.record(*map(perform_now, calls))
    assert waves == [3, 6, *[MOST_IN_FLIGHT] * 6, 3]


@pytest.mark.parametrize("accepted_first", [0, 30])
def test_an_outage_of_submits_leaves_a_handful_in_doubt(world, provider, accepted_first):
    provider.refuses = lambda request: Answer(503) if len(provider.jobs) >= accepted_first and request.at < 30 else None
    world.define()
    tasks = queue_up(world, range(60))
    world.run(20)
    assert world.get(tasks[-1])["held"] == "backing_off"
    world.run(40)
    assert [submit.at for submit in provider.submits if 0 < submit.at < 35] == [5, 15]
    assert set(states()) == {"succeeded", UNCERTAIN} and states()[UNCERTAIN] <= 8


def test_submits_that_were_in_flight_together_do_not_lengthen_the_hold(world, provider):
    provider.refuses = lambda request: Answer(503) if len(provider.jobs) >= 17 and request.at < 30 else None
    world.define()
    queue_up(world, range(45))
    while calls := world.claim_all():
        world.record(*map(perform_now, calls))
    assert states()[UNCERTAIN] == MOST_IN_FLIGHT
    world.run(40)
    assert [submit.at for submit in provider.submits if 0 < submit.at < 35] == [5, 15]
    assert states() == {"succeeded": 35, UNCERTAIN: 10}


def test_under_a_key_an_outage_leaves_nothing_in_doubt(world, provider):
    provider.refuses = lambda request: Answer(503) if request.at < 100 else None
    world.define(submit=KEYED_SUBMIT)
    queue_up(world, range(20))
    world.run(140)
    assert (states(), len(provider.jobs)) == ({"succeeded": 20}, 20)


def test_a_workload_that_always_breaks_the_provider_neither_blocks_another_nor_burns_its_own(world, provider):
    provider.refuses = refusing(Answer(500), kind="video")
    world.define()
    videos = queue_up(world, range(20), more={"kind": "video"}, workload="video")
    images = queue_up(world, range(20), workload="image")
    world.run(30)
    assert states(images) == {"succeeded": 20} and states(videos)[UNCERTAIN] <= 5


def test_a_key_is_trusted_from_the_send_that_is_in_doubt_not_from_an_earlier_refusal(world, provider):
    answers = iter([Answer(503)])
    provider.refuses = lambda request: FULL if request.at < 200 else next(answers, None)
    world.define(submit=KEYED_SUBMIT | {"idempotency_ttl": 100})
    [task] = queue_up(world, [0])
    world.run(250)
    assert world.state(task) == "succeeded"


def test_a_workload_gets_some_of_the_places_under_a_cap_that_another_always_fills(world, provider):
    provider.most_running = 1
    world.define({"max_delay": 4}, workload_max_running={"video": 1})
    queue_up(world, range(60), seconds=1, workload="video")
    world.run(1)
    provider.refuses = lambda request: FULL if request.json["n"] == "image" and request.at < 15 else None
    image = queue_up(world, ["image"], caller="other", workload="image")
    world.run(45)
    assert states(image) == {"succeeded": 1}


def credit_for(provider, jobs):
    provider.refuses = lambda request: NO_CREDIT if len(provider.jobs) >= jobs else None


def test_a_small_top_up_fails_nothing(world, provider):
    world.define()
    credit_for(provider, 0)
    queue_up(world, range(8))
    world.run(300)
    credit_for(provider, 2)
    world.run(900)
    assert states() == {"succeeded": 2, "pending start_delayed": 6}


def test_credit_that_runs_out_a_second_time_fails_nothing(world, provider):
    world.define(max_running=1)
    credit_for(provider, 0)
    queue_up(world, range(8), seconds=200)
    world.run(300)
    credit_for(provider, 4)
    world.run(1100)
    assert "failed" not in states(), states()


def test_the_order_stands_when_credit_returns(world, provider):
    world.define(max_running=1)
    credit_for(provider, 0)
    queue_up(world, range(11), seconds=5)
    queue_up(world, [11], seconds=5, priority=-100)
    world.run(300)
    credit_for(provider, 99)
    world.run(300)
    assert provider.accepted() == list(range(12))


@pytest.mark.parametrize("header", ["0", "Mon, 01 Jan 2024 00:00:00 GMT"])
def test_retry_after_zero_is_no_busy_loop(world, provider, header):
    provider.refuses = lambda request: Answer(429, {}, {"Retry-After": header})
    world.define()
    queue_up(world, [0])
    for _ in range(100):  # five seconds of the poller's ticks
        world.record(*map(perform_now, world.claim()))
        world.skip(0.05)
    assert len(provider.submits) < 10


def test_queue_timeout_does_not_count_while_our_job_runs_past_its_deadline(world, provider):
    provider.most_running = 1
    world.define({"deadline": 20, "queue_timeout": 30, "follow_up_interval": 5})
    first, second = queue_up(world, range(2), seconds=100)
    world.run(90)
    assert world.state(first) == "running client_deadline_exceeded"
    assert world.state(second) == "pending start_delayed"


def test_queue_timeout_does_not_count_under_our_own_rate_limit(world, provider):
    world.define({"initial_delay": 0.5, "max_delay": 0.5, "queue_timeout": 20}, requests_per_minute=60)
    pause(world)
    [late] = queue_up(world, ["late"], workload="b", more={"late": True})
    queue_up(world, ["long"], seconds=60, workload="a")
    provider.on("POST /jobs", Answer(429, {}, {"Retry-After": 3}), provider._serve)
    pause(world, False)
    world.run(100)
    assert world.state(late) == "succeeded", [(s.at, s.json) for s in provider.submits]


def test_a_refusal_that_quotes_an_input_is_not_given_to_another_customer(world, provider):
    provider.refuses = lambda request: Answer(402, {"error": f"no credit for {request.json['prompt']}"})
    world.define()
    alice, bob = world.token("client", "alice"), world.token("client", "bob")
    for _ in range(2):  # two takes of one prompt
        world.ok("POST", "/tasks", {"provider": "acme", "input": {"prompt": "ALICES SECRET"}}, token=alice)
    world.run(100)
    order = {"provider": "acme", "input": {"prompt": "a kite"}, "expires_in": 5}
    task = world.ok("POST", "/tasks", order, token=bob)["id"]
    world.run(6)
    seen = world.get(task, token=bob)
    assert seen["status"] == "expired"
    assert "ALICES SECRET" not in str(seen["error"])


def test_a_task_that_is_always_refused_does_not_block_a_later_one_while_a_job_runs(world, provider):
    provider.refuses = refusing(FULL, bad=True)
    world.define({"deadline": 7200})
    queue_up(world, ["long"], seconds=5000)
    queue_up(world, ["bad"], more={"bad": True})
    world.run(1800)
    [other] = queue_up(world, ["other"], caller="someone else")
    world.run(1500)
    assert world.state(other) == "succeeded"


@pytest.mark.parametrize("refusal", [Answer(403, {}), FULL])
def test_many_tasks_that_are_always_refused_do_not_block_a_good_one(world, provider, refusal):
    provider.refuses = refusing(refusal, model="closed")
    world.define()
    queue_up(world, range(30), more={"model": "closed"})
    [good] = queue_up(world, ["good"])
    world.run(1200)
    assert world.state(good) == "succeeded", len(provider.submits)


def test_two_workloads_over_their_quota_do_not_block_a_third(world, provider):
    provider.refuses = refusing(Answer(429, {}, {"Retry-After": 900}), over=True)
    world.define()
    for workload in ("video", "audio"):
        queue_up(world, [workload], more={"over": True}, workload=workload)
    world.run(1)
    [image] = queue_up(world, ["image"], workload="image")
    world.run(800)
    assert world.state(image) == "succeeded"


def test_an_outage_does_not_use_up_the_resending_under_a_key_that_holds(world, provider):
    world.define(submit=KEYED_SUBMIT)
    provider.on("POST /jobs", HANG_UP, lambda r: unreachable(r) if r.at < 900 else provider._serve(r))
    [task] = queue_up(world, [0])
    world.run(1000)
    assert world.state(task) == "succeeded"
