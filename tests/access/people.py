from django.test import Client

from tasks_app.models import User
from tests.support.installation import PASSWORD


def person(role, name=None):
    name = name or role
    return User.objects.filter(username=name).first() or User.objects.create_user(name, password=PASSWORD, role=role)


def browser_of(role, name=None):
    browser = Client()
    browser.force_login(person(role, name), "django.contrib.auth.backends.ModelBackend")
    return browser


def log_in(name, password=PASSWORD):
    """The answer's status: 302 if it worked."""
    return Client().post("/login/", {"username": name, "password": password}).status_code
