"""Calls to Longwatch's HTTP API, repeated through restarts and busy spells. Only what is safe to repeat comes here."""

import logging
import math
import os
import random
import ssl
import time
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote

import httpx

from longwatch_client.errors import Refused, Unreachable
from longwatch_client.runtimes import Result, Runtime, Sink

logger = logging.getLogger("longwatch_client")

PATIENCE = 600.0  # seconds for which one call is repeated
_DEFAULT_URL = "http://127.0.0.1:8000"
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 5.0
_CONNECT_TIMEOUT, _SILENCE_TIMEOUT = 10.0, 90.0
_NO_ROOM = 507  # the one server error that only a person can end


class TryAgain(Exception):
    """One try has come to nothing, and the next may not."""

    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class Api:
    def __init__(self, runtime: Runtime, url: str | None, token: str | None, patience: float) -> None:
        self.runtime, self._patience = runtime, patience
        self.url = _root_of(url or os.environ.get("LONGWATCH_URL") or _DEFAULT_URL)
        self._authorization = _authorization_of(token or os.environ.get("LONGWATCH_TOKEN") or "")

    async def call(self, method: str, path: str, *, until: float = math.inf, **request: Any) -> Any:
        """Returns the JSON of the answer."""
        return await self.persist(lambda: self.call_once(method, path, **request), until)

    async def all_of(self, path: str, **filters: str) -> list[dict[str, Any]]:
        """Returns the items of every page of a list."""
        items: list[dict[str, Any]] = []
        cursor = ""
        while True:
            page = await self.call("GET", path, params={**filters, "limit": 500, "cursor": cursor})
            items += page["items"]
            if not (cursor := page["next"]):
                return items

    async def long_poll(self, path: str, params: dict[str, Any], seconds: float, until: float = math.inf) -> Any:
        """Gets `path` with a `wait`. A repeat does not wait, so it passes a proxy or a server that refuses waits."""
        waits = iter([max(seconds, 0)])

        async def ask() -> Any:
            wait = round(next(waits, 0), 3)
            return await self.call_once("GET", path, params={**params, "wait": wait}, wait=wait)

        return await self.persist(ask, until)

    async def persist(self, attempt: Callable[[], Awaitable[Result]], until: float = math.inf) -> Result:
        """Repeats what raises TryAgain, until patience or the `time.monotonic` of `until` has run out."""
        pause, is_first = _FIRST_PAUSE, True
        while True:
            try:
                return await attempt()
            except TryAgain as trouble:
                now = time.monotonic()
                if is_first:
                    until = min(until, now + self._patience)
                if now >= until or now + trouble.retry_after > until:
                    raise self._unreachable(str(trouble)) from trouble.__cause__
                if is_first:
                    logger.warning("Longwatch at %s: %s. Trying again for %.0f s.", self.url, trouble, until - now)
                seconds = min(trouble.retry_after + pause * random.uniform(0.5, 1), until - now)
            await self.runtime.sleep(seconds)
            pause, is_first = min(2 * pause, _LONGEST_PAUSE), False

    async def call_once(self, method: str, path: str, **request: Any) -> Any:
        response = await self.send_once(method, path, **request)
        if (body := _json_object_in(response)) is None:
            raise self._unreachable("the answer is not JSON, so this may be another server's address")
        return body

    async def send_once(
        self,
        method: str,
        path: str,
        *,
        headers: dict[str, str] | None = None,
        sink: Sink | None = None,
        wait: float = 0,
        **parts: Any,
    ) -> httpx.Response:
        """Returns a success. Otherwise raises TryAgain, Refused or Unreachable."""
        request = self.runtime.http.build_request(
            method,
            f"{self.url}/api/v1{path}",
            headers={"Authorization": self._authorization, **(headers or {})},
            timeout=httpx.Timeout(_SILENCE_TIMEOUT + wait, connect=_CONNECT_TIMEOUT),
            **parts,
        )
        try:
            response = await self.runtime.send(request, sink)
        except httpx.RequestError as error:
            cause = str(error).rstrip(".") or type(error).__name__
            raise (self._unreachable(cause) if _is_a_bad_certificate(error) else TryAgain(cause)) from error
        if not response.is_success:
            raise self._error_of(response)
        return response

    def _error_of(self, response: httpx.Response) -> Exception:
        status, body = response.status_code, _json_object_in(response) or {}
        answered = f"it answered {status} {response.reason_phrase}".strip()
        if status in (408, 429) or (response.is_server_error and status != _NO_ROOM):
            return TryAgain(str(body.get("message", answered)).rstrip("."), _retry_after(response))
        if response.has_redirect_location:
            return self._unreachable(f"it redirects to {response.headers['Location']}, so use that address")
        if "code" in body and "message" in body:
            return Refused(body["message"], body["code"], status)
        return Refused(f"{self.url} is not Longwatch, or a proxy refused: {answered}.", "unexpected_answer", status)

    def _unreachable(self, cause: str) -> Unreachable:
        return Unreachable(f"Longwatch at {self.url} cannot be reached: {cause}.")


def task_path(task_id: str) -> str:
    if not (task_id := task_id.strip()):
        raise ValueError("The task's id is empty.")
    return f"/tasks/{quote(task_id, safe='')}"


def _root_of(url: str) -> str:
    root = url.strip().rstrip("/").removesuffix("/api/v1")
    try:
        parsed = httpx.URL(root)
    except httpx.InvalidURL as error:
        raise ValueError(f"Longwatch's address is not valid: {error}") from None
    if parsed.scheme not in ("http", "https") or not parsed.host or parsed.userinfo or parsed.query:
        raise ValueError("Longwatch's address must be like https://longwatch.example.com, with no password or query.")
    return root


def _authorization_of(token: str) -> str:
    token = token.strip().removeprefix("Bearer ").strip()
    if not token:
        raise ValueError("There is no token. Set LONGWATCH_TOKEN to one that was made under Settings, Tokens.")
    if not (token.isascii() and token.isprintable()):
        raise ValueError("The token has a character that no token has. Copy it again.")
    return f"Bearer {token}"


def _json_object_in(response: httpx.Response) -> dict[str, Any] | None:
    try:
        body = response.json()
    except ValueError:
        return None
    return body if isinstance(body, dict) else None


def _retry_after(response: httpx.Response) -> float:
    seconds = response.headers.get("Retry-After", "")
    return float(seconds) if seconds.isdecimal() else 0


def _is_a_bad_certificate(error: BaseException | None) -> bool:
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None
