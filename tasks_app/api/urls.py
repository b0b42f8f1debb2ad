"""Every address that programs call."""

from csp.constants import UNSAFE_INLINE
from csp.decorators import csp_update
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path, re_path
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_safe
from ninja import NinjaAPI, Swagger
from ninja.errors import AuthenticationError, HttpError, ValidationError

from tasks_app.api import alerts, configuration, events, hooks, tasks, webhooks
from tasks_app.api.base import BoundedJson, TokenAuth
from tasks_app.api.errors import answer_error, error_response
from tasks_app.api.metrics import metrics
from tasks_app.models import Station
from tasks_app.rules.errors import NotFound

api = NinjaAPI(
    title="Longwatch",
    version="1",
    urls_namespace="api",
    auth=TokenAuth(),
    parser=BoundedJson(),
    docs=Swagger(settings={"validatorUrl": None}),
    docs_decorator=csp_update({"style-src": ["'self'", UNSAFE_INLINE]}),  # Swagger UI styles its elements inline
)
api.add_router("", tasks.router)
api.add_router("", events.router)
api.add_router("", configuration.router)
api.add_router("", webhooks.router)
api.add_router("", alerts.router)
for kind in (Exception, HttpError, ValidationError, AuthenticationError):
    api.add_exception_handler(kind, answer_error)


@csrf_exempt
def no_such_call(request: HttpRequest) -> HttpResponse:
    return answer_error(request, NotFound("There is no such call. The calls are listed at /api/v1/docs."))


@require_safe
def healthz(request: HttpRequest) -> HttpResponse:
    try:
        if Station.objects.alive().exists():
            return JsonResponse({"status": "ok"})
    except (OperationalError, InterfaceError):
        return error_response(503, "database_unavailable", "The database cannot be read.")
    return error_response(503, "poller_stopped", "No poller is running, so no task is being sent or read.")


urlpatterns = [
    path("healthz", healthz, name="healthz"),
    path("metrics", metrics, name="metrics"),
    re_path(r"^hooks/(?P<token>[^/]+)/?$", hooks.callback, name="hook"),
    path("api/v1/", api.urls),
    re_path(r"^api/", no_such_call, name="no_such_call"),
]
