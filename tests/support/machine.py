"""Programs and ports on the machine that runs the tests."""

import os
import shutil
import socket
import time

import pytest


def program(name, path=None):
    """Its path. Without it the test is skipped, except in CI, where everything must run."""
    if found := shutil.which(name, path=path):
        return found
    return (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition, what="the condition", seconds=40):
    """Returns the condition's first true value. The limit is generous, since it is no measure of speed."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what() if callable(what) else what}"
        time.sleep(0.1)
    return value
