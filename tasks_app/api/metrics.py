from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_safe
from ninja.errors import AuthenticationError
from prometheus_client import generate_latest

from tasks_app.api.base import TokenAuth
from tasks_app.api.errors import as_json
from tasks_app.notify.metrics import Figures
from tasks_app.rules.roles import Role


@csrf_exempt
@require_safe
@never_cache
@as_json
def metrics(request: HttpRequest) -> HttpResponse:
    if (actor := TokenAuth()(request)) is None:
        raise AuthenticationError
    actor.require(Role.SUPPORT)
    return HttpResponse(generate_latest(Figures()), content_type="text/plain; version=0.0.4; charset=utf-8")
