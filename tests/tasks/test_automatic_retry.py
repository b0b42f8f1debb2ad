import pytest

from tasks_app.models import Attempt
from tests.support.script import HANG_UP, Answer, fails, says, succeeds

AUTOMATIC = {"auto_retry": True}


def event_types(world, task):
    return list(world.row(task).events.order_by("id").values_list("type", flat=True))


def test_it_is_off_by_default(world):
    task = world.play(fails())
    world.run(10_000)
    assert (world.state(task), len(world.script.submits), world.rows(task, "decisions")) == ("failed", 1, [])


@pytest.mark.parametrize("answer", [fails("BAD_INPUT"), fails("UNLISTED"), says("expired"), says("cancelled")])
def test_only_transient_failures_are_retried(world, answer):
    task = world.play(answer, profile=AUTOMATIC)
    world.run(10_000)
    assert (world.get(task)["terminal"], len(world.script.submits)) == (True, 1)


def test_it_backs_off_and_callers_hear_only_of_the_last_failure(world):
    world.script.job(2, fails())
    world.script.job(3, says("failed", error={"code": "BUSY", "last": True}))
    task = world.play(fails(), profile=AUTOMATIC)
    world.run(5)
    assert (world.state(task), world.get(task)["error"], Attempt.objects.get().status) == ("pending", None, "failed")
    assert world.refusal(task, "retry") == "not_terminal"
    world.run(1000)
    assert [submit.at for submit in world.script.submits] == [0, 11, 32]
    assert world.get(task)["error"] == {"kind": "transient", "detail": {"code": "BUSY", "last": True}}
    assert event_types(world, task).count("task.failed") == 1
    automatic = [row for row in world.rows(task, "decisions") if row["actor"] == "longwatch"]
    assert [(row["code"], row["delay"]) for row in automatic] == [(None, 10), (None, 20), ("attempts_exhausted", None)]


def test_the_budget_caps_the_total_time(world):
    world.script.otherwise = fails()
    task = world.play(fails(), profile=AUTOMATIC | {"max_attempts": 50, "retry_budget": 40})
    world.run(10_000)
    assert (world.state(task), len(world.script.submits)) == ("failed", 3)
    assert world.rows(task, "decisions")[-1]["code"] == "budget_spent"


@pytest.mark.parametrize(
    ("fresh", "state"),
    [
        (succeeds(), "succeeded"),
        (says("running"), "running"),
        (says("cancelled"), "cancelled"),
        (fails("BAD_INPUT"), "failed"),
    ],
)
def test_it_goes_through_the_gates_fresh_read(world, fresh, state):
    task = world.play(fails(), fresh, profile=AUTOMATIC)
    world.run(100)
    assert (world.state(task), len(world.script.submits)) == (state, 1)


def test_while_the_fresh_read_fails_nothing_is_sent_and_the_budget_ends_it(world):
    task = world.play(fails(), HANG_UP, profile=AUTOMATIC | {"retry_budget": 60})
    world.run(50)
    assert world.row(task).status == "pending"
    world.run(20)
    assert (world.state(task), len(world.script.submits)) == ("failed", 1)
    assert world.get(task)["error"]["detail"]["code"] == "BUSY"


def test_the_budget_ends_it_even_while_reads_are_paused(world):
    task = world.play(fails(), profile=AUTOMATIC | {"retry_budget": 15})
    world.run(1)
    world.ok("POST", "/providers/acme/pause", {"reads": True})
    world.run(16)
    assert world.state(task) == "failed"


def test_a_recheck_does_not_shorten_the_wait(world):
    task = world.play(fails(), profile=AUTOMATIC)
    world.run(2)
    assert world.act(task, "recheck")["status"] == "pending"
    world.run(20)
    assert [submit.at for submit in world.script.submits] == [0, 11]


def test_cancel_stops_a_retry_that_is_due(world):
    task = world.play(fails(), profile=AUTOMATIC)
    world.run(2)
    assert world.act(task, "cancel")["status"] == "cancelled"
    world.act(task, "recheck")
    world.run(1000)
    assert (world.get(task)["terminal"], len(world.script.submits)) == (True, 1)


def test_a_task_that_fails_after_its_cancel_is_not_retried(world):
    world.script.on("POST /jobs/job-1/cancel", Answer(200))
    task = world.play(says("running"), says("running"), fails(), profile=AUTOMATIC, cancel={"url": "/jobs/{id}/cancel"})
    world.run(1)
    world.act(task, "cancel")
    world.run(1000)
    assert (world.state(task), len(world.script.submits)) == ("failed", 1)


def test_a_submit_that_was_never_accepted_is_retried_with_nothing_to_read(world):
    accepted = Answer(202, {"id": "job-1"})
    world.script.on("POST /jobs", lambda sent: accepted if sent.json == "allowed" else Answer(403))
    task = world.play(says("running"), profile=AUTOMATIC | {"deadline": 11, "max_attempts": 2})
    world.submit("allowed")
    world.run(40)
    assert (world.get(task)["attempt"], world.row(task).calls.exclude(kind="submit").count()) == (2, 0)


def test_a_transient_failure_that_shows_only_in_the_fetch_is_retried_unheard(world):
    fetch = {"url": "/jobs/{id}/result", "ending": "body.error && 'failed'"}
    world.script.on("GET /jobs/job-1/result", Answer(500, {"error": {"code": "BUSY"}}))
    world.script.on("GET /jobs/job-2/result", Answer(200, {"url": "kite"}))
    world.script.job(2, says("completed"))
    task = world.play(says("completed"), profile=AUTOMATIC, fetch=fetch)
    world.run(2)
    assert world.act(task, "recheck")["status"] == "pending"
    world.run(11)
    assert (world.state(task), [submit.at for submit in world.script.submits]) == ("succeeded", [0, 11])
    assert [row["allowed"] for row in world.rows(task, "decisions") if row["action"] == "retry"] == [True]
    assert "task.failed" not in event_types(world, task)
