"""Logging in and out."""

from typing import Any

from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView, LogoutView
from django.http import HttpRequest
from django.urls import path

from tasks_app.models import User
from tasks_app.rules.text import folded, storable, trimmed

_NAME_LENGTH = 150


def throttled_name(request: HttpRequest, credentials: dict[str, Any] | None) -> str:
    """Every spelling of a name shares one count of wrong passwords."""
    name = (credentials or {}).get("username") or request.POST.get("username", "")
    return storable(folded(name))[:_NAME_LENGTH]


class LoginForm(AuthenticationForm):
    error_messages = AuthenticationForm.error_messages | {"invalid_login": "That name and password do not match."}

    def clean_username(self) -> str:
        """Phones capitalise the first letter."""
        name = trimmed(self.cleaned_data["username"])
        alike = list(User.objects.filter(username__iexact=name).values_list("username", flat=True))
        return alike[0] if len(alike) == 1 else name


urlpatterns = [
    path("login/", LoginView.as_view(template_name="session/login.html", form_class=LoginForm), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
]
