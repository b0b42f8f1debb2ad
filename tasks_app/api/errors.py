"""The one shape of the errors that programs get."""

import logging
from collections.abc import Callable
from functools import wraps
from typing import Any

from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse, JsonResponse
from ninja.errors import AuthenticationError, HttpError, ValidationError

from tasks_app.accounts import refusals
from tasks_app.common.errors import Forbidden, Invalid, Problem, TooLarge
from tasks_app.models import DATABASE_TROUBLE

logger = logging.getLogger("longwatch")

View = Callable[..., HttpResponse]
_FOR_PROGRAMS = ("/api/", "/hooks/", "/healthz", "/metrics")


def error_response(status: int, code: str, message: str) -> JsonResponse:
    return JsonResponse({"code": code, "message": message}, status=status)


def answer_error(request: HttpRequest, error: Any) -> HttpResponse:
    if isinstance(error, HttpError) and error.__cause__:  # ninja wraps whatever the parser raises
        error = error.__cause__
    if isinstance(error, ValidationError):
        error = Invalid({_key_at_fault(fault["loc"]): _plain(fault) for fault in error.errors})
    if isinstance(error, RequestDataTooBig):
        error = TooLarge.request()
    if isinstance(error, Forbidden) and (actor := getattr(request, "auth", None)):
        refusals.record(actor, request, error)
    if isinstance(error, Problem):
        return error_response(error.http_status, error.code, error.message)
    if isinstance(error, AuthenticationError):
        response = error_response(401, "unauthorized", "Send a valid token as `Authorization: Bearer TOKEN`.")
        response["WWW-Authenticate"] = "Bearer"
        return response
    if isinstance(error, DATABASE_TROUBLE):
        logger.error("database_unavailable", extra={"fields": {"error": str(error)}})
        return error_response(503, "database_unavailable", "The database cannot be used just now. Try again.")
    logger.error("request_failed", exc_info=error)
    return error_response(500, "server_error", "Longwatch has a fault, which its log describes.")


def _key_at_fault(location: tuple[Any, ...]) -> str:
    # The first parts say where ninja looked: ("body", "body", "provider"), or ("query", "limit").
    return ".".join(map(str, location[2:] or location[1:]))


def _plain(fault: dict[str, Any]) -> str:
    if fault["loc"][-1] == "cursor":
        return "must be the `next` of an earlier answer"
    # Pydantic calls any value "input", which is also one of our keys.
    return Invalid.PLAIN_WORDS.get(fault["type"], fault["msg"].replace("Input should", "must"))


def as_json(view: View) -> View:
    """Makes a plain Django view answer its errors as the API does."""

    @wraps(view)
    def answering(request: HttpRequest, **parts: Any) -> HttpResponse:
        try:
            return view(request, **parts)
        except Exception as error:
            return answer_error(request, error)

    return answering


def api_middleware(get_response: View) -> View:
    """Takes a call with a closing slash as the same call, and words the 405, for which ninja has no handler."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if request.path_info.startswith("/api/v1/"):
            request.path_info = request.path_info.rstrip("/")
        response = get_response(request)
        if response.status_code != 405 or not request.path.startswith(_FOR_PROGRAMS):
            return response
        allowed = ", ".join(sorted(response["Allow"].split(", ")))
        refusal = error_response(405, "method_not_allowed", f"This address takes {allowed}, not {request.method}.")
        refusal["Allow"] = allowed
        return refusal

    return middleware
