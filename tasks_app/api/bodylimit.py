"""Django takes in a request's whole body before any view sees it, so the size limit has to stand in front."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from tasks_app.common.errors import TooLarge

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


def with_body_limit(
    application: Any, limit: int, problem: TooLarge
) -> Callable[[Message, Receive, Send], Awaitable[None]]:
    """Wraps an ASGI application, and answers with `problem` as soon as a body is known to be over `limit`."""

    async def limited(scope: Message, receive: Receive, send: Send) -> None:
        received = 0

        async def counting() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received <= limit:
                return message
            await _refuse(send, problem)
            return {"type": "http.disconnect"}

        if int(dict(scope["headers"]).get(b"content-length", 0)) > limit:
            await _refuse(send, problem)
        else:
            await application(scope, counting, send)

    return limited


async def _refuse(send: Send, problem: TooLarge) -> None:
    body = json.dumps({"code": problem.code, "message": problem.message}).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": problem.http_status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
