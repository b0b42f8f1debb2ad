"""Links in replies, and the files that they lead to. No SDK is to take a Longwatch token to the vendor's host."""

import base64
import contextlib
import re
from datetime import timedelta
from functools import cached_property
from typing import Any
from urllib.parse import quote, unquote

import httpx
from django.core import signing
from django.http import HttpRequest, HttpResponseBase, HttpResponseRedirect

from tasks_app.common import addresses
from tasks_app.common.errors import NotFound
from tasks_app.common.jsontext import compact, map_text, parse_reply, texts_in
from tasks_app.common.limits import MIB
from tasks_app.files import serving, sharing
from tasks_app.gateway import answers, routes
from tasks_app.gateway.calls import GatewayCall, secrets_in
from tasks_app.gateway.visits import Visit
from tasks_app.models import Call, FileState, ResultFile, Token, clock
from tasks_app.models.payloads import make_room
from tasks_app.notify import events
from tasks_app.providers.expressions import value_or_none
from tasks_app.providers.files import Source
from tasks_app.rules.statuses import Outcome
from tasks_app.storage import blobs

SIGNED = "-/files"  # in a path, where no vendor has it
MOST_INLINE_BYTES = 24 * MIB
_LOOK_AGAIN = 1  # second
_SALT = "longwatch.gateway.link"


def rewritten(call: GatewayCall, stored: Call, text: str) -> str:
    """Gives a reply's text with its links led through the gateway. One that has none stays letter for letter."""
    body = parse_reply(text)
    if not isinstance(body, dict | list):
        return text
    changed = map_text(body, _Rewriter(call, stored, body).link_for)
    return text if changed == body else compact(changed)


class _Rewriter:
    def __init__(self, call: GatewayCall, stored: Call, body: Any) -> None:
        self.call, self.gateway, self.stored = call, call.definition.gateway, stored
        self.with_key = set(texts_in(value_or_none(self.gateway.links, {"body": body})))
        self.without_key = set(texts_in(value_or_none(self.gateway.open_links, {"body": body})))
        self.inline_bytes = 0

    @cached_property
    def files(self) -> list[ResultFile]:
        files = ResultFile.objects.of_attempt(self.stored.task_id, self.stored.attempt).filter(source=Source.LINK)
        return list(files.select_related("blob"))

    @cached_property
    def paths_about_the_job(self) -> set[str]:
        return routes.paths_about(self.call, self.stored.task)

    def link_for(self, text: str) -> str:
        if text in self.without_key and (file := self._file_at(text, by_name=True)):
            return self._signed_file(file)
        origin, rest = _split(text)
        if origin in self.call.definition.origins:
            return self._signed_redirect(text) if self._is_not_served(text, rest) else self.call.address + rest
        if not (origin and text in self.with_key):
            return text
        if (file := self._file_at(text)) is None:
            return self._signed_redirect(text)
        return self._inline(file, origin) or self._signed_file(file)

    def _is_not_served(self, link: str, rest: str) -> bool:
        """Whether a success has this link on the provider's origin, and the gateway would answer 404 at its path."""
        if self.stored.outcome != Outcome.SUCCEEDED:
            return False
        if unquote(_without_query(rest)).rstrip("/") in self.paths_about_the_job:
            return False
        return self._file_at(link) is None

    def _file_at(self, text: str, *, by_name: bool = False) -> ResultFile | None:
        """Finds a link's file. The link may have been signed anew since, or name the server otherwise."""
        with contextlib.suppress(ValueError):
            url = str(addresses.parse_url(addresses.resolved(text, self.call.definition.base_url)))
            for mark in (str, _without_query, _name) if by_name else (str, _without_query):
                if len(alike := [file for file in self.files if mark(file.url) == mark(url)]) == 1:
                    return alike[0]
        return None

    def _signed_file(self, file: ResultFile) -> str:
        # After a restore, a file's number may be given again. Its task's id is not.
        return self._signed({"task": self.stored.task.uid, "file": file.pk}, file.name)

    def _signed_redirect(self, link: str) -> str:
        return self._signed({"to": link}, unquote(_name(link)) or "link")

    def _signed(self, target: dict[str, Any], name: str) -> str:
        return f"{self.call.address}/{signed_path(target, self.call.actor.token_id)}/{quote(name, safe='')}"

    def _inline(self, file: ResultFile, origin: str) -> str | None:
        """Gives the file as a data: URI, where the SDK would have opened the vendor's link but not ours."""
        if not (self.gateway.needs_https and origin.startswith("https:") and self.call.address.startswith("http:")):
            return None
        if file.state == FileState.PENDING and answers.waited() < answers.PATIENCE:
            answers.wait(self.call.visit, _LOOK_AGAIN, events.newest_id(), [self.stored.task])
        if file.blob is None or self.inline_bytes + file.blob.size > MOST_INLINE_BYTES:
            return None
        self.inline_bytes += file.blob.size
        make_room(2 * file.blob.size)
        with blobs.reader_of(file.blob) as reader:
            return f"data:{file.content_type};base64,{base64.b64encode(reader.read() or b'').decode()}"


def restored(call: GatewayCall, task_input: Any) -> Any:
    """Puts the vendor's links back in an input, since one job's output may be the next one's input."""
    address = call.address
    of_any_provider = re.compile(rf"{re.escape(address.rpartition('/')[0])}/[^/]+/{SIGNED}/([^/]+)/\S*")

    def vendors_link(text: str) -> str:
        if signed := of_any_provider.fullmatch(text):
            target = _target_of(signed[1])
            return target if isinstance(target, str) else target.url
        if text.startswith(f"{address}/"):
            return _split(call.definition.base_url)[0] + text.removeprefix(address)
        return text

    return map_text(task_input, vendors_link)


def _split(text: str) -> tuple[str, str]:
    """Splits a URL into its origin and the rest. Any other text has no origin."""
    if text[:8].lower().startswith(("http://", "https://")):
        with contextlib.suppress(httpx.InvalidURL, ValueError):
            if (url := httpx.URL(text)).host:  # an SDK opens some that Longwatch would refuse to
                return addresses.origin_of(url), url.raw_path.decode()
    return "", text


def _without_query(url: str) -> str:
    return url.partition("?")[0]


def _name(url: str) -> str:
    return _without_query(url).rpartition("/")[2]


def signed_path(target: dict[str, Any], token_id: int | None) -> str:
    last_day = (clock.now() + sharing.LONGEST_LINK - timedelta(days=1)).date()  # so that polls give the same link
    return f"{SIGNED}/{_signer().sign_object(target | {'token': token_id, 'until': last_day.isoformat()})}"


def _signer() -> signing.Signer:
    return signing.Signer(salt=_SALT)


def own_file(call: GatewayCall) -> ResultFile | None:
    """Finds the file of the token's own task that the vendor has at this path."""
    query = call.request.META.get("QUERY_STRING")
    paths = [call.path, *([f"{call.path}?{query}"] if query else [])]
    urls = [origin + path for origin in call.definition.origins for path in paths]
    files = ResultFile.objects.filter(url__in=urls, provider=call.provider, task__caller=call.actor.name)
    return files.order_by("-pk").first()


def answer_signed(request: HttpRequest, visit: Visit, signed: str) -> HttpResponseBase:
    """Answers a link that `rewritten` has made. It needs no token, and ends with the one that it was made for."""
    target = _target_of(signed)
    if not isinstance(target, str):
        return answer_with_file(request, visit, target)
    if any(secrets_in(request)):  # HTTP libraries take most headers along to another host
        raise NotFound(
            "Longwatch keeps no copy of this file, and a token must not follow the vendor's link. Ask again without"
            " the token, or have the file kept with the definition's files.links."
        )
    return HttpResponseRedirect(target)


def _target_of(signed: str) -> ResultFile | str:
    """The file that a signed link stands for, or else the vendor's link."""
    dead = NotFound("This link has expired, or was never valid. Read the task again for a new one.")
    try:
        claims = _signer().unsign_object(signed)
    except (signing.BadSignature, ValueError):
        raise dead from None
    token = Token.objects.filter(pk=claims["token"]).first()
    if token is None or not token.usable or claims["until"] < clock.now().date().isoformat():
        raise dead
    if "to" in claims:
        return str(claims["to"])
    own_files = ResultFile.objects.filter(task__caller=token.actor.name)
    if file := own_files.filter(pk=claims["file"], task__uid=claims.get("task", "")).first():
        return file
    raise dead


def answer_with_file(request: HttpRequest, visit: Visit, file: ResultFile) -> HttpResponseBase:
    answers.require_a_thread(visit)
    return serving.result_file_response(request, file)
