import pytest

from tests.support.limited import LimitedProvider


@pytest.fixture
def provider(world):
    world.script = LimitedProvider()
    return world.script
