"""Telling a person what went wrong: on a page of its own, or beside the field at fault."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.core.exceptions import DisallowedHost, RequestDataTooBig
from django.forms import BaseForm
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.template.loader import render_to_string

from tasks_app.common.errors import Invalid, Problem
from tasks_app.common.limits import MAX_INPUT_BYTES, MIB
from tasks_app.common.text import storable

_TITLES = {403: "Not allowed", 404: "Not found", 409: "Refused", 413: "Too large", 500: "Something broke"}


def add_to_form(form: BaseForm, problem: Problem) -> None:
    """Puts each fault beside the field of the same name, and the rest above the form."""
    if not isinstance(problem, Invalid):
        form.add_error(None, storable(problem.message))
        return
    for key, fault in problem.faults.items():
        name = key if key in form.fields else key.partition(".")[0]
        if name in form.fields and not form[name].is_hidden:
            form.add_error(name, storable(f"{form[name].label if name == key else key}: {fault}"))
        else:
            form.add_error(None, storable(f"{key}: {fault}" if key else fault))


@contextmanager
def shown_on(form: BaseForm) -> Iterator[None]:
    """Catches a Problem that its block raises, and makes it the form's error."""
    try:
        yield
    except Problem as problem:
        add_to_form(form, problem)


def problem_page(request: HttpRequest, problem: Problem) -> HttpResponse:
    # htmx would swap a 409 or 422 into the page, taking it for a form with its errors.
    status = 400 if "HX-Request" in request.headers and problem.http_status in (409, 422) else problem.http_status
    return _answer(request, status, problem.code, storable(problem.message))


def _answer(request: HttpRequest, status: int, code: str, message: str, *, bare: bool = False) -> HttpResponse:
    """An error as JSON for the API, and else as a page. A `bare` page needs neither the session nor the database."""
    if request.path.startswith("/api/"):
        return JsonResponse({"code": code, "message": message}, status=status)
    context = {"title": _TITLES.get(status, "That did not work"), "message": message}
    if bare:
        return HttpResponse(render_to_string("problem.html", context), status=status)
    return render(request, "problem.html", context, status=status)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, RequestDataTooBig):
        message = f"That is more than {MAX_INPUT_BYTES // MIB} MiB. Go back to shorten it."
        return _answer(request, 413, "too_large", message, bare=True)
    if isinstance(exception, DisallowedHost):
        message = "Longwatch does not answer to this host name. Set LONGWATCH_PUBLIC_URL to the address that you use."
        return _answer(request, 400, "unknown_host", message, bare=True)
    return _answer(request, 400, "bad_request", "The request could not be read.", bare=True)


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _answer(request, 403, "forbidden", "Your role does not allow this.")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _answer(request, 404, "not_found", "There is nothing at this address.")


def server_error(request: HttpRequest) -> HttpResponse:
    message = "Longwatch hit an error, and the details are in its log. Check what was done before you repeat it."
    return _answer(request, 500, "server_error", message, bare=True)


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    message = f"The form was too old or came from another site, so nothing was done. Go back and reload it. ({reason})"
    return _answer(request, 403, "csrf", message)
