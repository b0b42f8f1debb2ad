"""For whatever watches Longwatch from outside."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_safe
from ninja.errors import AuthenticationError
from prometheus_client import generate_latest

from tasks_app.api.base import TokenAuth
from tasks_app.api.errors import as_json, error_response
from tasks_app.models import DATABASE_TROUBLE, Worker
from tasks_app.notify.metrics import DatabaseCollector
from tasks_app.rules.roles import Role


@csrf_exempt
@require_safe
@never_cache
def healthz(request: HttpRequest) -> HttpResponse:
    try:
        if Worker.objects.alive().exists():
            return JsonResponse({"status": "ok"})
    except DATABASE_TROUBLE:
        return error_response(503, "database_unavailable", "The database cannot be read.")
    return error_response(503, "poller_stopped", "No poller is running, so no task is being sent or read.")


@csrf_exempt
@require_safe
@never_cache
@as_json
def metrics(request: HttpRequest) -> HttpResponse:
    if TokenAuth(Role.SUPPORT)(request) is None:
        raise AuthenticationError
    return HttpResponse(generate_latest(DatabaseCollector()), content_type="text/plain; version=0.0.4; charset=utf-8")
