"""A provider's callback. All that is taken from it is an id to read sooner."""

from typing import Any
from urllib.parse import parse_qsl

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from tasks_app.api.errors import as_json
from tasks_app.common.errors import NotFound
from tasks_app.common.jsontext import as_text, parse_reply
from tasks_app.common.text import storable, trimmed
from tasks_app.models import Provider
from tasks_app.providers.account import definition_of
from tasks_app.providers.expressions import value_or_none
from tasks_app.tasks import controls

_MOST_IDS = 100  # of one callback about several jobs


@csrf_exempt
@require_POST
@as_json
def callback(request: HttpRequest, token: str) -> HttpResponse:
    provider = Provider.objects.filter(hook_token=storable(token)).first()
    if provider is None:
        raise NotFound("There is nothing at this address.")
    if hook := definition_of(provider).hook:
        headers = {name.lower(): value for name, value in request.headers.items()}
        named = value_or_none(hook.id, {"headers": headers, "body": _body(request)})
        for value in named[:_MOST_IDS] if isinstance(named, list) else [named]:
            if provider_task_id := storable(trimmed(as_text(value) or "")):
                controls.hint(provider, provider_task_id)
    # The same whatever it named: an error would be sent again and again, and would tell a stranger which ids exist.
    return JsonResponse({"received": True})


def _body(request: HttpRequest) -> Any:
    body = parse_reply(request.body.decode("utf-8-sig", errors="replace"))
    is_form = isinstance(body, str) and request.content_type == "application/x-www-form-urlencoded"
    return dict(parse_qsl(body)) if is_form else body
