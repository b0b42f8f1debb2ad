"""The files in deploy/: a real nginx with TLS in front of a real installation."""

import base64
import json
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPSConnection

import httpx
import pytest
from playwright.sync_api import expect

from tasks_app.common.limits import MAX_INPUT_BYTES, MAX_REQUEST_BYTES
from tests.browser.harness import wait_until_live
from tests.release.production import Production, adapted
from tests.support.installation import COMMAND, PASSWORD, Stage
from tests.support.long_ids import define_with_urls_as_ids, play, signed_url
from tests.support.machine import program, wait_for
from tests.support.script import Answer, says, succeeds


@pytest.fixture(scope="module")
def production(tmp_path_factory):
    with Production(tmp_path_factory.mktemp("production")).running() as running:
        yield running


@pytest.fixture
def stage(production, server):
    mine = Stage(production.installation, server)
    yield mine
    mine.ok("POST", f"/providers/{mine.name}/pause", {"submits": True, "reads": True})


@pytest.fixture
def api(production):
    with production.client(Authorization=f"Bearer {production.installation.token('admin')}") as client:
        yield client


def log_in(client, name, password, **headers):
    token = client.get("/login/").cookies["longwatch_csrf"]
    form = {"username": name, "password": password, "csrfmiddlewaretoken": token}
    return client.post("/login/", data=form, headers={"Referer": f"{client.base_url}/login/", **headers}).status_code


def test_systemd_accepts_the_unit(tmp_path):
    (unit := tmp_path / "longwatch.service").write_text(adapted(unit.name, {"/opt/longwatch/bin/longwatch": COMMAND}))
    verified = subprocess.run([program("systemd-analyze"), "verify", unit], capture_output=True, text=True, check=False)
    assert (verified.returncode, unit.name in verified.stderr) == (0, False), verified.stderr


def test_the_check_is_clean_and_plain_http_is_sent_on(production):
    checked = production.installation.cli("check")
    assert checked.returncode == 0, checked.stderr
    plain = httpx.get(f"http://127.0.0.1:{production.plain_port}/tasks/?q=1", trust_env=False)
    assert plain.headers["location"] == "https://127.0.0.1/tasks/?q=1"


def test_a_person_logs_in_and_sees_a_task_end(production, stage, visit):
    task = stage.play(says("running"))
    stage.until(task, status="running")
    page = visit(None, f"/tasks/{task}/", at=production, ignore_https_errors=True)
    page.fill("[name=username]", production.installation.user("admin"))
    page.fill("[name=password]", PASSWORD)
    with page.expect_websocket() as opened:
        page.keyboard.press("Enter")
    wait_until_live(page)
    assert opened.value.url.startswith(f"wss://localhost:{production.port}/")
    with opened.value.expect_event("framereceived", lambda frame: task in frame):
        stage.script.job(1, succeeds())
    expect(page.locator("main")).to_contain_text("kite.mp4")
    assert {cookie["secure"] for cookie in page.context.cookies()} == {True}
    assert page.reload().headers["strict-transport-security"] == "max-age=31536000"


def test_a_long_poll_is_answered_when_the_event_comes(stage, api):
    stage.define()
    stage.script.job(1, says("running"), says("running"), succeeds())
    query = {"cursor": api.get("/api/v1/events?cursor=now").json()["next"], "type": "task.succeeded", "wait": 50}
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(api.get, "/api/v1/events", params=query)
        task = stage.submit()
        assert [event["task"]["id"] for event in waiting.result().json()["items"]] == [task]


def test_the_largest_input_gets_through_and_a_larger_request_gets_the_apis_error(stage, api):
    stage.define()
    stage.ok("POST", f"/providers/{stage.name}/pause", {"submits": True})
    order = {"provider": stage.name, "input": {"image": "x" * (MAX_INPUT_BYTES - 20)}}
    assert api.post("/api/v1/tasks", json=order).status_code == 201
    refused = api.post("/api/v1/tasks", content=b" " * (MAX_REQUEST_BYTES + 1))
    assert (refused.status_code, refused.json()["code"]) == (413, "too_large")


def test_the_longest_id_gets_through_and_its_signature_stays_out_of_the_logs(production, stage, api):
    url = signed_url(stage.script.url)
    define_with_urls_as_ids(stage)
    play(stage, url, succeeds())
    task = stage.watch(url)
    stage.until(task, status="succeeded")
    spelled_out = "".join(f"%{byte:02X}" for byte in url.encode())
    assert [it["id"] for it in api.get(f"/api/v1/tasks?q={spelled_out}").json()["items"]] == [task]
    assert api.get(f"/tasks/?q={spelled_out}").headers["location"] == "/login/?next=/tasks/"
    assert api.get("/tasks/", params={"q": url}).status_code == 302
    wait_for(lambda: (production.folder / "access.log").read_text().count('/tasks/ HTTP/1.1" 302') > 1, "their lines")
    logs = "".join((production.folder / name).read_text() for name in ("access.log", "error.log", "log"))
    assert url[-40:] not in logs


def test_wrong_passwords_count_against_the_callers_own_address(production):
    name = production.installation.user("support")
    with production.client("127.0.0.2") as guesser, production.client("127.0.0.3") as owner:
        for number in range(5):
            log_in(guesser, name, "wrong", **{"X-Forwarded-For": f"192.0.2.{number}"})
        assert (log_in(guesser, name, PASSWORD), log_in(owner, name, PASSWORD)) == (429, 302)
    record = f"SELECT action, detail FROM tasks_app_auditentry WHERE subject = '{name}' AND action LIKE 'login%'"
    assert set(production.installation.query(record)) == {
        ("login.failed", "From 127.0.0.2."),
        ("login.locked_out", "From 127.0.0.2."),
        ("login.succeeded", "From 127.0.0.3."),
    }


def test_a_callbacks_address_stays_out_of_the_logs(production, stage, api):
    hook_url = stage.define(hook={"id": "body.id"})["hook_url"]
    assert api.post(hook_url, json={"id": "job-1"}).status_code == 200
    assert api.get("/healthz").status_code == 200
    # nginx writes a request's line after it has answered.
    wait_for(lambda: "/healthz" in (production.folder / "access.log").read_text(), "the later request's line")
    logs = "".join((production.folder / name).read_text() for name in ("access.log", "error.log", "log"))
    assert hook_url.rpartition("/")[2] not in logs


def test_every_line_of_the_log_is_json_and_none_has_a_password(production):
    log = production.installation.log()
    assert {json.loads(line)["event"] for line in log.splitlines()} >= {"web_started", "secret_key", "first_admin"}
    assert (production.installation.folder / "data" / "first-password").read_text().strip() not in log


def test_a_large_file_passes_both_ways_unbuffered_and_its_shared_link_stays_out_of_the_logs(production, stage, api):
    stage.define()
    large, spool = b"0123456789abcdef" * 2**16 * 40, production.folder / "data" / "files" / "incoming"

    def in_two_halves():
        yield large[: len(large) // 2]
        wait_for(lambda: any(path.stat().st_size for path in spool.glob("*")), "the first half to reach Longwatch")
        yield large[len(large) // 2 :]

    assert api.post("/api/v1/files?name=a.mp4", content=in_two_halves()).json()["size"] == len(large)
    with production.client() as stranger:
        assert stranger.post("/api/v1/files?name=a.mp4", content=large).status_code == 401
    slow = Answer(200, large, {"Content-Type": "video/mp4"})
    slow.release = threading.Event()
    stage.script.on("GET /files/out", slow)
    task = stage.play(says("succeeded", result="/files/out"), files={"links": "result", "paths": ["/files/*"]})
    stage.until(task, status="succeeded")
    link = api.post(f"/api/v1/tasks/{task}/files/0/link").json()["url"]
    threading.Timer(0.5, slow.release.set).start()
    with production.client() as customer, customer.stream("GET", link) as reply:
        time.sleep(0.5)  # nginx would now copy the rest to a file, for which it makes folders
        assert reply.read() == large and not list((production.folder / "proxy").iterdir())
    assert api.get(f"/api/v1/tasks/{task}/files/0", headers={"Range": "bytes=16-19"}).content == b"0123"
    wait_for(lambda: '/files/0 HTTP/1.1" 206' in (production.folder / "access.log").read_text(), "the later line")
    logs = "".join((production.folder / name).read_text() for name in ("access.log", "error.log", "log"))
    assert link.split("/")[-2] not in logs


def test_the_gateway_hears_a_hang_up_takes_a_large_upload_and_keeps_its_secrets_out_of_the_logs(production, stage):
    stage.define(upload={"url": "/files", "value": "body.id"})
    stage.script.on("POST /files", Answer(200, {"id": "file-1"}))
    stage.script.on("POST /jobs", held := Answer(202, {"id": "job-1"}))
    held.release = threading.Event()
    gateway, token, signed = f"/gateway/{stage.name}", production.installation.token("client"), "a-signature" * 4
    basic = base64.b64encode(f"{token}:".encode()).decode()
    with production.client(Authorization=f"Basic {basic}") as sdk, ThreadPoolExecutor(1) as thread:
        order = sdk.build_request("POST", f"{gateway}/jobs", json={"prompt": "a kite"})
        with closing(HTTPSConnection("localhost", production.port, context=production.trust())) as impatient:
            impatient.request("POST", order.url.path, order.content, order.headers)
            wait_for(lambda: stage.script.submits, "the submit to reach the provider")
        hung_up = "SELECT count(*) FROM tasks_app_gatewaysubmit WHERE process = ''"
        wait_for(lambda: production.installation.query(hung_up) == [(1,)], "Longwatch to hear of the hang-up")
        repeat = thread.submit(sdk.send, order)
        held.release.set()
        assert (repeat.result().json(), len(stage.script.submits)) == ({"id": "job-1"}, 1)
        assert sdk.post(f"{gateway}/files", content=b"x" * (MAX_REQUEST_BYTES + 1)).json() == {"id": "file-1"}
        assert sdk.get(f"{gateway}/-/files/{signed}/kite.mp4").status_code == 404
        assert sdk.get(f"{gateway}/last?key={token}").status_code == 404
    wait_for(lambda: f"{gateway}/last" in (production.folder / "access.log").read_text(), "the last request's line")
    logs = "".join((production.folder / name).read_text() for name in ("access.log", "error.log", "log"))
    assert (token in logs, signed in logs) == (False, False)
