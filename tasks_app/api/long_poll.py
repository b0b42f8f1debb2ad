"""In front of Django, for the two kinds of request that can come by the hundred: long polls and providers' callbacks.

Only a few of each are inside Django at a time, since there each takes a thread and a connection to the database.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from urllib.parse import parse_qs

from tasks_app.api.bodylimit import Message, Receive, Send, with_body_limit
from tasks_app.api.waiting import SCOPE_KEY, EventWatcher, Wait
from tasks_app.common.errors import TooLarge
from tasks_app.common.limits import MAX_REQUEST_BYTES, MIB

LARGEST_BODY = MIB  # a callback may repeat a job's input and logs, but we want only its id
_POLLS_AT_ONCE = 6
_CALLBACKS_AT_ONCE = 3


class LongPollMiddleware:
    def __init__(self, django: Callable[..., Awaitable[None]], stopping: Callable[[], bool]) -> None:
        self._django, self._watcher = django, EventWatcher(stopping)
        self._polls, self._callbacks = asyncio.Semaphore(_POLLS_AT_ONCE), asyncio.Semaphore(_CALLBACKS_AT_ONCE)
        self._straight = with_body_limit(django, MAX_REQUEST_BYTES, TooLarge.request())
        too_large = TooLarge(f"The body is over {LARGEST_BODY // MIB} MiB.")
        self._in_turn = with_body_limit(self._take_turn, LARGEST_BODY, too_large)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        way = self._in_turn if _is_callback(scope) or _is_long_poll(scope) else self._straight
        await way(scope, receive, send)

    async def _take_turn(self, scope: Message, receive: Receive, send: Send) -> None:
        if (body := await _body(receive)) is not None:
            room = self._callbacks if _is_callback(scope) else self._polls
            for message in await self._answer(scope, body, receive, room):
                await send(message)

    async def _answer(self, scope: Message, body: bytes, receive: Receive, room: asyncio.Semaphore) -> list[Message]:
        """Puts the request through Django, and again after each wait that its view asks for."""
        began = time.monotonic()
        gone = asyncio.ensure_future(receive())  # after the body, only a disconnect can come
        try:
            while True:
                async with room:
                    if gone.done():
                        return []
                    answer, wait = await self._pass_through(scope, body)
                if not wait or self._watcher.stopping():
                    return answer
                left = began + wait.seconds - time.monotonic()
                if left <= 0:
                    return answer
                del answer  # it may hold a large input
                over = asyncio.ensure_future(self._watcher.until_over(wait))
                await asyncio.wait([over, gone], timeout=left, return_when=asyncio.FIRST_COMPLETED)
                over.cancel()
        finally:
            gone.cancel()

    async def _pass_through(self, scope: Message, body: bytes) -> tuple[list[Message], Wait | None]:
        incoming: asyncio.Queue[Message] = asyncio.Queue()
        incoming.put_nowait({"type": "http.request", "body": body})
        answer: list[Message] = []

        async def keep(message: Message) -> None:
            answer.append(message)

        scope = dict(scope)
        await self._django(scope, incoming.get, keep)
        return answer, scope.get(SCOPE_KEY)


def _is_callback(scope: Message) -> bool:
    return bool(scope["path"].startswith("/hooks/"))


def _is_long_poll(scope: Message) -> bool:
    query = parse_qs(scope["query_string"].decode("latin-1"))
    return scope["method"] == "GET" and scope["path"].startswith("/api/") and "wait" in query


async def _body(receive: Receive) -> bytes | None:
    """Reads the whole body. Gives None if the caller has gone, or has been refused."""
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        if not message.get("more_body"):
            return bytes(body)
    return None
