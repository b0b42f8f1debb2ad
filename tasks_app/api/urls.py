"""The API as a whole, and the one shape of its errors."""

import logging
from typing import Any

from csp.constants import UNSAFE_INLINE
from csp.decorators import csp_update
from django.core.exceptions import RequestDataTooBig
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path, re_path
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_safe
from ninja import NinjaAPI, Swagger
from ninja.errors import AuthenticationError, HttpError, ValidationError

from tasks_app.api import configuration, tasks
from tasks_app.api.base import BoundedJson, TokenAuth
from tasks_app.models import Station
from tasks_app.rules.errors import Invalid, NotFound, Problem, TooLarge

logger = logging.getLogger("longwatch")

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
api.add_router("", configuration.router)


def error_response(status: int, code: str, message: str) -> JsonResponse:
    return JsonResponse({"code": code, "message": message}, status=status)


def _answer_error(request: HttpRequest, error: Any) -> HttpResponse:
    if isinstance(error, HttpError) and error.__cause__:  # ninja wraps whatever the parser raises
        error = error.__cause__
    if isinstance(error, ValidationError):
        error = Invalid({_key_at_fault(fault["loc"]): _plain(fault) for fault in error.errors})
    if isinstance(error, RequestDataTooBig):
        error = TooLarge.request()
    if isinstance(error, Problem):
        return error_response(error.http_status, error.code, error.message)
    if isinstance(error, AuthenticationError):
        response = error_response(401, "unauthorized", "Send a valid token as `Authorization: Bearer TOKEN`.")
        response["WWW-Authenticate"] = "Bearer"
        return response
    if isinstance(error, OperationalError | InterfaceError):
        logger.error("database_unavailable", extra={"fields": {"error": str(error)}})
        return error_response(503, "database_unavailable", "The database cannot be used just now. Try again.")
    logger.error("request_failed", exc_info=error)
    return error_response(500, "internal_error", "Longwatch has a fault, which its log describes.")


def _key_at_fault(location: tuple[Any, ...]) -> str:
    # The first parts say where ninja looked: ("body", "body", "provider"), or ("query", "limit").
    return ".".join(map(str, location[2:] or location[1:]))


def _plain(fault: dict[str, Any]) -> str:
    return Invalid.PLAIN_WORDS.get(fault["type"], fault["msg"])


for kind in (Exception, HttpError, ValidationError, AuthenticationError):
    api.add_exception_handler(kind, _answer_error)


@csrf_exempt
def no_such_call(request: HttpRequest) -> HttpResponse:
    return _answer_error(request, NotFound("There is no such call. The calls are listed at /api/v1/docs."))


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
    path("api/v1/", api.urls),
    re_path(r"^api/", no_such_call, name="no_such_call"),
]
