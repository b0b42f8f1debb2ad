"""The gateway's answers: a provider's stored reply, a refusal that any SDK can show, or none yet."""

import time
from collections.abc import Collection

from django.http import HttpResponse, JsonResponse

from tasks_app.api.waiting import current_poll, task_topic, wait_for
from tasks_app.common.errors import Problem
from tasks_app.common.jsontext import parse_reply
from tasks_app.gateway.visits import Visit
from tasks_app.models import Task

PATIENCE = 20  # seconds; the least patient SDK gives a call 30
TASK_HEADER = "Longwatch-Task"
_RETRY_AFTER = 5
_WORTH_REPEATING = (429, 503)


class InDoubt(Problem):
    http_status = 424


class TakenBack(Problem):
    http_status = 429


class NotYet(Exception):
    """The door is to put the request through again, so no answer is needed."""


def reply(code: int, text: str) -> HttpResponse:
    """Answers with a provider's reply, which no browser may take for a page."""
    is_json = isinstance(parse_reply(text), dict | list)
    response = HttpResponse(text, "application/json" if is_json else "text/plain; charset=utf-8", code)
    if code >= 400:
        response["x-should-retry"] = "false"
    return response


def refusal(status: int, code: str, message: str) -> HttpResponse:
    """Has the message in each place where SDKs look for one."""
    body = {"code": code, "message": message, "title": code, "detail": message}
    response = JsonResponse(body | {"error": {"type": code, "code": code, "message": message}}, status=status)
    if status in _WORTH_REPEATING:
        response["Retry-After"] = _RETRY_AFTER
    else:
        response["x-should-retry"] = "false"
    return response


def waited() -> float:
    """The seconds for which this request has been here."""
    poll = current_poll.get()
    return time.monotonic() - poll.began if poll else 0


def wait(visit: Visit, seconds: float, after_event: int, tasks: Collection[Task] = ()) -> None:
    """Raises NotYet, to be asked again after these tasks' next event or that long. Returns if there is no more time."""
    if current_poll.get() is None and visit.is_a_submit and visit.is_at_the_door:
        visit.wants_to_wait = True
        raise NotYet
    if wait_for(
        waited() + seconds, after_event, [task_topic(task.pk) for task in tasks], is_pressing=visit.is_a_submit
    ):
        raise NotYet


def require_a_thread(visit: Visit) -> None:
    if not visit.has_a_thread:
        visit.wants_a_thread = True
        raise NotYet
