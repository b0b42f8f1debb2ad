"""The rclone preset against a real `rclone rcd`."""

import pytest

from tests.providers.servers.rclone import LOGIN, Rclone
from tests.providers.servers.staging import check_backlog_waits, pause, replace_secret, staged
from tests.support.machine import wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def rclone(tmp_path):
    server = Rclone(tmp_path)
    server.start()
    yield server
    server.kill()


@pytest.fixture
def stage(installation, rclone):
    with staged(installation, rclone, "rclone", ":".join(LOGIN)) as mine:
        yield mine


def test_a_failed_copy_is_retried_and_the_file_arrives(stage, rclone):
    task = stage.submit(rclone.copy("photos"), role="operator")
    assert stage.until(task, status="failed")["error"]["detail"] == "directory not found"
    rclone.copy("photos", 1000)
    stage.act(task, "retry")
    stage.until(task, status="succeeded", attempt=2)
    assert (rclone.folder / "photos-copy" / "file.bin").read_bytes() == b"x" * 1000


def test_a_copy_is_cancelled(stage, rclone):
    task = stage.submit(rclone.slow_copy("films"))
    stage.until(task, status="running")
    stage.act(task, "cancel")
    stage.until(task, status="cancelled")


def test_a_job_started_elsewhere_is_watched(stage, rclone):
    job = rclone.call("sync/copy", **rclone.copy("photos", 1000), _async=True)["jobid"]
    stage.until(stage.watch(str(job)), status="succeeded")


def test_an_id_that_a_status_call_uses_up_is_no_success(stage):
    task = stage.watch("3")
    stage.until(task, "not_found")
    wait_for(lambda: len(stage.rows(task, "polls")) > 6)
    assert not stage.until(task, "not_found")["terminal"]


def test_a_restarted_rclone_is_no_false_success(stage, rclone):
    job = rclone.call("sync/copy", **rclone.slow_copy("music"), _async=True)["jobid"]
    tasks = [stage.watch(str(job)), stage.submit(rclone.slow_copy("films"))]
    ids = [int(stage.until(task, status="running")["provider_task_id"]) for task in tasks]
    pause(stage, True)
    rclone.kill()
    rclone.start()
    while rclone.call("rc/noop", _async=True)["jobid"] < max(ids):
        pass
    assert all(rclone.call("job/status", jobid=namesake)["success"] for namesake in ids)
    pause(stage, False)
    for task in tasks:
        assert stage.until(task, "not_found")["status"] == "running"
        assert stage.refusal(task, "cancel") == "not_found"  # it would stop the other job


def test_an_operation_that_deletes_needs_an_admin(stage, rclone):
    order = {"provider": stage.name, "input": rclone.copy("photos"), "workload": "sync/sync"}
    assert stage.api("POST", "/tasks", order, role="operator").json()["code"] == "workload_not_allowed"


def test_a_backlog_waits_for_the_right_password(installation, rclone):
    """rclone has no account to be empty or full, so this is the nearest thing."""
    with staged(installation, rclone, "rclone", "longwatch:a-wrong-password") as stage:
        tasks = [stage.submit(rclone.copy(name, 10)) for name in ("photos", "films")]
        check_backlog_waits(stage, tasks, "key_rejected")
        replace_secret(stage, ":".join(LOGIN))
        for task in tasks:
            stage.until(task, status="succeeded", attempt=1)
