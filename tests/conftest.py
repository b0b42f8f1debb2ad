import math

import pytest
from hypothesis import HealthCheck, settings

from tasks_app.models import clock
from tests.support.installation import Installation, Stage
from tests.support.server import ScriptedServer
from tests.support.world import World

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")
clock._CHECK_EVERY = math.inf  # in this process the tests move the time, and the database must not move it back


@pytest.fixture
def world(transactional_db, time_machine, monkeypatch):
    return World(time_machine, monkeypatch)


@pytest.fixture
def server():
    scripted = ScriptedServer()
    yield scripted
    scripted.close()


@pytest.fixture(scope="session")
def installation(tmp_path_factory):
    """A running `longwatch serve` that tests share, each with a provider of its own."""
    with Installation(tmp_path_factory.mktemp("shared")) as shared:
        yield shared.start()


@pytest.fixture
def stage(installation, server):
    mine = Stage(installation, server)
    yield mine
    # Its port is free for another test's server from now on, so the tasks left behind must stop calling it.
    installation.api("POST", f"/providers/{mine.name}/pause", {"submits": True, "reads": True})


@pytest.fixture
def own_installation(tmp_path):
    """Not started, and this test's alone, to kill or to misconfigure."""
    with Installation(tmp_path) as mine:
        yield mine
