"""Telling a person what went wrong: on a page of its own, or beside the field at fault."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.contrib import messages
from django.core.exceptions import NON_FIELD_ERRORS, DisallowedHost, RequestDataTooBig, ValidationError
from django.forms import BaseForm, BoundField
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.template.loader import render_to_string

from tasks_app.common.errors import Invalid, Problem, Refused
from tasks_app.common.limits import MAX_INPUT_BYTES, MIB
from tasks_app.common.stamps import ChangedMeanwhile
from tasks_app.common.text import storable

_TITLES = {403: "Not allowed", 404: "Not found", 409: "Refused", 413: "Too large", 500: "Something broke", 503: "Busy"}


def add_to_form(form: BaseForm, problem: Problem) -> None:
    """Puts each fault beside the field of the same name, and the rest above the form."""
    if not isinstance(problem, Invalid):
        form.add_error(None, ValidationError(storable(problem.message), problem.code))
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


@contextmanager
def shown_with_what_is_saved(form: BaseForm) -> Iterator[None]:
    """Like `shown_on`, for a form whose `initial` is what is saved now.

    If that has changed meanwhile, each field says what saving again would replace.
    """
    with shown_on(form):
        try:
            yield
        except ChangedMeanwhile:
            for name in form.initial.keys() & form.changed_data:
                form.add_error(name, f"Saved now: {_saved_value(form[name])}. Saving again replaces that.")
            raise


def _saved_value(bound: BoundField) -> str:
    value = bound.initial
    if isinstance(value, bool):
        return "ticked" if value else "not ticked"
    if isinstance(value, list):
        return ", ".join(value) or "none"
    is_menu = bound.widget_type == "select"
    labels = dict(getattr(bound.field, "choices", ())) if is_menu else {}
    return str(labels.get(value, value) or bound.field.widget.attrs.get("placeholder", "nothing"))


@contextmanager
def refusal_as_message(request: HttpRequest) -> Iterator[None]:
    """Catches a refusal of a button with nothing typed, so that the next page shows it above the present state."""
    try:
        yield
    except Refused as refused:
        messages.error(request, refused.message)


def was_stale(form: BaseForm) -> bool:
    return form.has_error(NON_FIELD_ERRORS, ChangedMeanwhile.CODE)


def stamp_to_show(form: BaseForm, current: str) -> str:
    """The stamp to show a form with. One that comes back for a typing error keeps its own, and so stays stale."""
    return form.data.get("stamp", "") if form.is_bound and not was_stale(form) else current


def status_of(*forms: BaseForm) -> int:
    if any(map(was_stale, forms)):
        return ChangedMeanwhile.http_status
    return Invalid.http_status if any(form.errors for form in forms) else 200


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


def busy(request: HttpRequest, problem: Problem) -> HttpResponse:
    return _answer(request, problem.http_status, problem.code, problem.message, bare=True)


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
