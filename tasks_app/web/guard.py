"""Who may open a page."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponseBase, HttpResponseRedirect
from django.utils.cache import add_never_cache_headers
from django.utils.http import MAX_URL_LENGTH
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from tasks_app.accounts import refusals
from tasks_app.common.errors import Forbidden, Problem
from tasks_app.models import User
from tasks_app.rules.roles import Actor, Role
from tasks_app.web.problems import problem_page

View = Callable[..., HttpResponseBase]


def requires(role: Role) -> Callable[[Callable[Concatenate[HttpRequest, Actor, ...], HttpResponseBase]], View]:
    """Calls `view(request, actor, ...)` for a person with this role. A Problem that it raises becomes a page."""

    def decorate(view: Callable[Concatenate[HttpRequest, Actor, ...], HttpResponseBase]) -> View:
        @wraps(view)
        def guarded(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
            response = answer(request, *args, **kwargs)
            if not response.has_header("Cache-Control"):  # a file has its own, by which a browser asks again each time
                add_never_cache_headers(response)
            return response

        def answer(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
            if not isinstance(request.user, User):
                return _to_login(request)
            try:
                request.user.actor.require(role)
                return view(request, request.user.actor, *args, **kwargs)
            except Problem as problem:
                if isinstance(problem, Forbidden):
                    refusals.record(request.user.actor, request, problem)
                return problem_page(request, problem)

        guarded.least_role = role  # type: ignore[attr-defined]
        return guarded

    return decorate


def _to_login(request: HttpRequest) -> HttpResponseBase:
    """Sends someone who is not logged in to the login page, where that loses nothing that they typed."""
    if htmx := HtmxDetails(request):
        if request.method == "POST":  # leaving the page would lose what was typed
            return problem_page(
                request, Forbidden("logged_out", "Your session has ended. Log in again in another tab.")
            )
        return HttpResponseClientRedirect(_login_then(htmx.current_url_abs_path or "/").url)
    # After logging in the browser makes a GET, which an address meant for a POST would refuse.
    return _login_then(request.get_full_path() if request.method in ("GET", "HEAD") else "/")


def _login_then(address: str) -> HttpResponseRedirect:
    """Django refuses to return to a long address, such as one that holds a long id, so that loses its query."""
    return redirect_to_login(address if len(address) <= MAX_URL_LENGTH else address.partition("?")[0])
