"""What is loaded only when asked for: the calls of a run, one call's reply, and a large input, result or error."""

import uuid
from typing import Any

from django.db.models.functions import Left
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.http import content_disposition_header

from tasks_app.common.errors import NotFound
from tasks_app.common.jsontext import compact, parse_reply
from tasks_app.models import Payload, Task
from tasks_app.models.payloads import make_room, sizes_to_load
from tasks_app.rules.roles import Actor, Role, too_low
from tasks_app.web.guard import requires
from tasks_app.web.taskpage.page import find, number_in, over_page
from tasks_app.web.taskpage.payloads import value_for
from tasks_app.web.ui.values import SHOWN_CHARACTERS

CALLS_A_PAGE = 50


@requires(Role.SUPPORT)
def calls(request: HttpRequest, actor: Actor, uid: str) -> HttpResponse:
    task, first = find(uid), number_in(request, "first") or 0
    rows = task.calls.filter(id__gte=first).order_by("-id")
    if last := number_in(request, "last"):
        rows = rows.filter(id__lte=last)
    found = list(rows[: CALLS_A_PAGE + 1])
    more = ""
    if len(found) > CALLS_A_PAGE:
        more = reverse("task_calls", args=[task.uid], query={"first": first, "last": found[-1].pk})
    return over_page(request, actor, task, "task/calls.html", {"rows": found[:CALLS_A_PAGE], "more": more})


@requires(Role.OPERATOR)
def call(request: HttpRequest, actor: Actor, uid: str, number: int) -> HttpResponse:
    task = find(uid)
    if not (found := task.calls.filter(pk=number).first()):
        raise NotFound("This call is no longer stored.")
    return over_page(request, actor, task, "task/call.html", {"call": found, "body": _start_of(task, found.body_id)})


@requires(Role.SUPPORT)
def payload(request: HttpRequest, actor: Actor, uid: str, key: uuid.UUID) -> HttpResponse:
    task = find(uid)
    context = {
        "value": value_for(task, _permitted(task, actor, key), actor),
        "download": reverse("task_download", args=[task.uid, key]),
        "name": {task.input_id: "Request", task.result_id: "Result"}.get(key, "Error"),
        "is_result": key == task.result_id,
    }
    return over_page(request, actor, task, "task/payload.html", context)


@requires(Role.SUPPORT)
def download(request: HttpRequest, actor: Actor, uid: str, key: uuid.UUID) -> HttpResponse:
    task = find(uid)
    stored = _permitted(task, actor, key)
    is_verbatim = actor.sees_bodies and stored.form != Payload.Form.PART
    text = stored.text if is_verbatim else compact(value_for(task, stored, actor))
    role = {task.input_id: "input", task.result_id: "result", task.error_id: "error"}.get(key, "reply")
    extension = "json" if stored.form in (Payload.Form.JSON, Payload.Form.PART) else "txt"
    headers = {"Content-Disposition": content_disposition_header(True, f"{task.uid}-{role}.{extension}")}
    return HttpResponse(text, content_type="text/plain; charset=utf-8", headers=headers)


def _permitted(task: Task, actor: Actor, key: uuid.UUID) -> Payload:
    if not (stored := task.payloads.defer("text").filter(pk=key).first()):
        raise NotFound("This is no longer stored.")
    if stored.private and not actor.sees_bodies:
        raise too_low(Role.OPERATOR)
    make_room(sum(sizes_to_load([key]).values()))
    return stored


def _start_of(task: Task, key: uuid.UUID | None) -> dict[str, Any] | None:
    """The start of a stored reply. The database cuts it, so that a large one is never loaded whole."""
    if key is None:
        return None
    row = task.payloads.filter(pk=key).values_list(Left("text", SHOWN_CHARACTERS), "size", "form").first()
    if row is None:
        return None
    text, size, form = row
    value = parse_reply(text) if len(text) >= size else None
    return {
        "text": text,
        "size": size,
        "formatted": value if isinstance(value, dict | list) else None,
        "stored_whole": form != Payload.Form.CUT,
        "download": reverse("task_download", args=[task.uid, key]),
    }
