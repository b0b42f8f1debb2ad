"""A result's links, and the frame in which one of them is played."""

from csp.constants import NONE, SELF
from csp.decorators import csp
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.clickjacking import xframe_options_sameorigin

from tasks_app.rules.roles import Actor, Role
from tasks_app.tasks.taskobject import shown
from tasks_app.web.guard import requires
from tasks_app.web.providers.tags import result_links
from tasks_app.web.taskpage.page import find

# The only page that may load from other hosts, so every other page keeps the strict policy. Any host is allowed because
# links redirect. The sandbox runs no script, and makes requests cross-site, so that they carry none of our cookies.
_POLICY = {
    "default-src": [NONE],
    "img-src": ["http:", "https:"],
    "media-src": ["http:", "https:"],
    "style-src": [SELF],
    "base-uri": [NONE],
    "form-action": [NONE],
    "frame-ancestors": [SELF],
    "sandbox": True,
}


@csp(_POLICY)
@requires(Role.SUPPORT)
@xframe_options_sameorigin
def player(request: HttpRequest, actor: Actor, uid: str, position: int) -> HttpResponse:
    task = find(uid)
    links = result_links(task, shown(task.result, actor))
    is_playable = position < len(links) and links[position].kind
    link = links[position] if is_playable else None
    response = render(request, "results/player.html", {"link": link}, status=200 if link else 404)
    response.headers["Referrer-Policy"] = "no-referrer"
    return response
