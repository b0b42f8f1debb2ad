import pytest

from tests.integrations.pager import Pager


@pytest.fixture
def pager(world, server):
    return Pager(world, server)
