import gc
import math
import signal

import pytest
from django.test import Client
from hypothesis import HealthCheck, settings

from tasks_app.models import User, clock
from tasks_app.net.client import HttpClient
from tests.support import fence, flushing, order
from tests.support.installation import Installation, Stage
from tests.support.server import ScriptedServer
from tests.support.template import Template
from tests.support.world import World

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")
clock._CHECK_EVERY = math.inf  # in this process the tests move the time, and the database must not move it back
HttpClient.stream = fence.around(HttpClient.stream)

_LAST_TESTS = pytest.StashKey[set]()
_SHARED = pytest.StashKey[Installation]()


def pytest_configure():
    # Installations are in sessions of their own, so only their fixtures can end them when the run is cut short.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    order.mark_the_slow(items)
    yield  # to the selection by marks, and to Django's own order
    config.stash[_LAST_TESTS] = order.arrange(items)
    # Collecting garbage as eagerly as usual, among all that is imported, takes several percent of the run.
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def _stop_the_shared_installation_after_its_last_test(request):
    stash = request.config.stash
    if _SHARED in stash and request.node in stash[_LAST_TESTS]:
        stash[_SHARED].kill()
        del stash[_SHARED]


@pytest.fixture(autouse=True)
def _fail_a_test_whose_links_leave_loopback():
    yield
    fence.require_unbroken()


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup):
    flushing.lighten()


@pytest.fixture
def world(transactional_db, time_machine, monkeypatch, settings, tmp_path, caplog):
    settings.DATA_DIR = tmp_path  # for the count of each provider's sends
    yield World(time_machine, monkeypatch)
    moves = [line.fields for line in caplog.get_records("call") if line.msg == "unexpected_move"]
    assert not moves, "these are missing from the table of moves between phases"


@pytest.fixture
def person(world):
    """`person("operator")` is a logged-in client."""

    def logged_in(role, name=None):
        client = Client()
        client.user, _ = User.objects.get_or_create(username=name or role, role=role)
        client.force_login(client.user, "django.contrib.auth.backends.ModelBackend")
        return client

    return logged_in


@pytest.fixture
def server():
    scripted = ScriptedServer()
    yield scripted
    scripted.close()


@pytest.fixture(scope="session")
def template(tmp_path_factory, worker_id):
    mine = tmp_path_factory.getbasetemp()
    return Template((mine if worker_id == "master" else mine.parent) / "template")


@pytest.fixture(scope="session")
def installation(template, tmp_path_factory, pytestconfig):
    """A running `longwatch serve` that tests share, each with a provider of its own."""
    with template.copy_to(tmp_path_factory.mktemp("shared")) as shared:
        pytestconfig.stash[_SHARED] = shared
        yield shared.start()


@pytest.fixture
def stage(installation, server):
    mine = Stage(installation, server)
    yield mine
    # The tasks left behind would call its closed port for minutes.
    installation.api("POST", f"/providers/{mine.name}/pause", {"submits": True, "reads": True})


@pytest.fixture
def ready_installation(template, tmp_path):
    """Not started, and this test's alone, to kill or to misconfigure. It has a token and a person of each role."""
    with template.copy_to(tmp_path) as mine:
        yield mine


@pytest.fixture
def own_installation(tmp_path):
    """Like `ready_installation`, but no command has run in it yet, so its first start takes longer."""
    with Installation(tmp_path) as mine:
        yield mine
