"""Django's authentication backend for single sign-on."""

from typing import Any

from django.conf import settings
from django.contrib.auth.backends import BaseBackend
from django.http import HttpRequest
from django.urls import reverse

from tasks_app.accounts import logins
from tasks_app.accounts.sso import issuer, people
from tasks_app.common.errors import Forbidden
from tasks_app.models import User


def redirect_uri() -> str:
    """From the settings, since behind a proxy a request may not know that it came over HTTPS."""
    return settings.SITE_URL + reverse("oidc_authentication_callback")


class SingleSignOn(BaseBackend):
    def authenticate(self, request: HttpRequest | None, **credentials: Any) -> User | None:
        """Finishes a login that the issuer has sent back, or raises a Problem that says why not."""
        if request is None or "nonce" not in credentials:  # a login with a password
            return None
        tokens = issuer.redeem(request.GET["code"], credentials["code_verifier"], redirect_uri())
        person = issuer.person_logging_in(tokens, credentials["nonce"])
        try:
            return people.admit(person, tokens)
        except Forbidden as refusal:
            account = people.account_of(person)
            name = account.username if account else f"{people.name_for(person)} (no account)"
            logins.record_refused_sign_on(request, name, refusal.code)
            raise

    def get_user(self, user_id: int) -> User | None:
        return people.rechecked(user_id)
