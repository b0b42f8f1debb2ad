import pytest

from tests.review.clinic import Clinic


@pytest.fixture
def clinic(world):
    return Clinic(world)
