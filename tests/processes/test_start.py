import os
import re
import signal
import socket
import stat
import subprocess
import sys
import threading
from pathlib import Path

import psutil

from dashboard import datafolder
from tests.support.installation import Stage
from tests.support.machine import is_listening, wait_for
from tests.support.script import Answer, succeeds


def test_first_start_ctrl_c_and_second_start(own_installation, server):
    app = own_installation.start()
    kept = app.folder / "data" / "first-password"
    password = kept.read_text().strip()
    assert str(kept) in app.log() and stat.S_IMODE(kept.stat().st_mode) == 0o600
    assert f"Longwatch is at {app.url}" in app.log()
    app.http.get("/login/")
    form = {"username": "admin", "password": password, "csrfmiddlewaretoken": app.http.cookies["longwatch_csrf"]}
    assert app.http.post("/login/", data=form).status_code == 302

    data = app.folder / "data"
    assert stat.S_IMODE(data.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in [data / "secret.key", *data.glob("*.sqlite3*")]} == {0o600}
    sockets = [link for process in app.processes() for link in process.net_connections()]
    assert {link.laddr.ip for link in sockets if link.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    assert "DEBUG" not in app.http.get("/no-such-page").text

    stage = Stage(app, server)
    server.on("POST /jobs", Answer(202, {"id": "job-1"}, delay=1))
    task = stage.play(succeeds())
    wait_for(lambda: server.submits, "the submit to be in flight")
    os.killpg(app.process.pid, signal.SIGINT)
    assert app.process.wait(20) == 0
    assert app.processes() == [] and "Traceback" not in app.log()

    app.start()
    stage.until(task, status="succeeded")
    assert (app.log().count(str(kept)), len(server.submits)) == (2, 1)
    assert password not in app.log()
    assert app.cli("user", "reset-password", "admin", stdin="one-of-my-own").returncode == 0 and not kept.exists()
    assert re.search(
        rf"event=attempt task={task} raw_status=null status=queued attempt=1 interval=\S+ elapsed=", app.log()
    )


def test_stopping_waits_for_slow_submits_and_an_older_copy_of_the_database_is_noticed(ready_installation, server):
    app = ready_installation.start()
    stage, release = Stage(app, server), threading.Event()
    server.on("POST /jobs", lambda request: Answer(202, {"id": f"job-{len(server.submits)}"}, release=release))
    server.otherwise = succeeds()
    stage.define({"submit_timeout": 100})
    stage.ok("POST", f"/providers/{stage.name}/pause", {"submits": True})
    tasks = [stage.submit({"n": n}) for n in range(3)]
    if not app.on_postgres:
        app.query(f"VACUUM INTO '{app.folder / 'older.sqlite3'}'")
    stage.ok("POST", f"/providers/{stage.name}/pause", {"submits": False})
    wait_for(lambda: len(server.submits) == 3, "the submits to be in flight")
    app.process.terminate()
    wait_for(lambda: "Waiting for the answers" in app.log(), "the time for all else to be over")
    wait_for(lambda: not is_listening(app.port), "callers to be refused, and not left waiting")
    release.set()
    assert app.process.wait(20) == 0
    assert app.query("SELECT DISTINCT status FROM tasks_app_task") == [("queued",)]

    if not app.on_postgres:
        datafolder.replace_database(app.database.parent, app.folder / "older.sqlite3")
        app.start()
        assert [stage.get(task)["flags"] for task in tasks] == [["submit_uncertain"]] * 3
        assert "database_went_back" in app.log()


def test_a_busy_port_is_one_clear_line(own_installation):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        result = own_installation.cli("serve", "--port", str(port))
    assert result.returncode == 1
    assert result.stdout + result.stderr == f"Error: Port {port} is already in use. Choose another with --port.\n"


def test_each_half_runs_alone_and_healthz_follows_the_worker(own_installation):
    app = own_installation
    app.process = app.spawn("web", "--port", str(app.port))
    worker = app.spawn("worker")
    wait_for(app.is_healthy, "the worker", 90)
    worker.terminate()
    assert worker.wait(20) == 0
    wait_for(lambda: not app.is_healthy(), "/healthz to fail")
    assert app.http.get("/healthz").json()["code"] == "poller_stopped"


def test_manage_py_works_and_the_migrations_are_current(own_installation):
    manage = [sys.executable, Path(__file__).parents[2] / "manage.py"]
    for command in (["check", "--fail-level", "WARNING"], ["makemigrations", "--check", "--dry-run"]):
        subprocess.run([*manage, *command], env=own_installation.environment, check=True, capture_output=True)
