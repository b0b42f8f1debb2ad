"""An id that the provider hands out again, and an ending that may be stale."""

import pytest

from tasks_app.models import Provider
from tasks_app.tasks import controls
from tasks_app.tasks.calls import perform_now
from tests.support.caller import KEYED_SUBMIT
from tests.support.script import RESULT, Answer, fails, says, succeeds

ALWAYS_THE_FIRST = Answer(202, {"id": "job-1"})
CALLS = {"cancel": {"url": "/jobs/{id}/cancel"}, "retry": {"url": "/jobs/{id}/retry"}}
FETCHING = {"read": {"url": "/jobs/{id}", "status": "body.status"}, "fetch": {"url": "/jobs/{id}/result"}}


def test_a_reused_id_belongs_to_the_newer_task(world):
    world.script.on("POST /jobs", ALWAYS_THE_FIRST)
    older = world.play(says("running"), **CALLS)
    world.run(5)
    newer = world.submit({"prompt": "a heron"})
    world.script.job(1, succeeds())
    world.run(100)
    assert (world.state(older), world.get(older)["result"], world.state(newer)) == (
        "running not_found",
        None,
        "succeeded",
    )
    calls = len(world.script.seen)
    assert {world.refusal(older, action) for action in ("recheck", "cancel", "extend")} == {"id_reused"}
    controls.hint(Provider.objects.get(), "job-1")
    world.act(older, "abandon", reason="lost in a restart")
    world.run(1000)
    world.act(older, "resubmit")
    assert (len(world.script.seen), world.state(older)) == (calls, "abandoned")


def test_two_tasks_that_get_one_id_in_the_same_tick_are_told_apart(world):
    world.script.on("POST /jobs", ALWAYS_THE_FIRST)
    tasks = [world.play(succeeds()), world.submit({"prompt": "a heron"})]
    world.record(*map(perform_now, world.claim_all()))
    world.run(5)
    assert [world.state(task) for task in tasks] == ["queued not_found", "succeeded"]


def test_a_read_in_flight_as_its_id_is_reused_stores_nothing_of_the_other_job(world):
    world.script.on("POST /jobs", ALWAYS_THE_FIRST)
    older = world.play(succeeds())
    world.run()
    world.skip(1)
    world.submit({"prompt": "a heron"})
    world.record(*map(perform_now, world.claim_all()))
    assert (world.state(older), [poll["body"] for poll in world.rows(older, "polls")]) == ("queued not_found", [None])


def test_a_failed_task_whose_id_was_reused_is_retried_with_a_submit_of_its_own(world):
    world.script.on("POST /jobs", ALWAYS_THE_FIRST, ALWAYS_THE_FIRST, Answer(202, {"id": "job-2"}))
    older = world.play(fails(), succeeds(), **CALLS)
    world.run(5)
    world.submit({"prompt": "a heron"})
    world.run(5)
    world.script.job(2, says("running"))
    world.act(older, "retry")
    world.run(5)
    assert (world.state(older), world.get(older)["provider_task_id"], len(world.script.reads())) == (
        "running",
        "job-2",
        2,
    )


def test_a_retry_call_is_not_sent_under_an_id_that_was_reused_while_it_waited(world):
    world.script.on("POST /jobs", ALWAYS_THE_FIRST)
    older = world.play(fails(), max_running=1, **CALLS)
    world.run(5)
    world.act(older, "retry")
    world.submit({"prompt": "a heron"}, priority=1)
    world.run(20)
    assert (world.state(older), world.script.to("POST /jobs/job-1/retry")) == ("failed", [])


def test_the_same_request_under_the_same_id_is_one_job_that_both_follow(world):
    world.script.on("POST /jobs", ALWAYS_THE_FIRST)
    tasks = [world.play(says("running"), says("running"), succeeds()), world.submit()]
    world.run(10)
    assert [world.get(task)["result"] for task in tasks] == [RESULT, RESULT]


def test_the_failure_that_is_read_just_after_a_retry_call_must_stand(world):
    world.script.on("POST /jobs/job-1/retry", Answer())
    task = world.play(fails(), **CALLS)
    world.run(5)
    world.act(task, "retry")
    world.run(10.9)
    assert world.state(task) == "queued"
    world.run(0.2)
    assert world.state(task) == "failed"
    world.act(task, "retry")
    world.script.job(1, fails(), says("running"), fails())
    world.run(5)
    assert (world.state(task), world.get(task)["attempt"]) == ("failed", 3), "seen running, so it is no old failure"


@pytest.mark.parametrize(("later", "status"), [(Answer(200, RESULT), "succeeded"), (Answer(400), "failed")])
def test_a_400_from_the_fetch_must_stand(world, later, status):
    world.script.on("GET /jobs/job-1/result", Answer(400), Answer(400), later)
    task = world.play(says("completed"), **FETCHING)
    world.run(2)
    assert world.state(task) == "running"
    world.run(10)
    assert world.state(task) == status


@pytest.mark.parametrize(("later", "grace", "ends_at"), [(["a.png"], 30, 2), ([], 30, 11), ([], 4, 5), ([], 0, 1)])
def test_an_empty_list_must_stand_for_ten_seconds_or_the_grace(world, later, grace, ends_at):
    task = world.play(says("succeeded", result=[]), says("succeeded", result=later), profile={"result_grace": grace})
    world.run(100)
    assert (world.state(task), world.get(task)["result"]) == ("succeeded", later)
    assert world.script.reads()[-1].at == ends_at


def test_a_resend_that_gets_a_reused_id_is_the_newer_task(world):
    world.define({"initial_delay": 5}, submit=KEYED_SUBMIT)
    world.script.on("POST /jobs", Answer(503, {}), Answer(202, {"id": "job-1"}))
    world.script.job(1, says("running"))
    alice, bob = world.submit({"for": "alice"}), world.submit({"for": "bob"})
    world.record(*map(perform_now, world.claim()))
    world.skip(1)
    world.run(1)  # Bob's is job-1. The provider then restarts, and Alice's resend is job-1.
    world.script.job(1, says("succeeded", result="alice's"))
    world.run(30)
    assert [submit.json["for"] for submit in world.script.submits] == ["alice", "bob", "alice"]
    assert (world.get(alice)["result"], world.get(bob)["result"]) == ("alice's", None)


def test_an_id_reused_after_the_clock_stepped_back_belongs_to_the_newer_task(world):
    world.script.on("POST /jobs", Answer(202, {"id": "job-1"}))
    world.play(succeeds())
    world.run(10)
    world.skip(-3600)
    newer = world.submit({"prompt": "a heron"})
    world.run(30)
    assert world.state(newer) == "succeeded"


def test_a_read_during_the_slow_submit_that_reuses_its_id_gives_no_other_result(world):
    world.script.on("POST /jobs", Answer(202, {"id": "job-1"}))
    older = world.play(says("running"))
    world.run(2)
    world.submit({"prompt": "a heron"})
    [submit] = world.claim()
    result = perform_now(submit)  # the provider has taken it, and its answer is on the way
    world.script.job(1, says("succeeded", result="the heron"))
    world.run(3)
    world.record(result)
    assert (world.state(older), world.get(older)["result"]) == ("running not_found", None)
    assert "heron" not in str([world.rows(older, "polls"), world.ok("GET", "/events?type=succeeded")])
