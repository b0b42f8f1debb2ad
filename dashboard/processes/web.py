"""The web server, on a socket that the supervisor holds, so that a restart refuses no connection."""

import os
import socket
import sys
import threading

import uvicorn

from dashboard.bodylimit import with_body_limit
from dashboard.processes import lifeline


def main(descriptor: int) -> None:
    lifeline.hold()
    from dashboard.asgi import application

    config = uvicorn.Config(
        with_body_limit(application),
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


if __name__ == "__main__":
    main(int(sys.argv[1]))
