"""Logging in and out."""

from typing import Any

from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView, LogoutView
from django.http import HttpRequest
from django.urls import path

from tasks_app.models import User

_NAME_LENGTH = 150


def throttled_name(request: HttpRequest, credentials: dict[str, Any] | None) -> str:
    """The name under which wrong passwords are counted, which is the same for every spelling of it."""
    name = (credentials or {}).get("username") or request.POST.get("username", "")
    return str(User.normalize_username(name))[:_NAME_LENGTH]


class LoginForm(AuthenticationForm):
    error_messages = AuthenticationForm.error_messages | {"invalid_login": "That name and password do not match."}


urlpatterns = [
    path("login/", LoginView.as_view(template_name="session/login.html", form_class=LoginForm), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
]
