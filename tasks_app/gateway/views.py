"""The gateway's two addresses."""

import json
from collections.abc import Callable
from functools import wraps
from urllib.parse import unquote

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils.encoding import escape_uri_path
from django.views.decorators.csrf import csrf_exempt

from tasks_app.api.errors import answer_error
from tasks_app.common.errors import NotFound
from tasks_app.common.text import matches_any
from tasks_app.gateway import answers, links, orders, reads, routes, submits, turned_away, uploads
from tasks_app.gateway.availability import availability_of
from tasks_app.gateway.calls import GatewayCall, no_such_call, token_in
from tasks_app.gateway.visits import Visit, current_visit
from tasks_app.notify import events
from tasks_app.providers.names import provider_named

View = Callable[..., HttpResponseBase]


def _for_sdks(view: View) -> View:
    """Gives a view its visit, and words its errors so that an SDK shows them."""

    @wraps(view)
    def answering(request: HttpRequest, **parts: str) -> HttpResponseBase:
        visit = current_visit.get() or Visit(escape_uri_path(request.path), is_at_the_door=False)
        try:
            response = view(request, visit, **parts)
        except answers.NotYet:
            return HttpResponse(status=204)  # which nobody gets
        except Exception as error:
            as_the_api_says = answer_error(request, error)
            status, problem = as_the_api_says.status_code, json.loads(as_the_api_says.content)
            response = answers.refusal(status, **problem)
            if "name" in parts and status < 500 and not visit.task_uid:
                turned_away.note(request, parts["name"], status, **problem)
        if visit.task_uid:
            response[answers.TASK_HEADER] = visit.task_uid
        response.setdefault("Cache-Control", "no-store")
        return response

    return csrf_exempt(answering)


@_for_sdks
def signed_link(request: HttpRequest, visit: Visit, signed: str) -> HttpResponseBase:
    if request.method not in ("GET", "HEAD"):
        raise no_such_call()
    return links.answer_signed(request, visit, signed)


@_for_sdks
def gateway(request: HttpRequest, visit: Visit, name: str) -> HttpResponseBase:
    actor = request.auth = token_in(request).actor  # type: ignore[attr-defined]  # a refusal is recorded under it
    actor.require_to_submit()
    call = GatewayCall(request, visit, actor, provider_named(name))
    if visit.is_a_submit:
        return submits.answer_submit(call)
    if why := availability_of(call.provider).why_closed:
        raise NotFound(f"The gateway is turned off for {call.provider.name}. {why}")
    return _route(call)


def _route(call: GatewayCall) -> HttpResponseBase:
    newest = events.newest_id()
    if call.definition.upload and routes.is_an_upload(call):
        return uploads.pass_on(call, call.definition.upload)
    if (workload := routes.workload_of_submit(call)) is not None:
        orders.read_order(call, workload)
        return submits.answer_submit(call)
    if asked := routes.call_about_a_job(call):
        return reads.answer_job_call(call, asked, newest)
    if call.method in ("GET", "HEAD"):
        if file := links.own_file(call):
            return links.answer_with_file(call.request, call.visit, file)
        for pattern, body in call.definition.gateway.answers.items():
            if matches_any([pattern], unquote(call.path)):
                return answers.reply(200, body)
    call.actor.require_provider(call.provider.name)
    raise no_such_call()
