"""The tests' own guard against fetching from elsewhere. No socket is opened here."""

import subprocess
import sys

import pytest

from tests.support import fence
from tests.support.script import says


def test_a_link_off_loopback_fails_its_test(world):
    world.play(says("succeeded", result="https://files.example.com/kite.mp4"), files={"links": "result"})
    world.run(3)
    assert not world.script.to("GET /kite.mp4")
    with pytest.raises(AssertionError, match=r"at files\.example\.com"):
        fence.require_unbroken()


@pytest.mark.parametrize(
    "event", ["'socket.getaddrinfo', 'files.example.com', 443, 0, 0, 0", "'socket.connect', None, ('192.0.2.1', 443)"]
)
def test_a_downloader_is_stopped_before_it_looks_up_or_connects(event):
    announce = f"import sys; sys.audit('socket.connect', None, ('127.0.0.1', 9)); print('let by'); sys.audit({event})"
    command = [sys.executable, "-c", announce, "dashboard.processes.downloader"]
    done = subprocess.run(command, env=fence.around_processes({}), capture_output=True, text=True, check=False)
    assert (done.stdout, "PermissionError" in done.stderr) == ("let by\n", True)
    with pytest.raises(AssertionError, match="not on loopback"):
        fence.require_unbroken()
