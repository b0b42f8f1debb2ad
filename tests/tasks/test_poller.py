"""The loop's own duties: a bad row or a lost database must cost nothing else."""

import pytest
from django.db import OperationalError

from tasks_app.models import PollingProfile, Task
from tasks_app.polling import dispatch, poller
from tasks_app.tasks import submit
from tasks_app.tasks.calls import perform_now
from tests.support.script import succeeds


def test_one_bad_row_does_not_fail_its_batch(world, monkeypatch, caplog):
    world.define()
    tasks = [world.submit() for _ in range(3)]
    results, record = [perform_now(call) for call in world.claim_all()], submit.record_send

    def fails_for_one(tx, task, result):
        record(tx, task, result)
        assert task.uid != tasks[1]

    monkeypatch.setattr(submit, "record_send", fails_for_one)
    poller.store_and_claim(results, None, dispatch.Claim())
    assert (results, [world.state(task) for task in tasks]) == ([], ["queued", "pending", "queued"])
    world.run(70)
    assert world.state(tasks[1]) == "pending submit_uncertain"
    assert logged(caplog, "call_not_stored") == [(tasks[1], "job-2")]


def logged(caplog, event):
    return [(line.fields["task"], line.fields["provider_task_id"]) for line in caplog.records if line.msg == event]


def poll(world, seconds):
    """As the poller does, with its care for faults."""
    results = []
    for _ in range(seconds * 4):
        poller.store_and_claim(results, dispatch.Capacity("poller"), claim := dispatch.Claim())
        results = [perform_now(call) for call in claim.calls]
        world.skip(0.25)


@pytest.mark.parametrize("phase", ["waiting", "watching"])
def test_a_row_that_cannot_be_claimed_is_set_aside_and_blocks_nothing(world, caplog, phase):
    world.define(max_running=2)
    world.script.otherwise = succeeds()
    bad = world.submit() if phase == "waiting" else world.watch("job-0")
    others = [world.submit() for _ in range(3)]
    Task.objects.filter(uid=bad).update(kept=["no table"], profile_version=unreadable_profile())
    poll(world, 6)
    assert {world.state(task) for task in others} == {"succeeded"}
    assert logged(caplog, "task_set_aside") == [(bad, "job-0" if phase == "watching" else None)]

    Task.objects.filter(uid=bad).update(kept={}, profile_version=world.row(others[0]).profile_version)
    world.run(62)
    assert world.state(bad) == "succeeded"


def unreadable_profile():
    return PollingProfile.objects.create(name="damaged").versions.create(number=1, document="{")


def test_reports_are_kept_while_the_database_is_away(world, monkeypatch):
    task = world.play()
    results = [perform_now(*world.claim())]

    def full_disk(tx):
        raise OperationalError("database or disk is full")

    with monkeypatch.context() as outage, pytest.raises(OperationalError):
        outage.setattr("tasks_app.tasks.transaction.TaskTransaction.close", full_disk)
        poller.store_and_claim(results, None, dispatch.Claim())
    world.skip(1000)
    poller.store_and_claim(results, dispatch.Capacity("poller"), dispatch.Claim())
    assert (world.get(task)["provider_task_id"], world.row(task).calls.count()) == ("job-1", 1)
