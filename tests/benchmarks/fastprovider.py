"""A provider that costs as little CPU as can be, since it shares the cores with what is measured. It does the counting.

GET /v1/tasks/ID says that the task is running, and GET /count gives the number of those reads so far. Any POST starts
a job.
"""

import asyncio
import contextlib
import json
import secrets
import socket
import subprocess
import sys
import time

import httpx
import uvloop

SECRET = "sk-benchmark-8c1d40aa"
# Shaped like a real video API: an envelope, a progress figure, and errors that can hide inside a 200.
DEFINITION = {
    "secret": SECRET,
    "max_concurrency": 4000,
    "submit": {"url": "/v1/tasks", "id": "body.data.taskId", "idempotency_header": "Idempotency-Key"},
    "read": {
        "url": "/v1/tasks/{id}",
        "status": "body.data.status",
        "result": "body.data.output",
        "error": "body.data.error",
        "error_code": "body.data.error.code",
        "progress": "body.data.progress",
    },
    "treat_as": "body.code == `7001` && `503`",
    "statuses": {"queued": ["queued"], "running": ["handling"], "succeeded": ["success"], "failed": ["fail"]},
    "errors": {"transient": ["TASK_TIMEOUT"], "permanent": ["INVALID_REQUEST"]},
}
_BODY = (
    b'{"code":200,"message":"success","data":{"taskId":"%s","model":"video-large","status":"handling",'
    b'"progress":%d,"created":1790000000,"completed":0,"output":null,"error":null}}'
)
_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"


class Connection(asyncio.Protocol):
    reads, delay, progress_every = 0, 0.0, 0.0

    def connection_made(self, transport):
        self.transport, self.received = transport, b""

    def data_received(self, data):
        *requests, self.received = (self.received + data).split(b"\r\n\r\n")
        for request in requests:
            # The body of a POST is left over, in front of the next request's first line.
            method, path, _ = request.partition(b"\r\n")[0].rsplit(b" ", 2)
            if method.endswith(b"POST"):
                self.answer(_BODY % (secrets.token_hex(8).encode(), 0))
                continue
            if path == b"/count":
                self.answer(b"%d" % Connection.reads)
                continue
            Connection.reads += 1
            progress = int(time.time() / self.progress_every) % 100 if self.progress_every else 50
            body = _BODY % (path.rpartition(b"/")[2], progress)
            if self.delay:
                asyncio.get_running_loop().call_later(self.delay, self.answer, body)
            else:
                self.answer(body)

    def answer(self, body):
        if not self.transport.is_closing():
            self.transport.write(_HEAD % (len(body), body))


class FastProvider:
    """As a process. `progress_every`: seconds between changes of the reply; 0 for none."""

    def __init__(self, delay=0.0, progress_every=10.0):
        with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            command = [sys.executable, __file__, json.dumps([listener.fileno(), delay, progress_every])]
            self.process = subprocess.Popen(command, pass_fds=[listener.fileno()], stdin=subprocess.PIPE)
        self._http = httpx.Client(trust_env=False, timeout=60)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._http.close()
        self.process.communicate()

    def count(self):
        return int(self._http.get(f"{self.url}/count").text)

    def rate(self, seconds):
        """Reads a second, over the next `seconds`."""
        before, started = self.count(), time.monotonic()
        time.sleep(seconds)
        return (self.count() - before) / (time.monotonic() - started)


async def _serve(descriptor):
    loop = asyncio.get_running_loop()
    await loop.create_server(Connection, sock=socket.socket(fileno=descriptor), backlog=4096)
    await asyncio.to_thread(sys.stdin.read)  # until the benchmark ends, however it ends


if __name__ == "__main__":
    descriptor, Connection.delay, Connection.progress_every = json.loads(sys.argv[1])
    with contextlib.suppress(KeyboardInterrupt):
        uvloop.run(_serve(descriptor))
