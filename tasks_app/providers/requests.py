"""From a definition and a task to the exact request, less the header that `auth` adds."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

import httpx

from tasks_app.common import addresses
from tasks_app.common.jsontext import as_text
from tasks_app.providers import bodies
from tasks_app.providers.bodies import Attachment, Streamed
from tasks_app.providers.definition import TEMPLATE_NAMES, Definition
from tasks_app.providers.expressions import SECRET, ExpressionFailed, evaluate, names_used, value_or_none
from tasks_app.providers.specs import CallSpec, ListSpec, SubmitSpec, UploadSpec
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
    headers: dict[str, str] = field(repr=False)  # lower-case names
    body: bytes | Streamed = field(default=b"", repr=False)


def build(
    definition: Definition,
    kind: CallKind,
    scope: dict[str, Any],
    secret: str | None = None,
    attachments: Mapping[str, Attachment] | None = None,
) -> Request:
    """Builds the request of one kind of call.

    `scope` has the task's values that expressions may use. `secret` is what `{secret}` stands for, if anything.
    `attachments` are the files of a submit's input by their ids, or the one file of an upload.
    """
    spec = definition.calls.get(kind)
    if spec is None:
        raise CannotBuild(f"the provider has no {kind} call")
    url = _checked_url(definition, kind, spec, scope)
    encoding = spec.encoding_with_files if attachments else spec.encoding
    body, content_type = _body(spec, encoding, scope, secret, attachments or {})
    headers = headers_of(definition, spec.headers, secret)
    is_json = encoding == "json" and not isinstance(spec, UploadSpec)
    if content_type and not is_json:  # one written for all calls would mislabel this one
        headers["content-type"] = content_type
    elif content_type:
        headers.setdefault("content-type", content_type)
    if isinstance(spec, SubmitSpec):
        if spec.idempotency_header:
            headers[spec.idempotency_header.lower()] = scope["key"]
        for name, value in ((spec.idempotency_query, scope["key"]), (spec.hook_query, scope["hook_url"])):
            if name and value:
                url = url.copy_set_param(name, value)
    return Request(spec.method, url, {"accept": "application/json"} | headers, body)


def url_of(definition: Definition, kind: CallKind, scope: dict[str, Any]) -> httpx.URL:
    """Builds only the URL of a call that the definition has, without a submit's key or hook."""
    return _checked_url(definition, kind, definition.calls[kind], scope)


def headers_of(definition: Definition, own: dict[str, str], secret: str | None) -> dict[str, str]:
    """The definition's headers and then a call's own, by their lower-case names."""
    written = (*definition.headers.items(), *own.items())
    return {name.lower(): value if secret is None else value.replace(SECRET, secret) for name, value in written}


def _body(
    spec: CallSpec, encoding: str, scope: dict[str, Any], secret: str | None, attachments: Mapping[str, Attachment]
) -> tuple[bytes | Streamed, str]:
    """The body and its Content-Type, which are both empty for a call that has none."""
    if isinstance(spec, UploadSpec):
        return bodies.of_upload(*attachments.values(), field=spec.field, form=spec.form)
    try:
        if attachments:  # first, so that the expression sees what the provider will
            as_parts = encoding == "multipart"
            scope = scope | {"input": bodies.with_files(scope["input"], attachments, leave_for_parts=as_parts)}
        value = evaluate(spec.body, scope, secret) if spec.body else None
        if isinstance(spec, SubmitSpec):
            value = _submitted(spec, value, scope["key"])
        return (b"", "") if value is None else bodies.encode(value, encoding, attachments)
    except (ExpressionFailed, ValueError) as error:
        raise CannotBuild(str(error), _names_in(spec.body)) from None


def _submitted(spec: SubmitSpec, value: Any, key: str) -> Any:
    if value is None:
        raise ValueError(f"`{spec.body}` gives null for this input")
    if spec.idempotency_field is None:
        return value
    if not isinstance(value, dict):
        raise ValueError(f"the body must be an object, since it takes the field {spec.idempotency_field}")
    return value | {spec.idempotency_field: key}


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
    if isinstance(spec, ListSpec):
        return _list_url(definition, spec, scope)
    text = evaluate(spec.url_from, scope) if spec.url_from else None
    if text is None and spec.template is not None:
        values = {name: value_or_none(expression, scope) for name, expression in definition.url_values.items()}
        values = scope["kept"] | values | {name: scope[name] for name in TEMPLATE_NAMES}
        path = addresses.fill(spec.template, {name: as_text(value) for name, value in values.items()})
        text = definition.base_url + (path if not path or path[0] in "/?:" else f"/{path}")
    if not (text and isinstance(text, str)):
        raise CannotBuild(f"the {kind} URL is not known: `{spec.url_from}` gives no text", _names_in(spec.url_from))
    url, origin = _parsed(text, definition.base_url)
    if origin not in definition.origins:
        raise addresses.BadAddress(f"is on {origin}, which is not one of this provider's origins")
    return url


def _list_url(definition: Definition, spec: ListSpec, scope: dict[str, Any]) -> httpx.URL:
    """A page's URL. A parameter that would be empty, as the first page's cursor is, is left out."""
    values = {name: as_text(scope[name]) for name in ("page", "offset", "cursor")} | {"ids": ",".join(scope["ids"])}
    path, _, query = (spec.url or "").partition("?")
    pairs = [pair for pair in query.split("&") if pair and all(values[name] for name in addresses.placeholders(pair))]
    template = f"{path}?{'&'.join(pairs)}" if pairs else path
    url = addresses.parse_url(definition.base_url + addresses.fill(template, values))
    if spec.follows_next_url and scope["cursor"]:  # only its query, so that no reply can send the key elsewhere
        url = url.copy_with(query=urlsplit(scope["cursor"]).query.encode())
    for job in scope["ids"] if spec.ids_query else ():
        url = url.copy_add_param(spec.ids_query or "", job)
    if addresses.origin_of(url) not in definition.origins:
        raise addresses.BadAddress("is not on one of this provider's origins")
    return url


@lru_cache(maxsize=20_000)  # a task is read at one URL throughout, and parsing it is a sixth of a read's call
def _parsed(text: str, base_url: str) -> tuple[httpx.URL, str]:
    url = addresses.parse_url(addresses.resolved(text, base_url))
    return url, addresses.origin_of(url)
