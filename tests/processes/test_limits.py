"""The size limits, with every process under a memory cap."""

import gzip
import http.client
import json
import resource

import pytest

from tasks_app.common.limits import MAX_INPUT_BYTES, MAX_REPLY_BYTES, MIB
from tests.support.installation import Stage
from tests.support.machine import wait_for
from tests.support.script import Answer, succeeds

CAP = 1024 * MIB
PATIENT = {"read_timeout": 100, "submit_timeout": 100}


@pytest.fixture(scope="module")
def app(template, tmp_path_factory):
    with template.copy_to(tmp_path_factory.mktemp("limits")) as installation:
        yield installation.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP)))
        assert "MemoryError" not in installation.log()


def test_the_largest_input_and_the_largest_reply_go_through_whole(app, server):
    stage = Stage(app, server)
    stage.define(PATIENT)
    server.job(1, Answer(body=b'{"status":"succeeded","result":"' + b"r" * (MAX_REPLY_BYTES - 34) + b'"}'))
    task = stage.submit("i" * (MAX_INPUT_BYTES - 2))
    wait_for(lambda: f"task={task} raw_status=succeeded" in app.log(), "the task to succeed", 90)
    assert len(server.submits[0].content) == MAX_INPUT_BYTES
    assert len(stage.get(task)["result"]) == MAX_REPLY_BYTES - 34


def test_a_huge_request_is_refused_before_its_body_is_read(app):
    connection = http.client.HTTPConnection("127.0.0.1", app.port, timeout=30)
    connection.request("POST", "/api/v1/tasks", headers={"Content-Length": str(100 * CAP)})
    response = connection.getresponse()
    assert (response.status, json.load(response)["code"]) == (413, "too_large")
    connection.close()


def test_a_huge_request_of_undeclared_length_is_refused_too(app):
    assert app.http.post("/api/v1/tasks", content=(b" " * MIB for _ in range(40))).status_code == 413


@pytest.mark.parametrize(
    "parameter", ["charset*=bogus''x", "charset*=utf-8''%00", "a*=x; a*0=y", "charset=hex", "charset=idna"]
)
def test_a_content_type_that_cannot_be_read_is_a_bad_request(app, parameter):
    for path in ("/api/v1/tasks?a=%41", "/login/", "/gateway/acme/jobs?a=%41"):
        response = app.http.post(path, content=b"{}", headers={"Content-Type": f"application/json; {parameter}"})
        assert response.status_code == 400 and "Content-Type" in response.json()["message"]


@pytest.mark.parametrize("parameter", ["charset=binary", "charset=UTF-16", "name*=utf-8''%C3%A9"])
def test_an_unusual_content_type_is_let_through(app, parameter):
    assert app.http.post("/api/v1/files", headers={"Content-Type": f"text/plain; {parameter}"}).status_code == 401


def test_many_compressed_bombs_at_once_are_failed_reads(app, server):
    stage = Stage(app, server)
    stage.define(PATIENT)
    stage.ok("POST", f"/providers/{stage.name}/pause", {"reads": True})
    bomb = Answer(body=gzip.compress(bytes(2 * MAX_REPLY_BYTES)), headers={"Content-Encoding": "gzip"})
    for number in range(20):
        server.job(number, bomb, succeeds())
    tasks = [stage.watch(f"job-{number}") for number in range(20)]
    stage.ok("POST", f"/providers/{stage.name}/pause", {"reads": False})
    for task in tasks:
        stage.until(task, status="succeeded")
        assert stage.rows(task, "polls")[0]["error"] == "the reply is over 64 MiB"
