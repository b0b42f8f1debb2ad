"""Django takes in a request's whole body before any view sees it, so the size limit has to stand in front."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from tasks_app.rules.errors import TooLarge
from tasks_app.rules.limits import MAX_REQUEST_BYTES

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


def with_body_limit(application: Any) -> Callable[[Message, Receive, Send], Awaitable[None]]:
    async def limited(scope: Message, receive: Receive, send: Send) -> None:
        received = 0

        async def counting() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received <= MAX_REQUEST_BYTES:
                return message
            await _refuse(send)
            return {"type": "http.disconnect"}

        if scope["type"] != "http":
            await application(scope, receive, send)
        elif int(dict(scope["headers"]).get(b"content-length", 0)) > MAX_REQUEST_BYTES:
            await _refuse(send)
        else:
            await application(scope, counting, send)

    return limited


async def _refuse(send: Send) -> None:
    problem = TooLarge.request()
    body = json.dumps({"code": problem.code, "message": problem.message}).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": problem.http_status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
