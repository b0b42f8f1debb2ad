"""Time in which nothing could be read, and a clock that steps back."""

import pytest
from django.utils import timezone

from tasks_app.models import Worker
from tasks_app.tasks import read
from tasks_app.tasks.calls import perform_now
from tests.support.caller import KEYED_SUBMIT
from tests.support.script import HANG_UP, Answer, fails, says, succeeds

HOUR, DAY = 3600, 86400
SHORT = {"deadline": 20, "follow_up_interval": 10, "follow_up_for": 50}


def test_two_days_off_and_one_failed_read_do_not_end_the_watch(world):
    task = world.play(says("running"))
    world.run(10)
    deadline = world.get(task)["deadline_at"]
    world.skip(2 * DAY)
    world.script.job(1, Answer(503), says("running"), succeeds())
    world.run(1)
    assert (world.state(task), world.get(task)["deadline_at"]) == ("running client_deadline_exceeded", deadline)
    world.run(601)
    assert world.state(task) == "succeeded"


@pytest.mark.parametrize("lost_to", ["a stop", "a pause", "an outage"])
def test_the_follow_up_is_as_long_after_lost_time_as_without(world, lost_to):
    task = world.play(says("running"), profile=SHORT)
    world.run(35)
    if lost_to == "a stop":
        world.skip(1000)
    else:
        world.script.job(1, Answer(503))
        world.ok("POST", "/providers/acme/pause", {"reads": lost_to == "a pause"})
        world.run(100)
        world.ok("POST", "/providers/acme/pause", {"reads": False})
    world.script.job(1, says("running"))
    before = len(world.script.reads())
    world.run(1000)
    assert (len(world.script.reads()) - before, world.row(task).phase) == (4, "done")


def test_an_id_that_always_fails_is_not_read_for_ever(world, monkeypatch):
    monkeypatch.setattr(read, "UNCOUNTED_FAILED_READS", 20)
    task = world.play(Answer(500), profile=SHORT)
    world.run(DAY)
    assert 20 < len(world.script.reads()) < 35
    assert (world.row(task).phase, world.state(task)) == ("done", "queued client_deadline_exceeded read_failing")


def test_a_stop_does_not_use_up_the_wait_for_a_result(world):
    task = world.play(says("succeeded"))
    world.run(1)
    world.skip(HOUR)
    world.script.job(1, Answer(503), succeeds())
    world.run(400)
    assert world.state(task) == "succeeded"


def test_a_stop_does_not_use_up_the_resending_under_a_key_that_still_holds(world):
    world.script.on("POST /jobs", HANG_UP, HANG_UP, Answer(202, {"id": "job-1"}))
    task = world.play(succeeds(), submit=KEYED_SUBMIT, profile={"deadline": 20})
    world.run()
    world.skip(HOUR / 2)
    world.run(10)
    assert world.state(task) == "succeeded"


def test_polling_and_sending_go_on_when_the_clock_steps_back(world, caplog):
    first = world.play(says("running"), requests_per_minute=60, max_running=1)
    second = world.submit(expires_in=100)
    world.run(20)
    world.skip(-HOUR)
    world.script.job(1, succeeds())
    world.script.job(2, succeeds())
    world.run(30)
    assert (world.state(first), world.state(second)) == ("succeeded", "succeeded")
    assert caplog.messages.count("clock_stepped_back") == 1


def test_a_deadline_is_as_far_off_after_the_clock_steps_back(world):
    task = world.play(says("running"), profile={"deadline": 100, "max_delay": 2})
    world.run(50)
    world.skip(-HOUR)
    world.run(45)
    assert world.state(task) == "running"
    world.run(10)
    assert world.state(task) == "running client_deadline_exceeded"


@pytest.mark.parametrize("before", [says("running"), fails()])
def test_a_recheck_is_believed_after_the_clock_steps_back(world, before):
    task = world.play(before)
    world.run(5)
    world.skip(-HOUR)
    world.script.job(1, succeeds())
    assert world.act(task, "recheck")["status"] == "succeeded"


def test_a_call_in_flight_as_the_clock_steps_back_is_recorded_and_followed_by_the_next(world):
    task = world.play(succeeds())
    result = perform_now(*world.claim())
    world.skip(-HOUR)
    world.record(result)
    world.run(2)
    assert world.state(task) == "succeeded"


def test_a_key_is_not_trusted_across_a_step_of_the_clock(world):
    world.script.on("POST /jobs", HANG_UP)
    task = world.play(submit=KEYED_SUBMIT)
    world.run()
    world.skip(-HOUR)
    world.run(10)
    assert (world.state(task), len(world.script.submits)) == ("pending submit_uncertain", 1)


def test_a_heartbeat_from_before_the_step_is_no_sign_of_life(world):
    Worker.objects.create(name="gone", beat_at=timezone.now())
    world.skip(-HOUR)
    assert world.client.get("/healthz").status_code == 503
