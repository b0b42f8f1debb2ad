import pytest

from tests.support.limited import LimitedProvider


@pytest.fixture
def provider(world):
    """It has no limits until a test gives it some."""
    world.script = LimitedProvider()
    return world.script
