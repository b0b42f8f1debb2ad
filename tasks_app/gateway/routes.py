"""Which of a definition's calls a request is.

A template only suggests a workload or an id. The request is that call if the definition would build the same one.
"""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import httpx
from django.db.models import QuerySet

from tasks_app.common import addresses
from tasks_app.common.jsontext import as_text, parse_or, same
from tasks_app.common.limits import MAX_ID_LENGTH, SMALL_BYTES
from tasks_app.common.text import storable
from tasks_app.db.prepared import Prepared
from tasks_app.gateway.calls import GatewayCall
from tasks_app.models import Attempt, Task
from tasks_app.providers.requests import CannotBuild, build, url_of
from tasks_app.rules.statuses import CallKind

_ABOUT_A_JOB = (CallKind.READ, CallKind.FETCH, CallKind.FAILURE, CallKind.CANCEL)
_MOST_IDS = 40


@dataclass(frozen=True)
class JobCall:
    kind: CallKind
    task: Task  # the one that had the id


def is_an_upload(call: GatewayCall) -> bool:
    return _values_in_own_template(call, CallKind.UPLOAD) is not None


def workload_of_submit(call: GatewayCall) -> str | None:
    """The workload that a submit's URL names, which may be "". None if the request is not the submit."""
    submit = call.definition.submit
    if submit is None or submit.method != call.method:
        return None
    if any(_values_in_own_template(call, kind) is not None for kind in _ABOUT_A_JOB):
        return None  # or a wide template would take the cancel of another caller's job for a submit
    for template in call.definition.gateway_submits:
        if (values := _values_in(call, template)) is not None:
            workload = values.get("workload", "")
            scope = call.account.scope(Task(workload=workload))
            try:
                url = url_of(call.definition, CallKind.SUBMIT, scope)
            except CannotBuild:
                continue
            unknown = set(call.query) - {*url.params, submit.idempotency_query}  # it would be dropped unseen
            if _is_at(call, url) and not unknown:
                return workload
    return None


def call_about_a_job(call: GatewayCall) -> JobCall | None:
    """Finds the token's task that the request reads, fetches or cancels, by an id of any of its attempts."""
    kinds = [kind for kind in _ABOUT_A_JOB if (spec := call.definition.calls.get(kind)) and spec.method == call.method]
    if not kinds:
        return None
    ids = {storable(text) for text in islice(_possible_ids(call, kinds), _MOST_IDS) if 0 < len(text) <= MAX_ID_LENGTH}
    jobs = sorted(set(_holders(ids=list(ids))), reverse=True)
    tasks = call.own_tasks_among([task_id for task_id, _ in jobs])
    for task_id, job in jobs:
        for kind in kinds if task_id in tasks else ():
            if _would_build_it(call, kind, tasks[task_id], job):
                return JobCall(kind, tasks[task_id])
    return None


@Prepared
def _holders(*, ids: list[str]) -> QuerySet[Attempt, tuple[Any, ...]]:
    return Attempt.objects.filter(provider_task_id__in=ids).values_list("task_id", "provider_task_id")


def paths_about(call: GatewayCall, task: Task) -> set[str]:
    """The paths at which the task's job is read, fetched or cancelled."""
    paths = set()
    for kind in call.definition.calls.keys() & _ABOUT_A_JOB:
        with contextlib.suppress(CannotBuild):
            paths.add(url_of(call.definition, kind, call.account.scope(task)).path.rstrip("/"))
    return paths


def _possible_ids(call: GatewayCall, kinds: list[CallKind]) -> Iterator[str]:
    for kind in kinds:
        yield (_values_in_own_template(call, kind) or {}).get("id", "")
    yield from map(unquote, call.path.split("/"))
    yield from call.query.values()
    body = _json_body(call)
    yield from (as_text(value) or "" for value in (body.values() if isinstance(body, dict) else ()))


def _json_body(call: GatewayCall) -> Any:
    body = b"" if call.method == "GET" else call.request.body
    return parse_or(body.decode(errors="replace"), None) if len(body) <= SMALL_BYTES else None


def _would_build_it(call: GatewayCall, kind: CallKind, task: Task, job: str) -> bool:
    scope, spec = call.account.scope(task), call.definition.calls[kind]
    if (newer := scope["id"]) not in (None, job):  # what was kept names the job of a later attempt
        kept = {name: it.replace(newer, job) if isinstance(it, str) else it for name, it in scope["kept"].items()}
        scope["kept"] = kept
    try:
        request = build(call.definition, kind, scope | {"id": job})
    except CannotBuild:
        return False
    if spec.body and not spec.names_in_address and isinstance(request.body, bytes):  # only its body names the job
        return _is_at(call, request.url) and _includes(_json_body(call), parse_or(request.body.decode(), None))
    return _is_at(call, request.url)


def _includes(sent: Any, built: Any) -> bool:
    """An SDK may add keys of its own to a body, as it may to a query."""
    if isinstance(sent, dict) and isinstance(built, dict):
        return all(name in sent and same(sent[name], value) for name, value in built.items())
    return same(sent, built)


def _is_at(call: GatewayCall, url: httpx.URL) -> bool:
    """Compares the paths, and the parameters that both have: an SDK may add its own, or leave one of ours out."""
    agree = all(call.query.get(name, value) == value for name, value in url.params.items())
    return agree and unquote(call.path).rstrip("/") == url.path.rstrip("/")


def _values_in_own_template(call: GatewayCall, kind: CallKind) -> dict[str, str] | None:
    spec = call.definition.calls.get(kind)
    if spec is None or spec.method != call.method or spec.template is None:
        return None
    return _values_in(call, spec.template)


def _values_in(call: GatewayCall, template: str) -> dict[str, str] | None:
    """Reads a template's placeholders from the request. None if its path or a parameter does not fit."""
    path, _, query = template.partition("?")
    joint = "" if not path or path[0] in "/:" else "/"
    found = _pattern(urlsplit(call.definition.base_url).path + joint + path).fullmatch(call.path.rstrip("/"))
    if found is None:
        return None
    values = {name: unquote(value) for name, value in found.groupdict().items()}
    for name, part in parse_qsl(query.replace("+", "%2B")):
        if in_query := _pattern(part, in_path=False).fullmatch(call.query.get(name, "")):
            values |= in_query.groupdict()
        elif call.query.get(name) and not addresses.placeholders(part):  # such as the Action of an API with one path
            return None
    return values


@lru_cache(maxsize=1024)
def _pattern(template: str, *, in_path: bool = True) -> re.Pattern[str]:
    parts, seen = [], set()
    for text, name, keeps_slashes in addresses.parts_of(template.rstrip("/") if in_path else template):
        parts.append(_in_any_encoding(text) if in_path else re.escape(text))
        if name:
            anything = ".+" if keeps_slashes or not in_path else "[^/]+"
            parts.append(anything if name in seen or not name.isidentifier() else f"(?P<{name}>{anything})")
            seen.add(name)
    return re.compile("".join(parts))


def _in_any_encoding(text: str) -> str:
    """Gives a pattern for a path's fixed text. SDKs differ in which characters they percent-encode."""

    def either(character: str) -> str:
        encoded = "".join(f"%{byte:02x}" for byte in character.encode())
        return f"(?:{re.escape(character)}|(?i:{encoded}))"

    return "/".join("".join(map(either, unquote(segment))) for segment in text.split("/"))
