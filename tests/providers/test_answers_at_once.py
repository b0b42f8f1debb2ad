"""A submit that is answered with its ending."""

import pytest

from tasks_app.models import Task
from tasks_app.tasks.orders import order_of
from tests.support.caller import DEFINITION
from tests.support.script import RESULT, fails, says, succeeds

READ = DEFINITION["read"]
SUBMIT = DEFINITION["submit"]
AT_ONCE = SUBMIT | {"may_end": True}


@pytest.mark.parametrize(
    ("answer", "state"),
    [
        (succeeds(), "succeeded"),
        (says("succeeded", result=[]), "succeeded"),
        (says("succeeded"), "succeeded result_missing"),
        (fails(), "failed"),
        (says("expired"), "expired"),
    ],
)
def test_an_ending_with_no_id_ends_the_task_as_one_that_was_accepted(world, person, answer, state):
    world.script.on("POST /jobs", answer)
    world.define(submit=AT_ONCE)
    task = world.submit()
    world.run(120)
    seen = world.get(task)
    assert (world.state(task), seen["result"]) == (state, answer.body.get("result"))
    assert len(world.script.seen) == 1 and order_of(world.row(task)).accepted == 1
    page = person("operator").get(f"/tasks/{task}/").text
    assert "nothing was billed" not in page + seen["message"] and "never accepted" not in page


def test_work_that_is_not_answered_at_once_goes_the_usual_way(world):
    world.script.on("POST /jobs", says("running", id="job-1"), says("running"), says("succeeded", id="job-3"))
    world.script.job(3, succeeds())
    tasks = [world.play(succeeds(), submit=AT_ONCE), world.submit(), world.submit()]
    world.run(60)
    assert [world.state(task) for task in tasks] == ["succeeded", "pending submit_uncertain", "succeeded"]


def test_a_result_that_came_at_once_is_recovered_when_its_path_is_corrected(world):
    world.script.on("POST /jobs", succeeds())
    world.define(submit=AT_ONCE, read=READ | {"result": "body.wrong"})
    task = world.submit()
    world.run(10)
    world.define(submit=AT_ONCE)
    assert (world.state(task), world.get(task)["result"]) == ("succeeded", RESULT)


def test_a_task_abandoned_on_its_way_to_a_failure_at_once_is_not_read(world):
    world.script.on("POST /jobs", fails())
    world.define(submit=AT_ONCE)
    task = world.submit()
    (call,) = world.claim()
    world.act(task, "abandon", reason="Not needed.")
    world.record(world.perform(call))
    world.run(600)
    assert (world.state(task), world.row(task).reads) == ("abandoned", 0)


def test_a_transient_failure_at_once_is_retried(world):
    world.script.on("POST /jobs", fails(), succeeds())
    world.define({"auto_retry": True}, submit=AT_ONCE)
    task = world.submit()
    world.run(300)
    assert (world.state(task), world.get(task)["result"], Task.objects.get().attempt) == ("succeeded", RESULT, 2)
