import pytest

from tests.files.samples import STORE


@pytest.fixture
def store(world):
    """A file store on another origin than the provider's."""
    return world.other_host(STORE)
