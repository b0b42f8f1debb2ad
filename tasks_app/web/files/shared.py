"""A file for whoever has its link, with no login."""

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.views.decorators.http import require_safe

from tasks_app.common.errors import Problem
from tasks_app.files import serving, sharing


@require_safe
def shared_file(request: HttpRequest, secret: str, name: str) -> HttpResponseBase:
    """`name` is only for the eye, and for programs that name a download after its address."""
    try:
        return serving.result_file_response(request, sharing.shared_file(secret))
    except Problem as problem:
        return HttpResponse(problem.message, "text/plain; charset=utf-8", problem.http_status)
