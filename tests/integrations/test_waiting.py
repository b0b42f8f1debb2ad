"""Long polls against the real server."""

import json
import select
import socket
import time
from http.client import HTTPResponse

import pytest

from tests.support.machine import wait_for
from tests.support.script import GONE, RESULT, fails, says, succeeds


class Poll:
    """A request that has been sent, and whose answer is read later."""

    def __init__(self, installation, path, role="admin", name=None):
        token = installation.token(role, name)
        self.socket = socket.create_connection(("127.0.0.1", installation.port), timeout=60)
        self.socket.sendall(f"GET /api/v1{path} HTTP/1.1\r\nHost: localhost\r\n".encode())
        self.socket.sendall(f"Authorization: Bearer {token}\r\n\r\n".encode())

    def is_waiting(self, seconds=0.5):
        return not select.select([self.socket], [], [], seconds)[0]

    def answer(self):
        with self.socket, HTTPResponse(self.socket) as response:
            response.begin()
            return json.load(response)


def test_a_wait_ends_with_the_task(stage):
    task = stage.play(says("running"))
    poll = Poll(stage.installation, f"/tasks/{task}?wait=120")
    stage.until(task, status="running")
    assert poll.is_waiting()
    stage.script.job(1, succeeds())
    assert poll.answer()["result"] == RESULT


def test_a_wait_that_runs_out_gives_the_task_as_it_stands(stage):
    task, began = stage.play(says("running")), time.monotonic()
    assert not stage.ok("GET", f"/tasks/{task}?wait=0.5")["terminal"]
    assert time.monotonic() - began >= 0.5


def test_a_flag_ends_a_wait_unless_it_is_ignored(stage):
    task = stage.play(says("running"), says("thinking"))
    assert stage.ok("GET", f"/tasks/{task}?wait=120")["flags"] == ["unknown_status"]
    poll = Poll(stage.installation, f"/tasks/{task}?wait=120&ignore=unknown_status")
    assert poll.is_waiting()
    stage.script.job(1, fails())
    assert poll.answer()["status"] == "failed"


def test_a_wait_follows_a_resubmit_that_happens_meanwhile(stage):
    stage.define()
    stage.script.job(1, GONE)
    stage.script.job(2, says("running"), succeeds())
    task = stage.submit(role="client")
    stage.until(task, "not_found")
    poll = Poll(stage.installation, f"/tasks/{task}?wait=120&ignore=not_found", "client")
    assert poll.is_waiting()
    stage.act(task, "resubmit", reason="lost")
    assert poll.answer()["latest"]["result"] == RESULT


def test_the_feed_waits_for_the_callers_own_events(stage):
    stage.define()
    token = stage.installation.token("client", "patient")
    poll = Poll(stage.installation, "/events?wait=120", "client", "patient")
    stage.submit()
    assert poll.is_waiting()
    mine = stage.ok("POST", "/tasks", {"provider": stage.name, "input": {}}, token=token)["id"]
    assert {event["task"]["id"] for event in poll.answer()["items"]} == {mine}


def test_hundreds_of_waits_hold_no_threads_and_no_connections(stage):
    installation, task = stage.installation, stage.play(says("running"))
    [web] = [process for process in installation.processes() if "dashboard.processes.web" in process.cmdline()]
    polls = [Poll(installation, f"/tasks/{task}?wait=120") for _ in range(200)]
    stage.ok("GET", f"/tasks/{task}?wait=0.5")  # gives those the time to arrive

    def connections():
        return sum(file.path.endswith("sqlite3-wal") for file in web.open_files())

    wait_for(lambda: web.num_threads() < 20 and connections() < 10, lambda: (web.num_threads(), connections()))
    assert all(poll.is_waiting(0) for poll in polls)
    stage.script.job(1, succeeds())
    assert {poll.answer()["status"] for poll in polls} == {"succeeded"}


@pytest.mark.parametrize(("query", "code"), [("wait=120", 404), ("wait=soon", 422), ("wait=120&ignore=late", 422)])
def test_errors_do_not_wait(stage, query, code):
    assert stage.api("GET", f"/tasks/lw_0?{query}").status_code == code


def test_an_open_wait_gets_no_result_once_its_token_is_revoked(stage):
    stage.define()
    stage.script.job(1, says("running"))
    secret = stage.installation.token("client", stage.name)
    task = stage.ok("POST", "/tasks", {"provider": stage.name, "input": {}}, token=secret)["id"]
    poll = Poll(stage.installation, f"/tasks/{task}?wait=120", "client", stage.name)
    assert poll.is_waiting()
    stage.installation.cli("token", "revoke", stage.name)
    stage.script.job(1, succeeds())
    assert poll.answer()["code"] == "unauthorized"
