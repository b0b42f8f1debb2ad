"""Three workers and two web servers that share only a PostgreSQL database and a key. Two of the clocks are wrong."""

import contextlib
import json
import os
import signal
import threading
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import pytest
from websockets.sync.client import connect

from tests.browser.harness import session_cookies
from tests.files.samples import FILM, film, gives
from tests.support.installation import Installation, Stage
from tests.support.machine import wait_for
from tests.support.postgres import Postgres
from tests.support.script import Answer, fails, says, succeeds

WRONG_CLOCK = "import time, time_machine\ntime_machine.travel(time.time() + {seconds}, tick=True).start()\n"
OWN_FILES = {"links": "result", "paths": ["/files/*"]}
STEADY = {"initial_delay": 1, "multiplier": 1, "max_delay": 1}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        database = stack.enter_context(Postgres(durable=False))

        def machine(*command, wrong_by=0):
            folder = tmp_path_factory.mktemp("machine")
            if wrong_by:
                (folder / "sitecustomize.py").write_text(WRONG_CLOCK.format(seconds=wrong_by))
            shared = {"LONGWATCH_DATABASE_URL": database.url, "LONGWATCH_SECRET_KEY": "shared-by-all-" * 4}
            app = stack.enter_context(Installation(folder, PYTHONPATH=str(folder), **shared))
            app.process = app.spawn(*(word.format(port=app.port) for word in command))
            return app

        # All at once, on an empty database: one of them migrates it.
        webs = [machine("web", "--port", "{port}") for _ in range(2)]
        workers = [machine("worker", wrong_by=seconds) for seconds in (0, 3600, -3600)]
        for web in webs:
            wait_for(web.is_healthy, web.log, 180)
        yield SimpleNamespace(database=database, webs=webs, workers=workers)


@pytest.fixture
def stage(cluster, server):
    web = cluster.webs[0]
    alive = "SELECT count(*) FROM tasks_app_station WHERE beat_at BETWEEN now() - interval '3 s' AND clock_timestamp()"
    wait_for(lambda: web.query(alive) == [(3,)], "three pollers", 90)
    mine = Stage(web, server)
    yield mine
    mine.ok("POST", f"/providers/{mine.name}/pause", {"submits": True, "reads": True})


def holders(stage):
    mine = f"provider_id = (SELECT id FROM tasks_app_provider WHERE name = '{stage.name}')"
    sql = f"SELECT pid FROM tasks_app_station JOIN tasks_app_task ON lease_holder = name WHERE {mine}"
    return {pid for (pid,) in stage.installation.query(sql)}


def worker_with_the_call(cluster, stage):
    (pid,) = wait_for(lambda: holders(stage))
    return next(worker for worker in cluster.workers if os.getpgid(pid) == worker.process.pid)


def test_no_read_is_made_twice(stage):
    stage.script.otherwise = Answer(body={"status": "running"}, delay=0.2)
    stage.define(STEADY)
    tasks, took_part = [stage.watch(f"w{number}") for number in range(40)], set()
    wait_for(lambda: took_part.update(holders(stage)) or (len(took_part) == 3 and len(stage.script.seen) > 160))
    stage.ok("POST", f"/providers/{stage.name}/pause", {"reads": True})
    wait_for(lambda: not holders(stage))
    times = defaultdict(list)
    for read in stage.script.seen:
        times[read.route].append(read.at)
    assert min(later - earlier for one in times.values() for earlier, later in pairwise(one)) > 1
    seen = [stage.get(task) for task in tasks]
    assert sum(task["reads"] for task in seen) == len(stage.script.seen)
    assert {(task["status"], *task["flags"]) for task in seen} == {("running",)}


def test_the_rate_limit_holds_overall(stage):
    stage.script.otherwise = says("running")
    stage.define(requests_per_minute=600)
    stage.ok("POST", f"/providers/{stage.name}/pause", {"reads": True})
    for number in range(30):
        stage.watch(f"w{number}")
    (resumed,) = stage.installation.query("SELECT clock_timestamp()")[0]
    stage.ok("POST", f"/providers/{stage.name}/pause", {"reads": False})
    wait_for(lambda: len(stage.script.seen) >= 50)
    calls = len(stage.script.seen)
    (now,) = stage.installation.query("SELECT clock_timestamp()")[0]
    assert calls <= 10 * (now - resumed).total_seconds() + 4


def is_stored_whole(cluster, stage, task):
    """Each worker here has a disk of its own, so the bytes are looked for on all of them."""
    of_task = f"FROM tasks_app_resultfile JOIN tasks_app_task t ON t.id = task_id WHERE uid = '{task}'"
    paths = stage.installation.query(f"SELECT path FROM tasks_app_blob WHERE id IN (SELECT blob_id {of_task})")
    copies = [file for (path,) in paths for it in cluster.workers for file in it.folder.glob(f"data/files/{path}")]
    return [copy.read_bytes() for copy in copies] == [FILM] * len(stage.get(task)["files"])


def test_no_file_is_fetched_twice(cluster, stage):
    stage.script.otherwise, links = replace(film(), delay=0.3), [f"/files/{number}" for number in range(40)]
    task = stage.play(gives(links), files=OWN_FILES)
    wait_for(lambda: stage.file_states(task) == ["kept"] * len(links), "every file")
    assert Counter(request.route for request in stage.script.seen[2:]) == {f"GET {link}": 1 for link in links}
    assert is_stored_whole(cluster, stage, task)


def test_no_event_is_missed_by_a_browser_the_feed_or_a_webhook(cluster, stage):
    stage.script.on("POST /receiver", Answer())
    stage.ok("PUT", f"/webhooks/{stage.name}", {"url": f"{stage.script.url}/receiver"})
    stage.script.otherwise = lambda request: Answer(body=succeeds().body, delay=len(stage.script.seen) % 7 / 5)
    # Several providers, since the commits of one are in order anyway.
    stages, tasks = [stage, Stage(stage.installation, stage.script), Stage(stage.installation, stage.script)], []
    for each in stages:
        each.define()
        each.ok("POST", f"/providers/{each.name}/pause", {"reads": True})
        tasks += [each.watch(f"w{number}") for number in range(25)]
    cookies = "; ".join(f"{it['name']}={it['value']}" for it in session_cookies(stage.installation, "support"))
    with contextlib.ExitStack() as stack:
        browsers = []
        for web in cluster.webs:
            options = {"origin": web.url, "additional_headers": {"Cookie": cookies}, "proxy": None, "max_queue": None}
            browsers.append(browser := stack.enter_context(connect(f"ws://127.0.0.1:{web.port}/live/", **options)))
            browser.send(json.dumps({"rows": tasks, "tasks": tasks[:1]}))
            while f"task:{tasks[0]}" not in json.loads(browser.recv(30))["topics"]:
                pass
        for each in stages:
            each.ok("POST", f"/providers/{each.name}/pause", {"reads": False})

        fed, cursor, token = [], "", stage.installation.token("admin")
        while len(fed) < len(tasks):
            web = cluster.webs[len(fed) % 2]
            page = web.api("GET", f"/events?wait=30&limit=100&cursor={cursor}", token=token).json()
            assert page["items"], "the feed has run dry"
            succeeded = [event["task"]["id"] for event in page["items"] if event["type"] == "task.succeeded"]
            fed += [task for task in succeeded if task in tasks]  # the feed has earlier tests' tasks too
            cursor = page["next"]
        assert sorted(fed) == sorted(tasks)
        for browser in browsers:
            waiting = set(tasks)
            for _ in range(200):
                rows = json.loads(browser.recv(30))["rows"]
                if not (waiting := waiting - {uid for uid, html in rows.items() if "succeeded" in html}):
                    break
            assert not waiting

    def delivered():
        bodies = [call.json for call in stage.script.to("POST /receiver")]
        return [body["task"]["id"] for body in bodies if body["type"] == "task.succeeded"]

    wait_for(lambda: set(delivered()) == set(tasks), "every delivery")
    assert len(delivered()) == len(tasks)
    stage.api("DELETE", f"/webhooks/{stage.name}")


def test_a_worker_frozen_past_its_lease_changes_nothing_when_it_returns(cluster, stage):
    thaw = threading.Event()
    task = stage.play(Answer(body=fails().body, release=thaw), says("running"), profile={"read_timeout": 3})
    wait_for(stage.script.reads)
    frozen = worker_with_the_call(cluster, stage)
    os.killpg(frozen.process.pid, signal.SIGSTOP)
    try:
        thaw.set()
        stage.until(task, status="running")
    finally:
        os.killpg(frozen.process.pid, signal.SIGCONT)

    wait_for(lambda: {poll["outcome"] for poll in stage.rows(task, "polls")} & {"failed", "timeout"}, "its report")
    assert (stage.get(task)["status"], stage.get(task)["flags"]) == ("running", [])
    its_events = f"SELECT type FROM tasks_app_event e JOIN tasks_app_task t ON t.id = e.task_id WHERE uid = '{task}'"
    assert sorted(stage.installation.query(its_events)) == [("task.created",), ("task.queued",), ("task.running",)]


def test_a_whole_worker_is_killed_while_sending(cluster, stage):
    stage.script.on("POST /jobs", Answer(202, {"id": "job-1"}, release=threading.Event()))
    task = stage.play(succeeds())
    wait_for(lambda: stage.script.submits)
    killed = worker_with_the_call(cluster, stage)
    killed.kill()
    stage.until(task, flag="submit_uncertain")
    killed.process = killed.spawn("worker")
    assert stage.act(task, "attach", provider_task_id="job-1")["status"] == "succeeded"
    assert len(stage.script.submits) == 1


def test_postgresql_crashes_just_as_an_id_comes_back(cluster, stage):
    release = threading.Event()
    stage.script.on("POST /jobs", Answer(202, {"id": "job-1"}, release=release))
    task = stage.play(succeeds(), profile={"submit_timeout": 100})
    wait_for(lambda: stage.script.submits)
    sender = worker_with_the_call(cluster, stage)
    cluster.database.stop(signal.SIGQUIT)
    try:
        release.set()
        wait_for(lambda: "event=database_unavailable" in sender.log())
        assert stage.installation.http.get("/healthz").status_code == 503
    finally:
        cluster.database.start()
    for web in cluster.webs:
        wait_for(web.is_healthy, web.log)
    stage.until(task, status="succeeded", provider_task_id="job-1")
    assert len(stage.script.submits) == 1


def test_postgresql_crashes_in_mid_download(cluster, stage):
    release = threading.Event()
    stage.script.on("GET /files/1", replace(film(), release=release))
    task = stage.play(gives("/files/1"), files=OWN_FILES)
    wait_for(lambda: stage.script.to("GET /files/1"))
    cluster.database.stop(signal.SIGQUIT)

    def spools():
        return [spool for worker in cluster.workers for spool in worker.folder.glob("data/files/incoming/*")]

    try:
        assert spools()
        release.set()
        wait_for(lambda: not spools(), "the download to meet the outage")
    finally:
        cluster.database.start()
    for web in cluster.webs:
        wait_for(web.is_healthy, web.log)
    wait_for(lambda: stage.file_states(task) == ["kept"], "the file")
    assert is_stored_whole(cluster, stage, task)
    assert stage.get(task)["flags"] == []
