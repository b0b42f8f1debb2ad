"""Runs the frequent kinds of request on threads that stay, through Django's WSGI handler.

Its ASGI handler starts a thread for each request and changes threads several times, and on SQLite each new thread opens
the database and parses its schema. That costs more than such a request's own work. The middleware and the views are
the same either way.
"""

import asyncio
import contextvars
import io
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from django.core.wsgi import get_wsgi_application

from tasks_app.api.bodylimit import Application, Message, Receive, Send, whole_body
from tasks_app.api.turns import AT_ONCE, kind_of
from tasks_app.common.limits import MOST_WAITING_FOR_ROOM
from tasks_app.db import keep_connection

# They are started as needed. A request that waits for memory keeps its thread, but not its turn.
_MOST_THREADS = sum(AT_ONCE.values()) + 2 * MOST_WAITING_FOR_ROOM


class KeptThreads:
    def __init__(self, for_the_rest: Application) -> None:
        self._for_the_rest, self._django = for_the_rest, get_wsgi_application()
        self._threads = ThreadPoolExecutor(_MOST_THREADS, "request", keep_connection)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if kind_of(scope) is None:
            await self._for_the_rest(scope, receive, send)
        elif (body := await whole_body(receive)) is not None:
            listening = asyncio.ensure_future(receive())  # so that a wait for memory ends when its caller goes
            answering = self._threads.submit(contextvars.copy_context().run, self._answer, _environ(scope, body))
            try:
                messages = await asyncio.wrap_future(answering)
            finally:
                listening.cancel()
            while messages:
                await send(messages.pop(0))

    def _answer(self, environ: dict[str, Any]) -> list[Message]:
        start: Message = {"type": "http.response.start"}

        def start_response(status: str, headers: list[tuple[str, str]], error: object = None) -> Any:
            start["status"] = int(status[:3])
            start["headers"] = [(name.encode(), value.strip().encode("latin-1")) for name, value in headers]

        response = self._django(environ, start_response)
        try:
            return [start, {"type": "http.response.body", "body": b"".join(response)}]
        finally:
            response.close()


def _environ(scope: Message, body: bytes) -> dict[str, Any]:
    headers: dict[str, str] = {}
    for raw_name, raw_value in scope["headers"]:
        if b"_" not in raw_name:  # it could pass for a header with a hyphen
            name, value = f"HTTP_{raw_name.decode('latin-1').upper().replace('-', '_')}", raw_value.decode("latin-1")
            headers[name] = f"{headers[name]},{value}" if name in headers else value
    host, port = scope.get("server") or ("unknown", 0)
    return headers | {
        "REQUEST_METHOD": scope["method"],
        "PATH_INFO": scope["path"].encode().decode("latin-1"),
        "QUERY_STRING": scope["query_string"].decode("latin-1"),
        "CONTENT_TYPE": headers.get("HTTP_CONTENT_TYPE", ""),
        "CONTENT_LENGTH": str(len(body)),
        "REMOTE_ADDR": (scope.get("client") or [""])[0],
        "SERVER_NAME": host,
        "SERVER_PORT": str(port),
        "wsgi.url_scheme": scope["scheme"],
        "wsgi.input": io.BytesIO(body),
        "wsgi.errors": sys.stderr,
    }
