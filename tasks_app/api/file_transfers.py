"""In front of Django, for files.

Django takes in a whole body before it knows who is sending it. So an upload goes in with none, and its view reads the
real one from here once it has let the caller in. A request for a file that is still being downloaded waits here too,
where it holds no thread.
"""

import asyncio
import re
import time
from collections.abc import Callable, Iterator
from functools import partial

from django.http import HttpRequest

from tasks_app.api.bodylimit import Application, Message, Receive, Send
from tasks_app.api.waiting import LONGEST_WAIT
from tasks_app.common.errors import Invalid, Unavailable
from tasks_app.common.limits import MIB
from tasks_app.db import release_connection
from tasks_app.files import uploads
from tasks_app.files.serving import PENDING
from tasks_app.models import Upload
from tasks_app.rules.roles import Actor

_BODY = "longwatch.upload"
_UPLOAD_PATH = re.compile(r"(/api/v1)?/files/?")
_FILE_PATH = re.compile(r"/api/v1/tasks/[^/]+/files/[0-9]+/?|/shared/.*")
_UPLOADS_AT_ONCE = 32  # each has a thread, and a few MiB of memory
_LONGEST_SILENCE = 60  # seconds
_FIRST_WAIT, _LONGEST_BETWEEN_LOOKS = 0.1, 2


def receive_upload(request: HttpRequest, actor: Actor, name: str) -> Upload:
    """Stores the request's body as the actor's upload."""
    uploads.check(actor, name, declared_size(request))
    if request.content_type == "multipart/form-data":
        raise Invalid(
            {"": "Send the file's own bytes as the body, not a form. With curl, that is --data-binary @FILE."}
        )
    release_connection()  # an upload can take an hour
    return uploads.store(actor, name, request.content_type or "", body_chunks(request))


def declared_size(request: HttpRequest) -> int:
    """The length that the request gives for its body, or 0."""
    body = _arriving(request)
    return body.declared_size if body else int(request.META.get("CONTENT_LENGTH") or 0)


def whole_content_type(request: HttpRequest) -> str:
    body = _arriving(request)
    return body.content_type if body else str(request.META.get("CONTENT_TYPE", ""))


def body_chunks(request: HttpRequest) -> Iterator[bytes]:
    body = _arriving(request)
    return body.chunks() if body else iter(partial(request.read, MIB), b"")


def _arriving(request: HttpRequest) -> "_Body | None":
    body: _Body | None = getattr(request, "scope", {}).get(_BODY)
    return body


class _Body:
    """A request's body, for a view's thread to read as it arrives."""

    def __init__(self, scope: Message, receive: Receive, turns: asyncio.Semaphore) -> None:
        headers = dict(scope["headers"])
        self.declared_size = int(headers.get(b"content-length", 0))
        self.content_type: str = headers.get(b"content-type", b"").decode("latin-1")
        self._receive, self._turns, self._loop = receive, turns, asyncio.get_running_loop()
        self._has_a_turn = self._is_complete = False

    def chunks(self) -> Iterator[bytes]:
        """Yields each chunk while the next is arriving."""
        coming = asyncio.run_coroutine_threadsafe(self._next_chunk(), self._loop)
        try:
            while chunk := coming.result():
                coming = asyncio.run_coroutine_threadsafe(self._next_chunk(), self._loop)
                yield chunk
        finally:
            coming.cancel()

    async def _next_chunk(self) -> bytes:
        if not self._has_a_turn:
            try:
                await asyncio.wait_for(self._turns.acquire(), _LONGEST_SILENCE / 2)
            except TimeoutError:
                raise Unavailable("busy", "Longwatch is busy with other uploads. Try again in a moment.") from None
            self._has_a_turn = True
        pieces: list[bytes] = []
        while sum(map(len, pieces)) < MIB and not self._is_complete:
            try:
                async with asyncio.timeout(_LONGEST_SILENCE):
                    message = await self._receive()
            except TimeoutError:
                raise Invalid({"": f"No part of the file came for {_LONGEST_SILENCE} s."}) from None
            if message["type"] != "http.request":
                raise Invalid({"": "The connection ended before the whole file had come."})
            pieces.append(message.get("body", b""))
            self._is_complete = not message.get("more_body")
        return b"".join(pieces)

    def close(self) -> None:
        if self._has_a_turn:
            self._turns.release()


class FileTransfers:
    def __init__(self, application: Application, stopping: Callable[[], bool]) -> None:
        self._application, self._stopping = application, stopping
        self._uploads = asyncio.Semaphore(_UPLOADS_AT_ONCE)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["method"] == "POST" and _UPLOAD_PATH.fullmatch(scope["path"]):
            await self.upload(scope, receive, send)
        elif scope["method"] in ("GET", "HEAD") and _FILE_PATH.fullmatch(scope["path"]):
            await self.download(scope, receive, send)
        else:
            await self._application(scope, receive, send)

    async def upload(self, scope: Message, receive: Receive, send: Send) -> None:
        """Puts a request through with no body, for its view to read with `body_chunks`."""
        body, never = _Body(scope, receive, self._uploads), asyncio.get_running_loop().create_future()
        headers = [
            # Django would decode the name in the query by the file's own charset.
            (name, value.partition(b";")[0] if name == b"content-type" else value)
            for name, value in scope["headers"]
            if name != b"content-length"
        ]
        try:
            await self._application(scope | {"headers": headers, _BODY: body}, replaying(b"", never), send)
        finally:
            body.close()

    async def download(self, scope: Message, receive: Receive, send: Send, body: bytes = b"") -> None:
        """Puts a request through, and again for as long as its file is still being downloaded."""
        gone = asyncio.ensure_future(disconnect(receive))
        give_up_at, wait = time.monotonic() + LONGEST_WAIT, _FIRST_WAIT
        try:
            while not gone.done():
                may_wait = time.monotonic() < give_up_at and not self._stopping()
                if await self._answer_if_ready(dict(scope), replaying(body, gone), send, may_wait=may_wait):
                    return
                await asyncio.wait([gone], timeout=wait)
                wait = min(1.5 * wait, _LONGEST_BETWEEN_LOOKS)
        finally:
            gone.cancel()

    async def _answer_if_ready(self, scope: Message, receive: Receive, send: Send, *, may_wait: bool) -> bool:
        async def send_unless_pending(message: Message) -> None:
            if not (may_wait and scope.get(PENDING)):
                await send(message)

        await self._application(scope, receive, send_unless_pending)
        return not (may_wait and scope.get(PENDING))


def replaying(body: bytes, gone: asyncio.Future[None]) -> Receive:
    """Makes a `receive` that gives this body, and later the caller's leaving."""
    messages: list[Message] = [{"type": "http.request", "body": body}]

    async def receive() -> Message:
        if messages:
            return messages.pop()
        await asyncio.shield(gone)
        return {"type": "http.disconnect"}

    return receive


async def disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
