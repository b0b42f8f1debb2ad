"""From a definition and a task to the exact request, less its credentials."""

from collections.abc import Set
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import httpx

from tasks_app.common import addresses
from tasks_app.common.jsontext import as_text, compact
from tasks_app.providers.definition import TEMPLATE_NAMES, CallSpec, Definition, SubmitSpec
from tasks_app.providers.expressions import ExpressionFailed, evaluate, names_used, value_or_none
from tasks_app.rules.statuses import CallKind


class CannotBuild(Exception):
    """The definition gives no request for this task, so nothing is sent.

    `uses` names what the part that failed takes from the task, such as "workload", so that a form can mark it.
    """

    def __init__(self, message: str, uses: Set[str] = frozenset()) -> None:
        super().__init__(message)
        self.uses = uses


@dataclass(frozen=True)
class Request:
    method: str
    url: httpx.URL
    headers: dict[str, str]  # lower-case names
    body: bytes = b""


def build(definition: Definition, kind: CallKind, scope: dict[str, Any]) -> Request:
    """Builds the request of one kind of call. `scope` has the task's values that expressions may use."""
    spec = definition.calls.get(kind)
    if spec is None:
        raise CannotBuild(f"the provider has no {kind} call")
    url = _checked_url(definition, kind, spec, scope)
    body = _body(spec, scope)
    headers = {"accept": "application/json"}
    if body:
        headers["content-type"] = "application/json"
    headers |= {name.lower(): value for name, value in (*definition.headers.items(), *spec.headers.items())}
    if isinstance(spec, SubmitSpec):
        if spec.idempotency_header:
            headers[spec.idempotency_header.lower()] = scope["key"]
        for name, value in ((spec.idempotency_query, scope["key"]), (spec.hook_query, scope["hook_url"])):
            if name and value:
                url = url.copy_set_param(name, value)
    return Request(spec.method, url, headers, body)


def _body(spec: CallSpec, scope: dict[str, Any]) -> bytes:
    try:
        value = evaluate(spec.body, scope) if spec.body else None
        body = b"" if value is None else compact(value).encode()
    except ExpressionFailed as error:
        raise CannotBuild(str(error), _names_in(spec.body)) from None
    except ValueError as error:
        raise CannotBuild(str(error)) from None
    if isinstance(spec, SubmitSpec) and not body:
        raise CannotBuild(f"`{spec.body}` gives null for this input", _names_in(spec.body))
    return body


def _checked_url(definition: Definition, kind: CallKind, spec: CallSpec, scope: dict[str, Any]) -> httpx.URL:
    """The call's URL, with any fault in it raised as CannotBuild."""
    try:
        return _url(definition, kind, spec, scope)
    except addresses.BadPlaceholder as error:
        uses = _names_in(definition.url_values.get(error.name)) or {error.name}
        raise CannotBuild(f"the {kind} URL {error}", uses) from None
    except addresses.BadAddress as error:
        raise CannotBuild(f"the {kind} URL {error}") from None
    except ExpressionFailed as error:
        raise CannotBuild(str(error), _names_in(spec.url_from)) from None
    except ValueError as error:
        raise CannotBuild(str(error)) from None


def _names_in(expression: str | None) -> set[str]:
    return names_used(expression) if expression else set()


def _url(definition: Definition, kind: CallKind, spec: CallSpec, scope: dict[str, Any]) -> httpx.URL:
    """The call's URL, from `url_from` or else its template. It must be on one of the provider's origins."""
    text = evaluate(spec.url_from, scope) if spec.url_from else None
    if text is None and spec.template is not None:
        values = {name: value_or_none(expression, scope) for name, expression in definition.url_values.items()}
        values = scope["kept"] | values | {name: scope[name] for name in TEMPLATE_NAMES}
        path = addresses.fill(spec.template, {name: as_text(value) for name, value in values.items()})
        text = definition.base_url + (path if not path or path[0] in "/?:" else f"/{path}")
    if not isinstance(text, str):
        raise CannotBuild(f"the {kind} URL is not known: `{spec.url_from}` gives no text", _names_in(spec.url_from))
    url, origin = _parsed(text)
    if origin not in definition.origins:
        raise addresses.BadAddress(f"is on {origin}, which is not one of this provider's origins")
    return url


@lru_cache(maxsize=20_000)  # a task is read at one URL throughout, and parsing it is a sixth of a read's call
def _parsed(text: str) -> tuple[httpx.URL, str]:
    url = addresses.parse_url(text)
    return url, addresses.origin_of(url)
