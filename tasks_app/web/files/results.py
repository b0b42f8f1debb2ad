"""A result's file for a person who is logged in, and the links to it that they hand out."""

from datetime import timedelta
from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.views.decorators.http import require_http_methods, require_safe

from tasks_app.common.errors import Problem
from tasks_app.common.numbers import whole_number
from tasks_app.files import serving, sharing
from tasks_app.models import ResultFile
from tasks_app.rules.roles import Actor, Role
from tasks_app.web.guard import requires
from tasks_app.web.taskpage.page import find, over_page

_LINK_LASTS = timedelta(days=1)
_LINKS_LISTED = 20


@requires(Role.SUPPORT)
@require_safe
def content(request: HttpRequest, actor: Actor, uid: str, attempt: int, number: int) -> HttpResponseBase:
    file = sharing.file_of_attempt(actor, find(uid), attempt, number)
    return serving.result_file_response(request, file, as_download="download" in request.GET)


@requires(Role.SUPPORT)
@require_http_methods(["GET", "HEAD", "POST"])
def links(request: HttpRequest, actor: Actor, uid: str, attempt: int, number: int) -> HttpResponse:
    """The dialog that lists a file's links, makes one, and revokes them."""
    task = find(uid)
    file = sharing.file_of_attempt(actor, task, attempt, number)
    context: dict[str, Any] = {"file": file}
    try:
        context |= _change_links(request, actor, file)
    except Problem as problem:
        context["refusal"] = problem.message
    in_force = sharing.links_in_force().filter(file=file).order_by("-pk")
    context |= {"links": list(in_force[:_LINKS_LISTED]), "link_count": in_force.count()}
    return over_page(request, actor, task, "files/links.html", context, 409 if "refusal" in context else 200)


def _change_links(request: HttpRequest, actor: Actor, file: ResultFile) -> dict[str, Any]:
    """Does what the pressed button asks. "Revoke all" spares a link that a colleague has made since it was shown."""
    if "make" in request.POST:
        url, link = sharing.make_link(actor, file, _LINK_LASTS.total_seconds())
        return {"url": url, "made": link}
    for button, lookup in (("revoke", "pk"), ("revoke_up_to", "pk__lte")):
        if key := whole_number(request.POST.get(button, "")):
            return {"revoked": sharing.revoke_links(actor, file, file.links.filter(**{lookup: key}))}
    return {}
