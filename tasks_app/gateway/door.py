"""In front of Django: takes a request to the gateway the way that suits it.

Only the provider's definition tells a read from a file or a submit from an upload, so the view may ask for another way.
Waits are long polls, which hold no thread. A file, an upload and a cancel each get a thread of their own.
"""

import asyncio

from tasks_app.api.bodylimit import Application, Message, Receive, Send, whole_body
from tasks_app.api.file_transfers import FileTransfers, disconnect, replaying
from tasks_app.api.turns import KIND, Kind
from tasks_app.common.limits import SMALL_BYTES
from tasks_app.gateway import presence
from tasks_app.gateway.visits import Visit, current_visit

PREFIX = "/gateway/"


class GatewayDoor:
    def __init__(self, transfers: FileTransfers, application: Application) -> None:
        self._transfers, self._application = transfers, application
        self._presence = presence.Reporter()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if not scope["path"].startswith(PREFIX):
            return await self._transfers(scope, receive, send)
        visit = Visit(scope["raw_path"].decode("latin-1"))
        has_heard = False

        async def answer(message: Message) -> None:
            nonlocal has_heard
            if not (visit.wants_a_thread or visit.wants_to_wait):
                has_heard = not visit.is_gone()
                await send(message)

        token = current_visit.set(visit)
        try:
            async with self._presence.of(visit, lambda: has_heard):
                await self._lead(visit, scope, receive, answer)
        finally:
            current_visit.reset(token)

    async def _lead(self, visit: Visit, scope: Message, receive: Receive, answer: Send) -> None:
        body: bytes | None = b""
        if _is_small(scope):
            body = await whole_body(receive)
        else:  # the view reads it as it arrives, once it has let the caller in
            await self._transfers.upload(scope, receive, answer)
            if not visit.wants_to_wait:
                return
            scope = scope | {"headers": [header for header in scope["headers"] if header[0] != b"content-length"]}
        if body is None:
            return
        gone = asyncio.ensure_future(disconnect(receive))
        visit.is_gone, visit.has_a_thread, visit.wants_to_wait = gone.done, False, False
        try:
            kind = Kind.GATEWAY_READ if scope["method"] == "GET" else Kind.GATEWAY
            await self._application(scope | {KIND: kind}, replaying(body, gone), answer)
            if visit.wants_a_thread:
                visit.has_a_thread, visit.wants_a_thread = True, False
                await self._transfers.download(scope, replaying(body, gone), answer, body)
        finally:
            gone.cancel()


def _is_small(scope: Message) -> bool:
    headers = dict(scope["headers"])
    return b"transfer-encoding" not in headers and int(headers.get(b"content-length", 0)) <= SMALL_BYTES
