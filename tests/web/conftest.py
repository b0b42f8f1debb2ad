import pytest
from django.test import Client

from tasks_app.models import User


@pytest.fixture
def person(world):
    """`person("operator")` is a logged-in client."""

    def logged_in(role, name=None):
        client = Client()
        client.user, _ = User.objects.get_or_create(username=name or role, role=role)
        client.force_login(client.user, "django.contrib.auth.backends.ModelBackend")
        return client

    return logged_in
