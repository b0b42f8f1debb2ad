"""Access tokens, shared by all the calls and threads of a process. One token call serves all that wait for it."""

import asyncio
import contextlib
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache

from tasks_app.common.masking import Mask
from tasks_app.models import clock
from tasks_app.net.client import HttpClient, NoReply
from tasks_app.providers.auth import token_request
from tasks_app.providers.definition import Auth
from tasks_app.providers.fields import header_value
from tasks_app.providers.responses import Reply
from tasks_app.rules.statuses import Outcome

# Neither a refused secret nor a refused token makes us ask more often than this.
SHORTEST_GAP = timedelta(seconds=2)
_RENEW_EARLY = 240  # seconds
_ASSUMED_LIFETIME = 300
_LONGEST_LIFETIME = 86400
_LONGEST_TOKEN = 16 * 1024
_LONGEST_EXPLANATION = 300
_lock = threading.Lock()


@dataclass
class AccessToken:
    """What came of one token call: a token, or the reason why there is none."""

    asked_at: datetime
    reuse_until: datetime
    token: str = field(default="", repr=False)
    outcome: Outcome = Outcome.NO_CONNECTION
    problem: str = ""

    def retire(self) -> None:
        """Stops reusing a token that the provider has refused, as soon as SHORTEST_GAP allows a new one."""
        self.reuse_until = min(self.reuse_until, self.asked_at + SHORTEST_GAP)


@dataclass
class _TokenCache:
    """The latest token call for one secret, whether it has returned or not."""

    latest: Future[AccessToken] | None = None
    as_basic: bool = False  # how the secret goes first: the way that last got a token


@lru_cache(maxsize=1024)
def _cache_for(provider_id: int, auth: Auth, secret: str) -> _TokenCache:
    return _TokenCache()


async def access_token_for(
    provider_id: int, auth: Auth, secret: str, client: HttpClient, seconds: float
) -> AccessToken:
    """Returns the cached token, or fetches one, or waits for the call that is fetching it.

    Any failure raises NoReply with KEY_REJECTED or NO_CONNECTION, since the call that needs the token was not sent.
    """
    with _lock:
        cache = _cache_for(provider_id, auth, secret)
        future = cache.latest
        ours_to_ask = future is None or (future.done() and future.result().reuse_until <= clock.now())
        if ours_to_ask:
            future = cache.latest = Future()
            future.set_running_or_notify_cancel()  # so that a waiter who gives up cannot cancel it for the rest
    assert future is not None
    if ours_to_ask:
        now = clock.now()
        access_token = AccessToken(asked_at=now, reuse_until=now, problem="the token call was interrupted")
        try:
            access_token = await _fetch_token(cache, auth, secret, client, seconds)
        finally:
            future.set_result(access_token)
    elif not future.done():
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.wrap_future(future), seconds)
    if not future.done():
        raise NoReply(Outcome.NO_CONNECTION, f"not sent: no token came within {seconds:g} s")
    access_token = future.result()
    if not access_token.token:
        raise NoReply(access_token.outcome, f"not sent: {access_token.problem}")
    return access_token


async def _fetch_token(cache: _TokenCache, auth: Auth, secret: str, client: HttpClient, seconds: float) -> AccessToken:
    """Asks for a token. An OAuth2 server need take the secret in only one of two ways, so a refusal tries the other."""
    first = await _ask(auth, secret, client, seconds, as_basic=cache.as_basic)
    seconds_left = seconds - (clock.now() - first.asked_at).total_seconds()
    if auth.kind != "oauth2" or first.outcome is not Outcome.KEY_REJECTED or seconds_left <= 0:
        return first
    second = await _ask(auth, secret, client, seconds_left, as_basic=not cache.as_basic)
    if not second.token:
        return first
    cache.as_basic = not cache.as_basic
    return second


async def _ask(auth: Auth, secret: str, client: HttpClient, seconds: float, *, as_basic: bool) -> AccessToken:
    asked_at = clock.now()

    def failure(outcome: Outcome, problem: str, wait: float | None = None) -> AccessToken:
        until = clock.now() + max(SHORTEST_GAP, timedelta(seconds=wait or 0))
        return AccessToken(asked_at, until, outcome=outcome, problem=problem)

    try:
        request, proofs = token_request(auth, secret, asked_at, as_basic=as_basic)
    except ValueError as error:
        return failure(Outcome.KEY_REJECTED, f"the secret {error}")
    try:
        reply = await client.send(request, seconds)
    except NoReply as error:
        return failure(Outcome.NO_CONNECTION, f"the token call failed: {error.problem}")
    if token := _token_in(reply):
        lifetime = _lifetime(reply)
        margin = min(_RENEW_EARLY, lifetime / 2)
        return AccessToken(asked_at, asked_at + timedelta(seconds=lifetime - margin), token)
    outcome = Outcome.KEY_REJECTED if reply.code in (400, 401, 403) else Outcome.NO_CONNECTION
    problem = f"the token call gave HTTP {reply.code}: {_explanation(reply, Mask(*proofs))}"
    return failure(outcome, problem, reply.retry_after(clock.now()))


def _token_in(reply: Reply) -> str:
    token = reply.body.get("access_token") if reply.code == 200 and isinstance(reply.body, dict) else None
    with contextlib.suppress(ValueError):
        if isinstance(token, str) and len(token) <= _LONGEST_TOKEN:
            return header_value(token.strip())
    return ""


def _lifetime(reply: Reply) -> float:
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if (seconds := float(reply.body.get("expires_in"))) > 0:  # some servers give it as text
            return min(seconds, _LONGEST_LIFETIME)
    return _ASSUMED_LIFETIME


def _explanation(reply: Reply, mask: Mask) -> str:
    """Why a token call failed, from the two fields that OAuth defines for that. The rest could hold a token."""
    body = reply.body if isinstance(reply.body, dict) else {}
    parts = [body[name] for name in ("error", "error_description") if isinstance(body.get(name), str)]
    return " ".join(mask.text(", ".join(parts)).split())[:_LONGEST_EXPLANATION] or "no token in the reply"
