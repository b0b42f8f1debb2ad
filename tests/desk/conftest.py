import pytest
from django.core.cache import cache


@pytest.fixture(autouse=True)
def forget_usual_waits():
    cache.clear()
