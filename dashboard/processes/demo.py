"""The demo's sandbox, on a socket that the supervisor holds, and its stream of tasks."""

import socket
import sys
import threading

import django
from aiohttp import web
from django.conf import settings

from dashboard.processes import heap, lifeline


def main(descriptor: int, until: int) -> None:
    lifeline.hold()
    with heap.importing():
        django.setup()
        from tasks_app.sandbox import setup, stream
        from tasks_app.sandbox.server import Sandbox

    sandbox = Sandbox(settings.SANDBOX_URL, setup.sandbox_secret(), setup.journal())
    threading.Thread(target=stream.run, args=[until, lifeline.cut], name="stream", daemon=True).start()
    listener = socket.socket(fileno=descriptor)
    web.run_app(sandbox.application(), sock=listener, print=None, access_log=None, handle_signals=False)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
