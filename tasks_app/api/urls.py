"""Every address that programs call."""

from typing import Any

from csp.constants import UNSAFE_INLINE
from csp.decorators import csp_update
from django.http import HttpRequest, HttpResponse
from django.urls import path, re_path
from django.views.decorators.csrf import csrf_exempt
from ninja import NinjaAPI, Swagger
from ninja.errors import AuthenticationError, HttpError, ValidationError
from ninja.openapi.schema import OpenAPISchema
from ninja.operation import Operation

from tasks_app.api import alerts, batches, configuration, events, files, hooks, monitoring, tasks, webhooks
from tasks_app.api.base import RequestParser, TokenAuth
from tasks_app.api.errors import answer_error
from tasks_app.common.errors import NotFound

_DESCRIPTION = """
Make a token under Settings, Tokens, and paste it under **Authorize**. Calls made from this page are real.

Later releases may add fields, flags, event types and error codes, so pass over those that you do not know.
"""


class Api(NinjaAPI):
    _schema: OpenAPISchema | None = None

    def get_openapi_schema(self, **where: Any) -> OpenAPISchema:
        """Built once, since that is slow and anyone may ask for it."""
        self._schema = self._schema or super().get_openapi_schema(**where)
        return self._schema

    def get_openapi_operation_id(self, operation: Operation) -> str:
        """Generated clients name their methods after these, so they leave out our modules' names."""
        return operation.view_func.__name__


api = Api(
    title="Longwatch",
    description=_DESCRIPTION,
    version="1",
    urls_namespace="api",
    auth=TokenAuth(),
    parser=RequestParser(),
    docs=Swagger(settings={"validatorUrl": None}),
    docs_decorator=csp_update({"style-src": ["'self'", UNSAFE_INLINE]}),  # Swagger UI styles its elements inline
)
for module in (tasks, batches, files, events, configuration, webhooks, alerts):
    api.add_router("", module.router)
for kind in (Exception, HttpError, ValidationError, AuthenticationError):
    api.add_exception_handler(kind, answer_error)


@csrf_exempt
def no_such_call(request: HttpRequest) -> HttpResponse:
    return answer_error(request, NotFound("There is no such call. The calls are listed at /api/v1/docs."))


urlpatterns = [
    path("healthz", monitoring.healthz, name="healthz"),
    path("metrics", monitoring.metrics, name="metrics"),
    re_path(r"^hooks/(?P<token>[^/]+)/?$", hooks.callback, name="hook"),
    path("api/v1/", api.urls),
    re_path(r"^api/", no_such_call, name="no_such_call"),
]
