"""Django takes in a request's whole body before any view sees it, so the size limit has to stand in front."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from tasks_app.common.errors import Problem, TooLarge, Unavailable
from tasks_app.common.limits import MAX_REQUEST_BYTES, MIB

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Application = Callable[[Message, Receive, Send], Awaitable[None]]


@dataclass(frozen=True)
class BodyLimit:
    size: int
    problem: TooLarge


_USUAL = BodyLimit(MAX_REQUEST_BYTES, TooLarge.request())
# A callback may repeat a job's input and logs, but we want only its id. A long poll has no use for a body.
_SMALL = BodyLimit(MIB, TooLarge("The body is over 1 MiB."))


def limit_for(scope: Message) -> BodyLimit:
    """Chooses a request's limit. An upload comes here with no body: see `file_transfers`."""
    if scope["method"] == "GET" or scope["path"].startswith("/hooks/"):
        return _SMALL
    return _USUAL


def with_body_limit(application: Application) -> Application:
    """Wraps an ASGI application, and refuses a request as soon as its body is known to be over its limit."""

    async def limited(scope: Message, receive: Receive, send: Send) -> None:
        limit, received = limit_for(scope), 0

        async def counting() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received <= limit.size:
                return message
            await refuse(send, limit.problem)
            return {"type": "http.disconnect"}

        if int(dict(scope["headers"]).get(b"content-length", 0)) > limit.size:
            await refuse(send, limit.problem)
        else:
            await application(scope, counting, send)

    return limited


async def whole_body(receive: Receive) -> bytes | None:
    """Reads the whole body. Gives None if the caller has gone, or has been refused."""
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        if not message.get("more_body"):
            return bytes(body)
    return None


async def refuse(send: Send, problem: Problem) -> None:
    """Answers with an error, without Django."""
    body = json.dumps({"code": problem.code, "message": problem.message}).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    if isinstance(problem, Unavailable):  # its socket is one of the things that may be short
        headers += [(b"retry-after", b"%d" % problem.RETRY_AFTER), (b"connection", b"close")]
    await send({"type": "http.response.start", "status": problem.http_status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
