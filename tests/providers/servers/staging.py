"""A preset as one test's provider, at a real server."""

from contextlib import contextmanager

from tests.providers.vendors.base import install
from tests.support.installation import Stage
from tests.support.machine import wait_for

MANY_READS = {"max_delay": 0.2}


@contextmanager
def staged(installation, server, preset, secret="", **blanks):
    stage = Stage(installation, server)
    install(stage, preset, secret, profile=MANY_READS, **blanks)
    try:
        yield stage
    finally:
        pause(stage, True)


def pause(stage, paused):
    stage.ok("POST", f"/providers/{stage.name}/pause", {"submits": paused, "reads": paused})


def replace_secret(stage, secret):
    done = stage.installation.cli("provider", "set-secret", stage.name, stdin=secret)
    assert done.returncode == 0, done.stderr


def check_backlog_waits(stage, tasks, cause):
    """Waits until the queue names the cause. No task may have been failed or doubted for it."""
    provider = f"SELECT id FROM tasks_app_provider WHERE name = '{stage.name}'"
    admission = f"SELECT admission_state FROM tasks_app_providerstate WHERE provider_id = ({provider})"
    wait_for(lambda: cause in str(stage.installation.query(admission)), lambda: stage.installation.query(admission))
    assert [(task["status"], task["flags"]) for task in map(stage.get, tasks)] == [("pending", [])] * len(tasks)
