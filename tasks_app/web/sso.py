"""The way to the identity provider and back. These addresses exist only while single sign-on is set up."""

import logging
from typing import Any

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect
from django.urls import path
from django.views.decorators.cache import never_cache
from mozilla_django_oidc.views import OIDCAuthenticationCallbackView, OIDCAuthenticationRequestView, get_next_url

from tasks_app.accounts.sso import issuer
from tasks_app.accounts.sso.backend import redirect_uri
from tasks_app.accounts.sso.config import configured
from tasks_app.common.errors import Forbidden
from tasks_app.models import User
from tasks_app.web.session import SSO_FAILURE

logger = logging.getLogger("longwatch")


class _Start(OIDCAuthenticationRequestView):
    @staticmethod
    def get_settings(name: str, *default: Any) -> Any:
        ours = {
            "OIDC_OP_AUTHORIZATION_ENDPOINT": issuer.metadata().authorization_endpoint,
            "OIDC_RP_CLIENT_ID": configured().client_id,
            "OIDC_RP_SCOPES": issuer.scopes(),
            "OIDC_USE_PKCE": True,
            "OIDC_AUTH_REQUEST_EXTRA_PARAMS": {"redirect_uri": redirect_uri()},
        }
        return ours[name] if name in ours else default[0]


@never_cache
def start(request: HttpRequest) -> HttpResponse:
    try:
        endpoint, response = issuer.metadata().authorization_endpoint, _Start.as_view()(request)
    except issuer.IssuerFault as fault:
        return _failed(request, fault, get_next_url(request, "next"))
    if "?" in endpoint:  # the library adds a second question mark
        response["Location"] = response["Location"].replace(f"{endpoint}?", f"{endpoint}&", 1)
    return response


@never_cache
def finish(request: HttpRequest) -> HttpResponse:
    """Finishes a login, or says why not. Errors are kept from the library, which logs a person out for any."""
    then = request.session.get("oidc_login_next")
    if request.GET.get("state") not in request.session.get("oidc_states", {}):
        if isinstance(request.user, User):  # as after Back
            return redirect("home")
        if "error" in request.GET:  # not quoted, since anyone could have made this link
            return _to_login(request, "The identity provider did not log you in.", then)
        return _to_login(request, "That login is too old, or was begun in another browser. Try again.", then)
    if "error" in request.GET or "code" not in request.GET:
        said = ": ".join(filter(None, map(request.GET.get, ("error", "error_description"))))
        return _to_login(request, f"The identity provider did not log you in. It said {issuer.quoted(said)}.", then)
    try:
        OIDCAuthenticationCallbackView.as_view()(request)
    except issuer.IssuerFault as fault:
        return _failed(request, fault, then)
    except Forbidden as refusal:
        return _to_login(request, refusal.message, then)
    return HttpResponseRedirect(then or "/")  # the library forgets this when the login replaces an ended session


def _failed(request: HttpRequest, fault: issuer.IssuerFault, then: str | None) -> HttpResponse:
    logger.warning("sso_failed", extra={"fields": {"because": fault.message}})
    return _to_login(request, fault.message, then)


def _to_login(request: HttpRequest, why: str, then: str | None) -> HttpResponse:
    request.session[SSO_FAILURE] = why
    return redirect_to_login(then or "/")


urlpatterns = [
    path("login/sso/", start, name="sso"),
    path("login/sso/callback/", finish, name="oidc_authentication_callback"),
]
