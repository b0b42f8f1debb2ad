"""The web server, on a socket that the supervisor holds, so that a restart refuses no connection."""

import os
import socket
import sys
import threading
from importlib import import_module

import uvicorn
from django.conf import settings

from dashboard.processes import heap, lifeline, open_files


def main(descriptor: int) -> None:
    lifeline.hold()
    open_files.allow_many()
    _share_connections()
    heap.return_large_blocks()
    with heap.importing():
        from dashboard.asgi import application

        import_module(settings.ROOT_URLCONF)

    config = uvicorn.Config(
        application,
        lifespan="off",
        log_config=None,
        access_log=False,  # a path can hold a provider's hook token
        server_header=False,
        timeout_graceful_shutdown=2,
        ws_max_size=64 * 1024,
    )
    server = uvicorn.Server(config)

    def stop_when_cut() -> None:
        lifeline.cut.wait()
        server.should_exit = True

    threading.Thread(target=stop_when_cut, daemon=True).start()
    with lifeline.finishing_first():
        server.run([socket.socket(fileno=descriptor)])
    os._exit(0)  # without waiting for a request's thread


def _share_connections() -> None:
    """Each request has a thread of its own, and would otherwise open a connection of its own, without limit."""
    database = settings.DATABASES["default"]
    if "postgresql" in database["ENGINE"]:
        database["CONN_HEALTH_CHECKS"] = True
        database["OPTIONS"]["pool"] = {"min_size": 2, "max_size": 24, "timeout": 20}


if __name__ == "__main__":
    main(int(sys.argv[1]))
