"""The database stands for a restored one: whatever came after it has been lost."""

import uuid
from contextlib import contextmanager
from unittest.mock import patch

import pytest
from django.db import transaction
from django.utils import timezone

from tasks_app.models import AuditEntry, BulkRun, ProviderState, Task
from tasks_app.polling import dispatch, poller
from tasks_app.rules.roles import Action
from tasks_app.tasks import attempt_keys, bulk, restores
from tasks_app.tasks.calls import perform_now
from tests.integrations.test_webhooks import deliver, received, subscribe
from tests.support.caller import KEYED_SUBMIT
from tests.support.limited import LimitedProvider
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


@pytest.fixture
def keyed(world):
    world.script = LimitedProvider()
    world.define(submit=KEYED_SUBMIT, max_running=3)
    world.token("client")
    return world.script


@contextmanager
def lost_time(world):
    """All that is stored inside the block is undone, but the provider has had its calls."""
    with transaction.atomic():
        yield
        sends = [(state.provider, state.sends) for state in ProviderState.objects.select_related("provider")]
        transaction.set_rollback(True)
    for provider, count in sends:  # which a commit would have done
        restores.note_sends(provider, count)


def order(world, key, role="client", **input):
    body = {"provider": world.name, "input": {"n": key, **input}}
    return world.ok("POST", "/tasks", body, role=role, headers={"Idempotency-Key": str(key)})["id"]


def test_requests_that_are_repeated_after_a_restore_are_not_paid_for_again(world, keyed):
    with lost_time(world):
        for key in range(10):
            order(world, key)
        world.run(10)
    restore(world)
    tasks = [order(world, key) for key in range(10)]
    world.run(10)
    assert ({world.state(task) for task in tasks}, len(keyed.jobs)) == ({"succeeded"}, 10)


def test_a_key_is_another_for_another_token_request_attempt_resubmit_or_installation(world, keyed):
    keys = []
    for role, input in [("client", {}), ("admin", {}), ("client", {"other": True})]:
        with lost_time(world):
            keys.append(world.row(order(world, "same", role, **input)).key)
    with lost_time(world), patch.object(attempt_keys, "installation_uid", lambda: "another installation's"):
        keys.append(world.row(order(world, "same")).key)
    task = order(world, "same", fails=True)
    keys.append(world.row(task).key)
    for action in ("retry", "resubmit"):
        world.run(5)
        keys.append(world.row(world.act(task, action)["id"]).key)
    assert len(set(keys)) == len(keys) == 7 and {uuid.UUID(key).version for key in keys} == {4}


@pytest.mark.parametrize("action", ["retry", "resubmit"])
def test_a_persons_retry_that_is_repeated_after_a_restore_is_not_paid_for_again(world, keyed, action):
    task = order(world, 1, fails=True)
    world.run(5)
    with lost_time(world):
        world.act(task, action)
        world.run(5)
    restore(world)
    world.act(task, action)
    world.run(5)
    assert (len(keyed.submits), len(keyed.jobs)) == (3, 2)


def test_a_keyed_backlog_is_settled_by_resending_within_the_cap(world, keyed):
    tasks, taken_at = [order(world, key, seconds=4) for key in range(12)], timezone.now()
    with lost_time(world):
        world.run(6)
    assert restores.after_restoring_a_backup(taken_at) == 0
    assert "billed" not in world.get(tasks[0])["message"] and world.refusal(tasks[0], "cancel") == "may_be_accepted"
    world.run()
    assert Task.objects.exclude(provider_task_id="").count() == 3
    world.run(60)
    assert ({world.state(task) for task in tasks}, len(keyed.jobs)) == ({"succeeded"}, 12)


@pytest.mark.parametrize("then", ["its key runs out", "the secret changes"])
def test_a_restored_task_is_not_resent_once_its_key_may_not_hold(world, keyed, then):
    world.ok("POST", "/providers/acme/pause", {"submits": True})
    task = order(world, 1)
    restores.after_restoring_a_backup(timezone.now())
    if then == "its key runs out":
        world.run(3541)
        assert world.state(task) == UNCERTAIN
    else:
        world.define(submit=KEYED_SUBMIT, secret="another-account")
    world.ok("POST", "/providers/acme/pause", {"submits": False})
    world.run(10)
    assert (world.state(task), keyed.submits) == (UNCERTAIN, [])


def test_a_submit_that_was_on_the_wire_is_resent_though_it_holds_the_only_place(world, keyed):
    world.define(submit=KEYED_SUBMIT, max_running=1)
    task = order(world, 1)
    perform_now(*world.claim())
    assert (restore(world), world.state(task), len(keyed.jobs)) == (1, "succeeded", 1)


@pytest.mark.parametrize("seconds_before_the_backup", [0.5, 3])
def test_automatic_retries_come_to_the_same_keys_again(world, keyed, seconds_before_the_backup):
    world.define(AUTOMATIC, submit=KEYED_SUBMIT)
    task = order(world, 1, fails=True)
    world.run(seconds_before_the_backup)
    with lost_time(world):
        world.run(15)
    restore(world)
    assert (world.state(task), world.row(task).attempt, len(keyed.jobs)) == ("failed", 3, 3)


def test_a_task_with_no_seed_has_no_such_retry(world, keyed):
    world.define(AUTOMATIC, submit=KEYED_SUBMIT)
    task = order(world, 1, fails=True)
    Task.objects.update(key_seed=None)
    world.run(3)
    assert (restore(world), world.state(task)) == (0, UNCERTAIN)


@pytest.mark.parametrize("noticed_by", ["a start", "the poller"])
def test_an_older_copy_of_the_database_is_treated_as_a_restore(world, noticed_by):
    world.script = LimitedProvider()
    world.define(max_running=1)
    tasks = [world.submit({"n": n}) for n in range(6)]
    with lost_time(world):
        world.run(3)
    paid = len(world.script.jobs)
    if noticed_by == "a start":
        restores.notice_an_older_copy()
    else:
        poller.store_and_claim([], dispatch.Capacity("poller"), dispatch.Claim())
    new = world.submit({"n": "new"})
    restores.notice_an_older_copy()
    world.run(10)
    assert ({world.state(task) for task in tasks}, world.state(new)) == ({UNCERTAIN}, "succeeded")
    assert len(world.script.jobs) == paid + 1
    assert AuditEntry.objects.filter(action="database.went_back").count() == 1
