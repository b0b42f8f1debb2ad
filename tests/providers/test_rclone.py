"""The rclone preset against a real `rclone rcd`."""

import subprocess

import httpx
import pytest

from tests.providers.vendors.base import install
from tests.support.installation import Stage
from tests.support.machine import free_port, is_listening, program, wait_for

LOGIN = ("longwatch", "a-password-for-tests")
MANY_READS = {"max_delay": 0.2}


class Rclone:
    def __init__(self, folder):
        self.folder, self.port, self.program = folder, free_port(), program("rclone")
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        options = {"--rc-addr": f"127.0.0.1:{self.port}", "--rc-user": LOGIN[0], "--rc-pass": LOGIN[1]}
        options |= {"--bwlimit": "100k", "--config": self.folder / "rclone.conf", "--cache-dir": self.folder / "cache"}
        arguments = [f"{name}={value}" for name, value in options.items()]
        self.process = subprocess.Popen([self.program, "rcd", *arguments], stderr=subprocess.DEVNULL)
        wait_for(lambda: is_listening(self.port), "rclone to listen")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def call(self, path, **body):
        return httpx.post(f"{self.url}/{path}", json=body, auth=LOGIN, trust_env=False).json()

    def copy(self, name, size=None):
        """The input for a copy. Without a size, its source does not exist."""
        source = self.folder / name
        if size is not None:
            source.mkdir()
            (source / "file.bin").write_bytes(b"x" * size)
        return {"srcFs": str(source), "dstFs": str(self.folder / f"{name}-copy")}

    def slow_copy(self, name):
        return self.copy(name, 30_000_000)


@pytest.fixture
def rclone(tmp_path):
    server = Rclone(tmp_path)
    server.start()
    yield server
    server.kill()


@pytest.fixture
def stage(installation, rclone):
    mine = Stage(installation, rclone)
    install(mine, "rclone", ":".join(LOGIN), profile=MANY_READS)
    yield mine
    pause(mine, True)


def pause(stage, paused):
    stage.ok("POST", f"/providers/{stage.name}/pause", {"submits": paused, "reads": paused})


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
