"""In front of Django: frequent requests wait here for their turn, and long polls for their news."""

import asyncio
import logging
import resource
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from tasks_app.api.bodylimit import Application, Message, Receive, Send, refuse, whole_body
from tasks_app.api.large_bodies import ON_WAIT, KeptAnswer
from tasks_app.api.turns import AT_ONCE, MAY_WAIT, Kind, Turns, kind_of
from tasks_app.api.waiting import EventWatcher, LongPoll, Wait, current_poll
from tasks_app.common.errors import Unavailable

logger = logging.getLogger("longwatch")

_FILES_FOR_THE_REST = 384  # the database's, and the sockets of all other requests
_LOOKS_PAST_THE_MOST = 32  # long polls that are still let in, since they may have no need to wait
_LONGEST_WAIT_FOR_INTAKE = 10  # seconds
_LOG_REFUSALS_EVERY = 60


def most_waits() -> int:
    """Says how many long polls this process can hold. Each has a socket, which counts as an open file."""
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return max(files - _FILES_FOR_THE_REST, files // 4)


class LongPollMiddleware:
    def __init__(self, django: Application, stopping: Callable[[], bool]) -> None:
        self._django, self._watcher = django, EventWatcher(stopping)
        self._turns = {kind: Turns(count, from_both_ends=kind is Kind.LONG_POLL) for kind, count in AT_ONCE.items()}
        self._most_waits, self._open_polls = most_waits(), 0
        self._logged_at = -float("inf")

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if (kind := kind_of(scope)) is None:
            await self._django(scope, receive, send)
        elif (body := await whole_body(receive)) is not None:
            gone = asyncio.ensure_future(receive())  # after the body, only a disconnect can come
            pass_through = partial(self._pass_through, scope, body, gone)
            try:
                if kind in MAY_WAIT:
                    await self._long_poll(kind, pass_through, gone, send)
                else:
                    with KeptAnswer() as answer:
                        await pass_through(kind, answer)
                        await answer.send_to(send)
            except Unavailable as problem:
                await refuse(send, problem)
            finally:
                gone.cancel()

    async def _long_poll(
        self,
        kind: Kind,
        pass_through: Callable[[Kind, KeptAnswer], Awaitable[None]],
        gone: asyncio.Future[Message],
        send: Send,
    ) -> None:
        """Puts the request through Django, and again after each wait that its view asks for."""
        if self._open_polls >= self._most_waits + _LOOKS_PAST_THE_MOST:
            raise self._too_many_waits()
        poll = LongPoll(self._watcher.stopping)
        self._open_polls += 1
        token = current_poll.set(poll)
        try:
            while not gone.done():
                poll.wait = None
                with KeptAnswer() as answer:
                    await pass_through(kind, answer)
                    if poll.wait is None:
                        return await answer.send_to(send)
                has_news = await self._sleep(poll.wait, gone)
                if kind is Kind.LONG_POLL and not has_news:
                    kind = Kind.TIME_IS_UP
        finally:
            current_poll.reset(token)
            self._open_polls -= 1

    async def _sleep(self, wait: Wait, gone: asyncio.Future[Message]) -> bool:
        """Returns whether the wait ended before its time was up."""
        if len(self._watcher.waits) >= self._most_waits:
            raise self._too_many_waits()
        with self._watcher.watching(wait) as over:
            either: list[asyncio.Future[Any]] = [over, gone]
            await asyncio.wait(either, timeout=wait.until - time.monotonic(), return_when=asyncio.FIRST_COMPLETED)
            return over.done()

    def _too_many_waits(self) -> Unavailable:
        if time.monotonic() - self._logged_at > _LOG_REFUSALS_EVERY:
            self._logged_at = time.monotonic()
            fields = {"most": self._most_waits, "remedy": "Raise the hard limit on open files, such as LimitNOFILE."}
            logger.warning("too_many_waits", extra={"fields": fields})
        message = f"Longwatch's limit on open files allows {self._most_waits} waits at once. Ask again in a moment."
        return Unavailable("too_many_waits", message)

    async def _pass_through(
        self, scope: Message, body: bytes, gone: asyncio.Future[Message], kind: Kind, answer: KeptAnswer
    ) -> None:
        """Waits for a turn inside Django, and keeps the answer."""
        incoming: list[Message] = [{"type": "http.request", "body": body}]

        async def receive() -> Message:
            return incoming.pop() if incoming else await asyncio.shield(gone)

        try:
            async with asyncio.timeout(_LONGEST_WAIT_FOR_INTAKE if kind is Kind.NEW_TASK else None):
                await self._turns[kind].acquire()
        except TimeoutError:
            message = "Longwatch is busy with other new tasks, so this one was not taken. Try again in a moment."
            raise Unavailable("busy", message) from None
        with ExitStack() as turn:
            turn.callback(self._turns[kind].release)
            if not gone.done():
                # One that must wait for memory gives up its turn, or it would keep the small ones out.
                step_aside = partial(asyncio.get_running_loop().call_soon_threadsafe, turn.close)
                await self._django(scope | {ON_WAIT: step_aside}, receive, answer.keep)
