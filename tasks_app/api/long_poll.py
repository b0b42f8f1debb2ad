"""In front of Django, for the two kinds of request that can come by the hundred: long polls and providers' callbacks.

Only a few of each are inside Django at a time, since there each takes a thread and a connection to the database.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from urllib.parse import parse_qs

from tasks_app.api.bodylimit import Application, Message, Receive, Send
from tasks_app.api.large_bodies import ON_WAIT, KeptAnswer
from tasks_app.api.waiting import SCOPE_KEY, EventWatcher, Wait

_POLLS_AT_ONCE = 6
_CALLBACKS_AT_ONCE = 3


class LongPollMiddleware:
    def __init__(self, django: Application, stopping: Callable[[], bool]) -> None:
        self._django, self._watcher = django, EventWatcher(stopping)
        self._polls, self._callbacks = asyncio.Semaphore(_POLLS_AT_ONCE), asyncio.Semaphore(_CALLBACKS_AT_ONCE)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if not (_is_callback(scope) or _is_long_poll(scope)):
            await self._django(scope, receive, send)
        elif (body := await _body(receive)) is not None:
            await self._answer(scope, body, receive, send)

    async def _answer(self, scope: Message, body: bytes, receive: Receive, send: Send) -> None:
        """Puts the request through Django, and again after each wait that its view asks for."""
        began = time.monotonic()
        gone = asyncio.ensure_future(receive())  # after the body, only a disconnect can come
        try:
            while not gone.done():
                with KeptAnswer() as answer:
                    wait = await self._pass_through(scope, body, answer, gone)
                    left = began + wait.seconds - time.monotonic() if wait else 0
                    if not wait or left <= 0 or self._watcher.stopping():
                        return await answer.send_to(send)
                over = asyncio.ensure_future(self._watcher.until_over(wait))
                await asyncio.wait([over, gone], timeout=left, return_when=asyncio.FIRST_COMPLETED)
                over.cancel()
        finally:
            gone.cancel()

    async def _pass_through(
        self, scope: Message, body: bytes, answer: KeptAnswer, gone: asyncio.Future[Message]
    ) -> Wait | None:
        """Waits for a turn inside Django, and keeps the answer."""
        incoming: asyncio.Queue[Message] = asyncio.Queue()
        incoming.put_nowait({"type": "http.request", "body": body})
        turns = self._callbacks if _is_callback(scope) else self._polls
        await turns.acquire()
        with ExitStack() as turn:
            turn.callback(turns.release)
            if gone.done():
                return None
            # One that must wait for memory gives up its turn, or it would keep the small ones out.
            scope = scope | {ON_WAIT: partial(asyncio.get_running_loop().call_soon_threadsafe, turn.close)}
            await self._django(scope, incoming.get, answer.keep)
        return scope.get(SCOPE_KEY)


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
