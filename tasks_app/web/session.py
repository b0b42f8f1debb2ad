"""Logging in and out."""

from typing import Any

from django.conf import settings
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView, LogoutView
from django.http import HttpRequest
from django.urls import path, reverse

from tasks_app.accounts import first_password
from tasks_app.models import User

SSO_FAILURE = "sso_failure"  # in the session, for the login page to show once
_NAME_LENGTH = 150


def throttled_name(request: HttpRequest, credentials: dict[str, Any] | None) -> str:
    """The name under which wrong passwords are counted, which is the same for every spelling of it."""
    name = (credentials or {}).get("username") or request.POST.get("username", "")
    return str(User.normalize_username(name))[:_NAME_LENGTH]


class LoginForm(AuthenticationForm):
    error_messages = AuthenticationForm.error_messages | {"invalid_login": "That name and password do not match."}


class LoginPage(LoginView):
    template_name = "session/login.html"
    form_class = LoginForm

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        context["first_password_is_kept"] = first_password.path().exists()
        if settings.SSO:
            # At the public address, since the identity provider sends people back there, and the cookie must be too.
            context["sso_url"] = settings.SITE_URL + reverse("sso", query={"next": self.get_success_url()})
            context["sso_failure"] = self.request.session.pop(SSO_FAILURE, "")
        return super().get_context_data(**context)


urlpatterns = [
    path("login/", LoginPage.as_view(), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
]
