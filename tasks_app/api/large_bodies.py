"""In front of Django: gives each request its share of the memory for large bodies, and takes it back.

A slow caller holds none, but for a streamed download. Django keeps a large body in a temporary file until it has all
arrived, and a large answer waits in one here until it has been fetched.
"""

import gc
from tempfile import SpooledTemporaryFile
from typing import Self

from tasks_app.api.bodylimit import Application, Message, Receive, Send
from tasks_app.common.limits import SMALL_BYTES
from tasks_app.common.memory import Room, Share, current_share

ON_WAIT = "longwatch.on_wait"  # in a scope: what to call, from the request's thread, before it waits for room
_PIECE = 256 * 1024


class KeptAnswer:
    """An answer that is yet to be sent. A large one is kept on disk."""

    def __init__(self) -> None:
        self._start: Message | None = None
        self._body = SpooledTemporaryFile(SMALL_BYTES)  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._body.close()

    async def keep(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._start = message
        else:
            self._body.write(message.get("body", b""))

    async def send_to(self, send: Send) -> None:
        if self._start is None:
            return
        await send(self._start)
        self._body.seek(0)
        while len(piece := self._body.read(_PIECE)) == _PIECE:
            await send({"type": "http.response.body", "body": piece, "more_body": True})
        await send({"type": "http.response.body", "body": piece})


def within_room(django: Application, room: Room) -> Application:
    async def bounded(scope: Message, receive: Receive, send: Send) -> None:
        share = Share(room, scope.get(ON_WAIT))

        async def measuring() -> Message:
            message = await receive()
            if message["type"] == "http.disconnect":
                share.abandon()
            else:
                share.body_size += len(message.get("body", b""))
            return message

        async def sending(message: Message) -> None:
            if share.is_large and not share.is_streamed:
                await answer.keep(message)
            else:
                await send(message)

        with KeptAnswer() as answer:
            token = current_share.set(share)
            try:
                await django(scope, measuring, sending)
            finally:
                current_share.reset(token)
                if share.is_large:
                    gc.collect()  # a request and its response are in reference cycles
                share.give_back()
            await answer.send_to(send)

    return bounded
