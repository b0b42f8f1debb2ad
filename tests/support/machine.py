"""Programs and ports on the machine that runs the tests."""

import os
import shutil
import socket
import subprocess
import sys
import time

import pytest

_held_ports = []


def program(name, path=None):
    """Its path. Without it the test is skipped, except in CI, where everything must run."""
    if found := shutil.which(name, path=path):
        return found
    return (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not installed")


def loopback_certificate(folder):
    """Makes a self-signed certificate there, and returns its path and its key's."""
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout privkey.pem -out fullchain.pem"
    names = "-subj /CN=localhost -addext subjectAltName=DNS:localhost,IP:127.0.0.1,IP:127.0.0.2"
    subprocess.run([program("openssl"), *request.split(), *names.split()], cwd=folder, check=True, capture_output=True)
    return folder / "fullchain.pem", folder / "privkey.pem"


def free_port():
    """It stays this process's, so no other test is given it before its server starts, or after that has stopped.

    Linux passes over a bound port when it chooses one, but lets a server that names it listen there.
    """
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    port = holder.getsockname()[1]
    if sys.platform == "linux":
        _held_ports.append(holder)
    else:
        holder.close()
    return port


def is_listening(port, host="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def keep_clear_of_midnight(seconds):
    """For a test of this length that uses up a budget on the real clock. Budgets renew at midnight UTC."""
    if (left := -time.time() % 86400) < seconds:
        time.sleep(left + 1)


def wait_for(condition, what="the condition", seconds=40):
    """Returns the condition's first true value. The limit is generous, since it is no measure of speed."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what() if callable(what) else what}"
        time.sleep(0.1)
    return value
