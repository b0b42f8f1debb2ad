"""An error that takes a call of its own."""

import json

import pytest

from tests.support.script import GONE, HANG_UP, Answer, fails, says, succeeds

DATA = "GET /jobs/job-1/data"
FAILURE = {"url": "/jobs/{id}/data", "error": "body.why", "error_code": "body.code"}


def test_a_failure_is_told_once_with_the_error_from_its_own_call(world):
    world.script.on(DATA, Answer(503, {}), Answer(500, {"why": "no room", "code": "BUSY"}))
    task = world.play(says("failed"), failure=FAILURE)
    world.run(30)
    error = {"kind": "transient", "detail": "no room"}
    assert (world.state(task), world.get(task)["error"]) == ("failed", error)
    (event,) = [it for it in world.ok("GET", "/events")["items"] if it["type"] == "task.failed"]
    assert "no room" in json.dumps(event)
    world.act(task, "recheck")
    assert world.get(task)["error"] == error and len(world.script.to(DATA)) == 2


def test_that_error_decides_on_an_automatic_retry(world):
    world.script.on(DATA, Answer(500, {"why": "no room", "code": "BUSY"}))
    world.script.job(2, succeeds())
    task = world.play(says("failed"), profile={"auto_retry": True}, failure=FAILURE)
    world.run(300)
    assert world.state(task) == "succeeded"


def test_a_task_still_fails_if_that_call_goes_unanswered(world):
    world.script.on(DATA, HANG_UP)
    task = world.play(fails("BAD_INPUT"), failure=FAILURE)
    world.run(120)
    assert (world.state(task), world.get(task)["error_code"], len(world.script.to(DATA))) == ("failed", "BAD_INPUT", 3)


def test_the_reads_error_code_stands_where_that_call_has_none(world):
    world.script.on(DATA, Answer(500, {"why": "no such model"}))
    task = world.play(fails("BAD_INPUT"), failure=FAILURE)
    world.run(30)
    seen = world.get(task)
    assert (seen["error_code"], seen["error"]) == ("BAD_INPUT", {"kind": "permanent", "detail": "no such model"})


@pytest.mark.parametrize("answer", [Answer(500, {"why": "no room", "code": "BUSY"}), HANG_UP])
@pytest.mark.parametrize("found_by", ["a cancel", "a mapped word"])
def test_a_failure_that_a_person_brought_to_light_is_not_retried_automatically(world, found_by, answer):
    keys = {"profile": {"auto_retry": True}, "failure": FAILURE, "cancel": {"url": "/jobs/{id}/stop"}}
    world.script.on(DATA, answer)
    task = world.play(says("running" if found_by == "a cancel" else "crashed", error={"code": "BUSY"}), **keys)
    world.run(10)
    if found_by == "a cancel":
        world.script.job(1, fails())
        assert world.api("POST", f"/tasks/{task}/cancel", {}).status_code == 409
    else:
        world.define(**keys, statuses={"failed": ["crashed"], "succeeded": ["succeeded"]})
    world.run(300)
    assert (world.state(task), len(world.script.submits)) == ("failed", 1)


def test_reads_keep_their_pace_if_that_call_is_removed_while_it_is_awaited(world):
    world.script.on(DATA, Answer(503, {}))
    task = world.play(says("failed"), *[GONE] * 30, says("failed"), failure=FAILURE)
    while not world.script.to(DATA):
        world.run(0.5)
    world.define()
    world.run(20)
    assert len(world.script.reads()) < 10 and world.row(task).status != "failed"


def test_a_probe_of_a_failed_job_shows_the_error_from_its_own_call(world, person):
    world.script.job(1, says("failed"))
    world.script.on(DATA, Answer(500, {"why": "no room", "code": "BUSY"}))
    world.define(failure=FAILURE)
    page = person("admin").post("/providers/acme/probe/", {"provider_task_id": "job-1"}).text
    assert "no room" in page and "Transient" in page
