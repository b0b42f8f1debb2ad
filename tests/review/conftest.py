import pytest
from django.test import Client

from tasks_app.models import User
from tests.review.clinic import Clinic


@pytest.fixture
def browse(world):
    """`browse("admin")` gives a client that is logged in with that role."""

    def logged_in(role):
        client = Client()
        user, _ = User.objects.get_or_create(username=role, role=role)
        client.force_login(user, "django.contrib.auth.backends.ModelBackend")
        return client

    return logged_in


@pytest.fixture
def clinic(world):
    return Clinic(world)
