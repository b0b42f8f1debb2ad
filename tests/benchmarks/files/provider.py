"""A provider of files, as a process of its own. It serves a folder, and checksums each file that it is sent.

A job has succeeded at once. Its id, such as `small-4-7f3a`, names a file and how many links to give to it.
"""

import hashlib
import json
import secrets
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

MIB = 2**20


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    folder, last_transfer = Path(), {}

    def do_GET(self):
        _, kind, *rest = self.path.split("/")
        if kind == "files":
            self._send_file(self.folder / rest[0])
        elif kind == "jobs":
            name, count, _ = rest[0].split("-")
            links = [f"http://{self.headers['host']}/files/{name}/{number}.bin" for number in range(int(count))]
            self._answer({"status": "succeeded", "result": links})
        else:
            self._answer(self.last_transfer)

    def do_POST(self):
        began, left = time.time(), int(self.headers["content-length"])
        if self.headers.get_content_type() == "application/json":
            self.rfile.read(left)
        else:
            sha256 = self._take_file(left)
            Handler.last_transfer = {"began": began, "ended": time.time(), "sha256": sha256}
        self._answer({"id": f"none-0-{secrets.token_hex(4)}"})

    def _take_file(self, left):
        """The body is the file, or a form whose only part is."""
        ending = len(f"\r\n--{boundary}--\r\n") if (boundary := self.headers.get_boundary()) else 0
        while boundary and (line := self.rfile.readline()):
            left -= len(line)
            if line == b"\r\n":
                break
        digest, buffer = hashlib.sha256(), memoryview(bytearray(MIB))
        while left > ending and (count := self.rfile.readinto(buffer[: left - ending])):
            digest.update(buffer[:count])
            left -= count
        self.rfile.read(ending)
        return digest.hexdigest()

    def _send_file(self, path):
        Handler.last_transfer = {"began": time.time()}
        self._begin(path.stat().st_size, "application/octet-stream")
        with path.open("rb") as file:
            self.connection.sendfile(file)

    def _answer(self, value):
        self._begin(len(body := json.dumps(value).encode()), "application/json")
        self.wfile.write(body)

    def _begin(self, size, content_type):
        self.send_response_only(200)
        self.send_header("Content-Length", str(size))
        self.send_header("Content-Type", content_type)
        self.end_headers()


class FileProvider:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0), backlog=256) as listener:
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            command = [sys.executable, __file__, str(listener.fileno()), str(folder)]
            self.process = subprocess.Popen(command, pass_fds=[listener.fileno()], stdin=subprocess.PIPE)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.communicate()

    def last_transfer(self):
        return httpx.get(f"{self.url}/last", trust_env=False, verify=False).json()


if __name__ == "__main__":
    Handler.folder = Path(sys.argv[2])
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
    server.socket.close()
    server.socket = socket.socket(fileno=int(sys.argv[1]))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.stdin.read()  # until the benchmark ends, however it ends
