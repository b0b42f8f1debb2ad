"""Limits that nobody told us of, an empty account, and submits that go unanswered."""

import pytest

from tasks_app.engine.errands import perform_now
from tasks_app.rules.admission import MOST_IN_FLIGHT
from tests.queue.backlog import furthest_out_of_order, pause, queue_up, states
from tests.support.caller import KEYED_SUBMIT
from tests.support.limited import FULL, NO_CREDIT
from tests.support.script import Answer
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
    assert (states(tasks), world.state(later), world.row(tasks[-1]).sends) == ({"expired": 20}, "pending", 0)
    assert world.get(tasks[-1])["error"] == {"kind": "transient", "detail": {"error": "no credit"}}


def test_a_refusal_that_quotes_one_tasks_input_is_not_given_to_another(world, provider):
    provider.refuses = lambda request: Answer(402, {"cannot pay for": request.json})
    world.define({"queue_timeout": 10})
    tasks = queue_up(world, range(20))
    world.run(15)
    assert world.get(tasks[-1])["error"]["detail"] == "The provider was refusing submits: HTTP 402."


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
    while errands := [errand for errand in world.claim_all() if errand.costs_money]:
        waves.append(len(errands))
        world.record(*map(perform_now, errands))
    assert waves == [3, 6, 12, MOST_IN_FLIGHT, MOST_IN_FLIGHT, 7]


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
    provider.refuses = lambda request: Answer(503) if len(provider.jobs) >= 21 and request.at < 30 else None
    world.define()
    queue_up(world, range(45))
    while errands := world.claim_all():
        world.record(*map(perform_now, errands))
    assert states()[UNCERTAIN] == MOST_IN_FLIGHT
    world.run(40)
    assert [submit.at for submit in provider.submits if 0 < submit.at < 35] == [5, 15]
    assert states() == {"succeeded": 27, UNCERTAIN: 18}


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
