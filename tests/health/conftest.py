import pytest

from tests.health.stories import STEADY
from tests.integrations.pager import Pager
from tests.support.limited import LimitedProvider


@pytest.fixture
def pager(world, server):
    return Pager(world, server)


@pytest.fixture
def provider(world, pager):
    world.ok("PUT", "/channels/pager", {"least_level": "person"})
    limited = LimitedProvider()
    world.script, pager.evaluators = limited, pager.evaluators[:1]
    world.define(STEADY)
    return limited
