"""The database stands for a restored one: whatever came after it has been lost."""

import pytest
from django.utils import timezone

from tasks_app.engine import bulk, restores
from tasks_app.models import BulkRun, Task
from tasks_app.rules.roles import Action
from tests.integrations.test_webhooks import deliver, received, subscribe
from tests.support.caller import KEYED_SUBMIT
from tests.support.script import HANG_UP, Answer, fails, says, succeeds

UNCERTAIN, AUTOMATIC = "pending submit_uncertain", {"auto_retry": True}


def restore(world):
    """Returns how many submits there are in the next two hours."""
    taken_at, before = timezone.now(), len(world.script.submits)
    world.skip(5)
    restores.after_restoring_a_backup(taken_at)
    world.run(120)
    world.skip(7200)
    world.run(1)
    return len(world.script.submits) - before


def test_an_unsent_task_is_uncertain_and_can_be_given_its_id(world, person):
    task = world.play(succeeds())
    assert (restore(world), world.state(task)) == (0, UNCERTAIN)
    for page in (f"/tasks/{task}/", "/tasks/uncertain/"):
        assert "restored from a backup" in person("operator").get(page).text
    assert world.refusal(task, "cancel") == "may_be_accepted"
    assert world.act(task, "attach", provider_task_id="job-1")["status"] == "succeeded"


def test_a_task_that_was_never_sent_after_all_can_be_abandoned_and_resubmitted(world):
    task = world.play(succeeds())
    restore(world)
    world.act(task, "abandon", reason="not at the provider")
    successor = world.act(task, "resubmit")["id"]
    world.run(5)
    assert world.state(successor) == "succeeded"


@pytest.mark.parametrize("answer", [Answer(429), HANG_UP])
def test_a_task_that_was_being_sent_again_is_uncertain_once_its_key_may_have_run_out(world, answer):
    world.script.on("POST /jobs", answer)
    task = world.play(submit=KEYED_SUBMIT | {"idempotency_ttl": 5})
    world.run(0)
    assert (restore(world), world.state(task)) == (0, UNCERTAIN)


def test_a_task_whose_submit_was_on_the_wire_is_uncertain(world):
    task = world.play()
    assert world.claim()
    assert (restore(world), world.state(task)) == (0, UNCERTAIN)


def test_an_automatic_retry_that_was_due_is_uncertain(world):
    task = world.play(fails(), profile=AUTOMATIC)
    world.run(3)
    assert world.row(task).retry_due
    assert (restore(world), world.state(task), world.row(task).attempt) == (0, UNCERTAIN, 2)
    assert [attempt.status for attempt in world.row(task).attempts.order_by("number")] == ["failed", "pending"]


def test_a_task_that_failed_in_the_lost_time_is_not_retried_a_second_time(world):
    task = world.play(says("running"), fails(), profile=AUTOMATIC)
    world.run(1)
    assert (restore(world), world.state(task)) == (0, UNCERTAIN)
    assert "task.failed" not in [event["type"] for event in world.ok("GET", "/events")["items"]]
    world.script.job(2, fails())  # that retry had failed too, and may have had one of its own
    world.act(task, "attach", provider_task_id="job-2")
    world.run(100)
    assert len(world.script.submits) == 1


def test_a_task_that_is_seen_still_running_keeps_its_automatic_retry(world):
    task = world.play(says("running"), says("running"), fails(), profile=AUTOMATIC)
    world.script.job(2, succeeds())
    world.run(1)
    assert (restore(world), world.state(task)) == (1, "succeeded")


def test_a_watched_id_is_read_as_before(world):
    world.define()
    world.script.job(9, succeeds())
    task = world.watch("job-9")
    assert (restore(world), world.state(task)) == (0, "succeeded")


def test_a_bulk_run_is_stopped(world, person):
    task = world.play(fails())
    world.run(5)
    user = person("operator").user
    bulk.start(user, bulk.preview(user, Action.RETRY, Task.objects.all(), "all"))
    assert (restore(world), world.state(task)) == (0, "failed")
    assert "restore" in BulkRun.objects.get().stopped_because


def test_consumers_miss_no_event_though_their_cursors_are_ahead_of_the_backup(world):
    subscribe(world)
    world.play(succeeds())
    deliver()
    ahead = int(world.ok("GET", "/events")["next"]) + 10**9
    world.skip(86400)
    restore(world)
    [event] = world.ok("GET", f"/events?cursor={ahead}")["items"]
    assert (event["type"], event["id"] < 2**53) == ("task.flagged", True)
    deliver()
    assert received(world.script) == ["task.created", "task.flagged"]
