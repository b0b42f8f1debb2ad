"""Files over real sockets, with the real processes."""

import hashlib
import os
import random
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.files.samples import FILM, film, gives
from tests.support.caller import DEFINITION
from tests.support.installation import Stage
from tests.support.machine import wait_for
from tests.support.script import Answer, says

OWN_FILES = {"links": "result", "paths": ["/files/*"]}
LARGE = random.Random(0).randbytes(2**20) * 40  # past the limit on a request's body


def test_a_large_file_goes_in_and_comes_out_whole(stage):
    stage.script.on("POST /files", Answer(200, {"id": "file-1"}))
    stage.script.on("GET /files/out", Answer(200, LARGE, {"Content-Type": "video/mp4"}))
    stage.script.job(1, gives("/files/out"))
    stage.define(files=OWN_FILES, upload={"url": "/files", "value": "body.id"})
    task = stage.submit({"clip": stage.upload("kite.mp4", LARGE, "video/mp4")})
    stage.until(task, status="succeeded")
    whole = stage.api("GET", f"/tasks/{task}/files/0")
    part = stage.api("GET", f"/tasks/{task}/files/0", headers={"Range": "bytes=3000000-6000000"})
    assert stage.script.to("POST /files")[0].content == whole.content == LARGE
    assert part.content == LARGE[3000000:6000001]
    assert stage.get(task)["files"][0]["sha256"] == hashlib.sha256(LARGE).hexdigest()


def test_an_uploads_name_does_not_depend_on_its_charset(stage):
    for charset in ("iso-8859-1", "utf-16"):
        headers = {"Content-Type": f"text/csv; charset={charset}"}
        upload = stage.ok("POST", "/files?name=caf%C3%A9.csv", b"a,b", headers=headers)
        assert (upload["name"], upload["content_type"]) == ("café.csv", "text/csv")


def test_a_multipart_submit_and_a_binary_fetch(stage):
    stage.script.on("GET /jobs/job-1/content", Answer(200, FILM))
    stage.script.job(1, says("succeeded"))
    read, submit = {"url": "/jobs/{id}", "status": "body.status"}, DEFINITION["submit"] | {"encoding": "multipart"}
    stage.define(submit=submit, read=read, fetch={"url": "/jobs/{id}/content"})
    task = stage.submit({"clip": stage.upload("kite.mp4", FILM)})
    stage.until(task, status="succeeded")
    assert stage.script.submits[0].parts == [("clip", "kite.mp4", FILM)]
    assert stage.api("GET", f"/tasks/{task}/files/0").content == FILM


def test_a_request_waits_for_a_pending_file_while_reads_go_on(stage):
    slow = film()
    slow.release = threading.Event()
    stage.script.on("GET /files/slow", slow)
    task = stage.play(gives("/files/slow"), files=OWN_FILES)
    wait_for(lambda: stage.script.to("GET /files/slow"))
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(stage.api, "GET", f"/tasks/{task}/files/0")
        stage.script.job(2, gives(7))
        stage.until(stage.submit(), status="succeeded")
        assert not waiting.done()
        slow.release.set()
        assert waiting.result().content == FILM


@pytest.mark.parametrize(("authorized", "size", "code"), [(False, 2**30, 401), (True, 21 * 2**30, 413)])
def test_an_upload_is_refused_before_its_bytes_are_sent(installation, authorized, size, code):
    with start_upload(installation, installation.token("client") if authorized else "wrong", size) as connection:
        assert connection.recv(12) == b"HTTP/1.1 %d" % code


def test_an_upload_that_is_cut_short_stores_nothing(installation):
    spools = installation.database.parent / "files" / "incoming"
    with start_upload(installation, installation.token("client"), 2**30) as connection:
        connection.sendall(LARGE[: 3 * 2**20])
        wait_for(lambda: any(path.stat().st_size for path in spools.glob("*")))
    wait_for(lambda: not any(spools.glob("*")))
    assert not installation.query("SELECT 1 FROM tasks_app_upload WHERE name = 'cut.bin'")


def start_upload(installation, token, size):
    connection = socket.create_connection(("127.0.0.1", installation.port), timeout=30)
    head = f"POST /api/v1/files?name=cut.bin HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
    connection.sendall(f"{head}Content-Length: {size}\r\n\r\n".encode())
    return connection


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_download_survives_a_kill_and_a_stop(ready_installation, server, how):
    stage = Stage(ready_installation.start(), server)
    server.on("GET /files/1", Answer(200, FILM, drip=0.01), film())
    task = stage.play(gives("/files/1"), files=OWN_FILES)
    wait_for(lambda: server.to("GET /files/1"))
    os.killpg(ready_installation.process.pid, how)
    wait_for(lambda: not ready_installation.processes(), "its processes to end")
    ready_installation.start()
    assert stage.api("GET", f"/tasks/{task}/files/0").content == FILM
    assert stage.get(task)["flags"] == []
