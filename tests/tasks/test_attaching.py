"""Attaching an id that others have, and detaching a wrong one."""

from importlib import import_module

import pytest
from django.apps import apps

from tasks_app.models import Payload, Task
from tasks_app.tasks.calls import perform_now
from tests.support.script import HANG_UP, Answer, fails, says

THEIRS = says("succeeded", result="a green frog")
OURS = says("succeeded", result="a red kite")


def lose_a_submit(world):
    world.script.on("POST /jobs", HANG_UP)
    task = world.submit({"prompt": "the lost one"}, role="client")
    world.run(2)
    assert world.state(task) == "pending submit_uncertain"
    return task


@pytest.fixture
def lost(world):
    world.define({"auto_retry": True}, cancel={"url": "/jobs/{id}/cancel"})
    return lose_a_submit(world)


def all_that_its_caller_sees(world, task):
    return str([world.get(task), world.rows(task, "polls"), world.ok("GET", "/events?cursor=0", role="client")])


@pytest.mark.parametrize(
    "wrong", [THEIRS, says("running", prompt="a green frog"), says("failed", error={"code": "frog"})]
)
def test_a_detach_leaves_nothing_of_the_wrong_job_and_the_right_one_can_follow(world, lost, wrong):
    world.script.job(7, wrong)
    world.script.job(1, OURS)
    world.act(lost, "attach", provider_task_id="job-7")
    assert "frog" in all_that_its_caller_sees(world, lost)
    assert world.refusal(lost, "detach") == "reason_required"
    assert world.refusal(lost, "detach", reason="not theirs", provider_task_id="job-1") == "superseded"
    task = world.act(lost, "detach", reason="not theirs", provider_task_id="job-7")
    assert (task["provider_task_id"], task["result"], task["error"], task["raw_status"]) == (None,) * 4
    assert world.ok("GET", "/events?cursor=0", role="client")["items"][-1]["type"] == "task.detached"
    assert "frog" not in all_that_its_caller_sees(world, lost)
    assert not world.ok("GET", "/tasks?q=job-7")["items"]

    calls = len(world.script.seen)
    world.run(900)
    assert (world.state(lost), len(world.script.seen)) == ("pending submit_uncertain", calls)
    assert world.refusal(lost, "detach", reason="again") == "not_attached"
    assert world.act(lost, "attach", provider_task_id="job-1")["result"] == "a red kite"
    assert world.get(lost)["input"] == {"prompt": "the lost one"}


def test_a_read_in_flight_does_not_bring_the_wrong_job_back(world, lost):
    world.script.job(7, says("running"), THEIRS)
    world.script.job(1, says("running"))
    world.act(lost, "attach", provider_task_id="job-7")
    world.skip(30)
    (call,) = world.claim()
    late = perform_now(call)
    world.act(lost, "detach", reason="not theirs")
    world.act(lost, "attach", provider_task_id="job-1")
    world.record(late)
    assert world.state(lost) == "running" and not Payload.objects.filter(text__contains="frog").exists()


def test_a_detach_stops_the_retry_of_the_wrong_jobs_failure(world, lost):
    world.script.job(7, says("running"), fails())
    world.act(lost, "attach", provider_task_id="job-7")
    while not world.row(lost).retry_due:
        world.run(1)
    world.act(lost, "detach", reason="not theirs")
    world.run(900)
    assert (world.state(lost), len(world.script.submits)) == ("pending submit_uncertain", 1)


def test_an_attached_job_is_run_again_in_place_only_by_a_person(world):
    world.define({"auto_retry": True}, retry={"url": "/jobs/{id}/retry"})
    lost = lose_a_submit(world)
    world.script.job(7, says("running"), fails())
    world.act(lost, "attach", provider_task_id="job-7")
    world.run(900)
    assert (world.state(lost), world.get(lost)["attempt"]) == ("failed", 1)
    assert world.act(lost, "detach", reason="not theirs")["flags"] == ["submit_uncertain"]


def test_an_abandoned_task_stays_so_and_no_longer_takes_the_wrong_jobs_success(world, lost):
    world.script.job(7, says("running"), THEIRS)
    world.act(lost, "attach", provider_task_id="job-7")
    world.act(lost, "abandon", reason="stuck")
    world.act(lost, "detach", reason="not theirs")
    world.run(900)
    assert world.state(lost) == "abandoned"


def test_an_id_that_the_provider_gave_is_not_detached(world):
    task = world.play(OURS)
    world.run(2)
    assert world.refusal(task, "detach", reason="why not") == "not_attached"


def test_an_id_that_was_attached_before_the_upgrade_can_be_detached(world, lost):
    world.script.job(7, THEIRS)
    world.act(lost, "attach", provider_task_id="job-7")
    Task.objects.update(attached_at=None)
    import_module("tasks_app.migrations.0004_rows").mark_attached_ids(apps, None)
    assert world.act(lost, "detach", reason="not theirs")["flags"] == ["submit_uncertain"]


def test_an_id_that_is_only_watched_is_attached_and_both_tasks_get_the_result(world, lost):
    world.script.job(1, says("running"), says("running"), OURS)
    watcher = world.watch("job-1")
    world.run()
    world.act(lost, "attach", provider_task_id="job-1")
    world.run(30)
    assert [world.get(task)["result"] for task in (lost, watcher)] == ["a red kite"] * 2


def test_an_id_that_a_newer_submit_got_is_never_taken(world, lost):
    world.script.on("POST /jobs", Answer(200, {"id": "job-2"}))
    world.script.job(2, says("running"))
    world.submit()
    world.run(10)
    assert world.refusal(lost, "attach", provider_task_id="job-2", reused=True, reason="sure") == "id_taken"


def test_an_id_handed_out_again_is_attached_on_a_persons_word_and_the_older_task_keeps_its_result(world):
    older = world.play(THEIRS, OURS)
    world.run(10)
    lost = lose_a_submit(world)
    assert world.refusal(lost, "attach", provider_task_id="job-1", reason="it restarted") == "id_taken"
    assert world.refusal(lost, "attach", provider_task_id="job-1", reused=True) == "reason_required"
    assert world.act(lost, "attach", provider_task_id="job-1", reused=True, reason="it restarted")["terminal"]
    assert [world.get(task)["result"] for task in (older, lost)] == ["a green frog", "a red kite"]
    assert world.refusal(older, "recheck") == "id_reused"


def test_an_older_task_loses_what_it_read_of_the_newer_job_and_gets_it_back_with_a_detach(world):
    older = world.play(says("running"))
    world.run(10)
    lost = lose_a_submit(world)
    world.script.job(1, OURS)
    world.run(60)
    world.act(lost, "attach", provider_task_id="job-1", reused=True, reason="it restarted")
    assert (world.state(older), world.get(older)["result"]) == ("running not_found", None)
    world.act(lost, "detach", reason="it had not")
    world.run(5)
    assert (world.state(older), world.get(older)["result"]) == ("succeeded", "a red kite")


@pytest.mark.parametrize(("now", "code"), [(fails(), "id_taken"), (says("running"), None)])
def test_an_earlier_attempts_id_is_taken_again_unless_it_may_show_that_attempts_failure(world, now, code):
    task = world.play(fails())
    world.run(2)
    world.script.on("POST /jobs", HANG_UP)
    world.act(task, "retry")
    world.run(2)
    world.script.job(1, now)
    body = {"provider_task_id": "job-1", "reused": True, "reason": "it restarted"}
    assert world.api("POST", f"/tasks/{task}/attach", body).json().get("code") == code
