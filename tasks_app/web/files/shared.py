"""A file for whoever has its link, with no login."""

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.utils import translation
from django.utils.translation import gettext
from django.views.decorators.http import require_safe

from tasks_app.common.errors import NotFound, Problem
from tasks_app.files import serving, sharing
from tasks_app.support.replies import LANGUAGES


@require_safe
def shared_file(request: HttpRequest, secret: str, name: str) -> HttpResponseBase:
    """`name` is only for the eye, and for programs that name a download after its address."""
    try:
        return serving.result_file_response(request, sharing.shared_file(secret))
    except Problem as problem:
        response = _no_file(request, problem)
        response["Cache-Control"], response["X-Robots-Tag"] = "no-store", "noindex"
        return response


def _no_file(request: HttpRequest, problem: Problem) -> HttpResponse:
    """Tells a customer what to do, in their browser's language if we have it. The cause is only for staff."""
    asked = translation.get_language_from_request(request)
    language = next((code for code in LANGUAGES if asked.startswith(code)), "en")
    with translation.override(language):
        title, step = _words(problem)
    if "text/html" not in request.headers.get("Accept", ""):
        return HttpResponse(f"{title}\n{step}\n", "text/plain; charset=utf-8", problem.http_status)
    context = {"title": title, "step": step, "language": language}
    return render(request, "files/no_file.html", context, status=problem.http_status)


def _words(problem: Problem) -> tuple[str, str]:
    if isinstance(problem, NotFound):
        step = gettext("It has expired or has been revoked. Ask whoever sent it for a new one.")
        return gettext("This link no longer works"), step
    if isinstance(problem, sharing.Gone):
        return gettext("This file is not available"), gettext("Please contact whoever sent you the link.")
    return gettext("This file is not ready yet"), gettext("Please try the same link again in a few minutes.")
