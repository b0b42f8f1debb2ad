"""Each test is named for its accident. How long recovery takes is measured by the chaos benchmark."""

import resource
import threading

import httpx
import psutil
import pytest

from tests.browser.harness import session_cookies
from tests.support.caller import KEYED_SUBMIT
from tests.support.machine import wait_for
from tests.support.script import Answer, fails, says, succeeds


@pytest.fixture(scope="module")
def app(template, tmp_path_factory):
    with template.copy_to(tmp_path_factory.mktemp("crashes")) as mine:
        yield mine.start()


@pytest.fixture
def installation(app):
    """For `stage`, in place of the one that other tests share."""
    return app


def poller(app):
    return psutil.Process(wait_for(lambda: app.worker()[1]))


def keeps_reading(stage):
    reads = len(stage.script.reads())
    wait_for(lambda: len(stage.script.reads()) > reads + 2, "more reads")


def submit_in_flight(stage, **keys):
    release = threading.Event()
    stage.script.on("POST /jobs", Answer(202, {"id": "job-1"}, release=release), Answer(202, {"id": "job-1"}))
    task = stage.play(succeeds(), profile={"submit_timeout": 100}, **keys)
    wait_for(lambda: stage.script.submits, "the submit")
    return task, release


VICTIMS = {
    "the poller": lambda poller: poller,
    "the monitor": lambda poller: poller.parent().children()[1],
    "the pusher": lambda poller: poller.parent().children()[2],
    "the sentinel": lambda poller: poller.parent(),
}


def running(app, module):
    return [process for process in app.processes() if f"dashboard.processes.{module}" in process.cmdline()]


def enqueue_a_job(app):
    app.query("""INSERT INTO tasks_app_job (function, arguments, due_at, lease, tries, title, page)
        VALUES ('tasks_app.review.runs.forget_unsaved', '[]', '2000-01-01 00:00:00', '', 0, '', '') RETURNING id""")


def test_an_idle_installation_is_six_processes_and_a_job_starts_a_seventh(app):
    wait_for(lambda: len(app.processes()) == 6, app.processes)
    enqueue_a_job(app)
    wait_for(lambda: not app.query("SELECT 1 FROM tasks_app_job WHERE function LIKE '%forget_unsaved'"), "the job")
    assert len(running(app, "job_runner")) == 1


def test_the_job_runner_freezes(app):
    enqueue_a_job(app)
    (frozen,) = wait_for(lambda: running(app, "job_runner"))
    before = app.worker()
    frozen.suspend()
    enqueue_a_job(app)
    wait_for(lambda: not app.query("SELECT 1 FROM tasks_app_job WHERE function LIKE '%forget_unsaved'"), "the job")
    assert frozen not in app.processes() and app.worker() == before


@pytest.mark.parametrize("victim", VICTIMS)
def test_one_process_of_the_cluster_is_killed(app, stage, victim):
    stage.until(stage.play(says("running")), status="running")
    name, polling = app.worker()[0], poller(app)
    cluster = polling.parent()
    old = {cluster, *cluster.children(recursive=True)}
    VICTIMS[victim](polling).kill()
    wait_for(lambda: app.worker()[0] not in (name, None), "a new cluster")
    wait_for(lambda: not old & set(app.processes()), "the old cluster to leave")
    keeps_reading(stage)


def test_the_web_server_is_killed(app):
    (web,) = running(app, "web")
    before = app.worker()
    web.kill()
    wait_for(lambda: web not in app.processes() and app.is_healthy(), "a new web server")
    assert app.worker() == before


def test_the_poller_freezes(app, stage):
    stage.until(stage.play(says("running")), status="running")
    frozen = poller(app)
    frozen.suspend()
    wait_for(lambda: frozen not in app.processes(), "the frozen poller to be killed")
    keeps_reading(stage)


def test_the_pusher_dies_while_a_submit_is_in_flight(app, stage):
    task, release = submit_in_flight(stage)
    name = app.worker()[0]
    VICTIMS["the pusher"](poller(app)).kill()
    wait_for(lambda: app.worker()[0] not in (name, None), "a new cluster")
    release.set()
    stage.until(task, status="succeeded")
    assert f"task={task} raw_status=null status=pending" not in app.log()


def test_the_poller_dies_while_sending(app, stage):
    task, _ = submit_in_flight(stage)
    poller(app).kill()
    stage.until(task, flag="submit_uncertain", terminal=False)
    assert len(stage.script.submits) == 1


def test_the_poller_dies_while_sending_under_a_key(app, stage):
    task, _ = submit_in_flight(stage, submit=KEYED_SUBMIT)
    poller(app).kill()
    stage.until(task, status="succeeded")
    first, second = stage.script.submits
    assert (first.content, first.headers) == (second.content, second.headers)


def test_the_disk_fills_just_as_an_id_comes_back(app, stage):
    if app.on_postgres:
        pytest.skip("the database's files are not written by these processes")
    task, release = submit_in_flight(stage)
    unlimited = resource.RLIM_INFINITY
    for process in app.processes():
        process.rlimit(psutil.RLIMIT_FSIZE, (0, unlimited))
    try:
        release.set()
        refused = app.api("POST", "/tasks", {"provider": stage.name, "input": {}})
        wait_for(lambda: not app.is_healthy(), "/healthz to fail")
    finally:
        for process in app.processes():
            process.rlimit(psutil.RLIMIT_FSIZE, (unlimited, unlimited))
    assert (refused.status_code, refused.json()["code"]) == (503, "database_unavailable")
    stage.until(task, status="succeeded", provider_task_id="job-1")
    wait_for(app.is_healthy)
    assert len(stage.script.submits) == 1


def test_everything_is_killed_in_a_bulk_retry(app, stage):
    stage.script.otherwise = fails()
    stage.define()
    tasks = [stage.until(stage.submit(), status="failed")["id"] for _ in range(12)]
    stage.script.otherwise = Answer(body=fails().body, release=(release := threading.Event()))
    stage.script.on("GET /jobs/job-1", fails())
    csrf = "x" * 32
    cookies = {cookie["name"]: cookie["value"] for cookie in session_cookies(app, "operator")}
    with httpx.Client(base_url=app.url, cookies=cookies | {"longwatch_csrf": csrf}, trust_env=False) as browser:
        form = {"action": "retry", "scope": "matching", "filters": f"provider={stage.name}"}
        preview = browser.post("/tasks/bulk/preview/", data=form, headers={"X-CSRFToken": csrf}, timeout=60)
        browser.post(preview.headers["location"], headers={"X-CSRFToken": csrf}, timeout=60)
    wait_for(lambda: len(stage.script.submits) == 13, "the first retry, with other fresh reads still in flight")
    app.kill()
    release.set()
    app.start()
    for task in tasks[1:]:
        stage.until(task, status="failed", attempt=2)
    assert (stage.get(tasks[0])["attempt"], len(stage.script.submits)) == (2, 24)


def test_the_supervisor_is_killed_and_leaves_no_orphan(app):
    app.process.kill()
    wait_for(lambda: not app.processes(), "every process to leave")
    assert app.start().is_healthy()


def test_everything_is_killed_and_deadlines_do_not_move(app, stage):
    task = stage.play(says("running"), Answer(body={"status": "running"}, release=threading.Event()))
    deadline = stage.until(task, status="running")["deadline_at"]
    wait_for(lambda: len(stage.script.reads()) >= 2, "a read in flight")
    app.kill()
    stage.script.job(1, succeeds())
    app.start()
    stage.until(task, status="succeeded", deadline_at=deadline)
    assert len(stage.script.submits) == 1
