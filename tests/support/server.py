"""A script, served over real HTTP on loopback."""

import asyncio
import socket
import threading
import time

from aiohttp import web

from tests.support.machine import free_port
from tests.support.script import Script, Seen


class ScriptedServer(Script):
    def __init__(self, tls=None, host="127.0.0.1"):
        super().__init__()
        self._tls = tls  # an SSLContext
        self.most_at_once = self._at_once = 0
        listener = socket.create_server((host, free_port()), backlog=1024)
        self.url = f"{'https' if tls else 'http'}://{host}:{listener.getsockname()[1]}"
        self._loop, self._closing = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=[self._serve(listener)], daemon=True)
        self._thread.start()

    def close(self):
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()
        self._loop.close()

    async def _serve(self, listener):
        runner = web.ServerRunner(
            web.Server(self._handle, handler_cancellation=True, max_line_size=32_000), shutdown_timeout=0.01
        )
        await runner.setup()
        await web.SockSite(runner, listener, backlog=1024, ssl_context=self._tls).start()
        await self._closing.wait()
        await runner.cleanup()

    async def _handle(self, request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        seen = Seen(time.monotonic(), f"{request.method} {request.raw_path}", headers, await request.content.read())
        answer = self.answer(seen)
        self._at_once += 1
        self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            await asyncio.sleep(answer.delay)
            while answer.release and not answer.release.is_set():  # noqa: ASYNC110
                await asyncio.sleep(0.02)
        finally:
            self._at_once -= 1
        if answer.hang_up:
            request.transport.close()
            return web.Response()
        headers = {"Content-Type": "application/json"} | {name: str(value) for name, value in answer.headers.items()}
        if not answer.drip:
            return web.Response(status=answer.code, body=answer.content, headers=headers)
        response = web.StreamResponse(status=answer.code, headers=headers)
        await response.prepare(request)
        for start in range(0, len(answer.content), answer.drop_size)[: answer.drops_before_hang_up]:
            await response.write(answer.content[start : start + answer.drop_size])
            await asyncio.sleep(answer.drip)
        if answer.drops_before_hang_up is not None:
            request.transport.close()
        return response
