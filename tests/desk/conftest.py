import pytest
from django.core.cache import cache

from tests.web.conftest import person  # noqa: F401


@pytest.fixture(autouse=True)
def forget_usual_waits():
    cache.clear()
