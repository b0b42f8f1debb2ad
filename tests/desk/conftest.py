import pytest
from django.core.cache import cache
from django.test import Client

from tasks_app.models import User


@pytest.fixture
def person(world):
    """`person("support")` is a client logged in with that role."""
    cache.clear()

    def log_in(role):
        client = Client()
        user = User.objects.get_or_create(username=f"the-{role}", role=role)[0]
        client.force_login(user, "django.contrib.auth.backends.ModelBackend")
        return client

    return log_in
