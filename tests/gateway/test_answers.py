"""What the gateway says of a task. With no server in front, nothing waits: a caller's patience is over at once."""

import json
from urllib.parse import urlsplit

import pytest

from tasks_app.accounts import tokens
from tasks_app.models import Task
from tasks_app.rules.roles import COMMAND_LINE
from tests.money.support import COST, VIDEO, token
from tests.support.caller import DEFINITION
from tests.support.script import GONE, Answer, fails, says


def call(world, method, path, body=None, *, secret=None, **headers):
    headers["Authorization"] = f"Key {secret or world.token('client')}"
    content = "" if body is None else json.dumps(body)
    return world.client.generic(method, f"/gateway/acme{path}", content, "application/json", headers=headers)


def read(world, job="job-1"):
    return call(world, "GET", f"/jobs/{job}")


def started(world, *answers, profile=None, **keys):
    world.define(profile, **keys)
    world.script.job(1, *answers)
    task = world.submit(role="client")
    world.run(10)
    return task


def test_a_submit_that_is_held_is_taken_back_and_its_repeat_is_a_new_task(world):
    world.define()
    world.ok("POST", "/providers/acme/pause", {"submits": True})
    replies = [call(world, "POST", "/jobs", VIDEO, **{"Idempotency-Key": "a"}) for _ in range(2)]
    assert [(reply.status_code, reply["Retry-After"]) for reply in replies] == [(429, "5")] * 2
    assert "paused" in replies[0].json()["detail"]
    assert list(Task.objects.values_list("status", flat=True)) == ["cancelled"] * 2


def test_scopes_workloads_and_budgets_apply_and_are_not_repeated(world):
    world.name = "other"
    world.define()
    world.name = "acme"
    world.define(cost=COST, workloads=["kite/*"], submit={"url": "/run/{+workload}", "id": "body.id"})
    replies = [
        call(world, "POST", "/run/kite/hd", VIDEO, secret=token("a", providers=["other"])),
        call(world, "POST", "/run/account/delete", VIDEO, secret=world.token("admin")),
        call(world, "POST", "/run/kite/hd", VIDEO, secret=token("b", budget="0.1/day")),
        call(world, "POST", "/run/kite/hd?to=elsewhere", VIDEO),
        call(world, "POST", "/run/kite/hd", {"key": world.token("client")}),
    ]
    codes = ["provider_not_allowed", "workload_not_allowed", "over_budget", "not_found", "invalid"]
    assert [reply.json()["error"]["code"] for reply in replies] == codes
    assert {reply["x-should-retry"] for reply in replies} == {"false"}
    assert not Task.objects.exists()


def test_a_caller_hears_of_no_failure_that_is_being_retried(world):
    world.script.job(2, says("succeeded", result=2))
    started(world, says("running"), fails("BUSY"), profile={"auto_retry": True, "initial_delay": 4})
    world.run(4)
    assert world.script.reads() and read(world).json()["status"] == "running"
    world.run(600)
    assert read(world).json()["result"] == 2


@pytest.mark.parametrize("action", ["retry", "resubmit"])
def test_the_id_that_a_caller_holds_leads_to_the_new_attempt(world, action):
    task = started(world, fails("BUSY"))
    assert read(world).json()["status"] == "failed"
    world.script.job(2, says("succeeded", result=2))
    world.act(task, action)
    assert read(world).status_code == 503
    world.run(10)
    assert read(world).json()["result"] == 2


def test_failed_reads_and_a_wiped_result_do_not_reach_the_caller(world):
    task = started(world, says("running"), Answer(500, {}), GONE)
    assert read(world).json() == {"status": "running"}
    world.script.job(1, says("succeeded", result=[1]), says("succeeded", result=None))
    world.run(120)
    world.act(task, "recheck")
    assert read(world).json()["result"] == [1]


def test_an_abandoned_task_ends_the_callers_loop(world):
    world.act(started(world, says("running")), "abandon", reason="stuck")
    assert (read(world).status_code, read(world).json()["code"]) == (410, "task_ended")


@pytest.mark.parametrize(
    ("spec", "method", "path", "body"),
    [
        ({"url": "/query?task={id}"}, "GET", "/query?task=a%2Fb", None),
        ({"url": "/{+id}"}, "GET", "/a/b", None),
        ({"url": "/jobs/{id}"}, "GET", "/jobs/a%2Fb", None),
        ({"url": "/query", "method": "POST", "body": "{name: id}"}, "POST", "/query", {"name": "a/b"}),
    ],
)
def test_a_read_is_known_wherever_it_has_its_id(world, monkeypatch, spec, method, path, body):
    monkeypatch.setattr("tasks_app.gateway.views.escape_uri_path", lambda _: f"/gateway/acme{urlsplit(path).path}")
    world.define(read=DEFINITION["read"] | spec)
    world.script.on("POST /jobs", Answer(202, {"id": "a/b"}))
    world.script.otherwise = lambda _: says("running")
    world.submit(role="client")
    world.run(10)
    assert call(world, method, path, body).json() == {"status": "running"}
    assert call(world, method, path, body, secret=world.token("admin")).status_code == 404


def test_a_fetch_and_a_cancel_get_the_providers_replies(world):
    world.script.on("GET /jobs/job-1/result", Answer(200, {"text": "a kite"}))
    world.script.on("POST /jobs/job-2/cancel", Answer(202, {"ok": True}))
    world.script.job(2, says("running"))
    read_spec = {"url": "/jobs/{id}", "status": "body.status"}
    calls = {"fetch": {"url": "/jobs/{id}/result"}, "cancel": {"url": "/jobs/{id}/cancel"}, "read": read_spec}
    started(world, says("succeeded"), **calls)
    world.submit(role="client")
    world.run(5)
    assert call(world, "GET", "/jobs/job-1/result").json() == {"text": "a kite"}
    assert call(world, "POST", "/jobs/job-1/cancel").status_code == 409
    assert call(world, "POST", "/jobs/job-2/cancel", secret=world.token("operator")).status_code == 404
    assert call(world, "POST", "/jobs/job-2/cancel").json() == {"ok": True}
    assert len(world.script.to("POST /jobs/job-2/cancel")) == 1


def test_no_link_that_an_sdk_follows_leads_the_token_away(world):
    store = world.other_host("http://127.0.0.1:10")
    store.on("GET /kite.png?signed=1", Answer(200, b"picture"))
    world.script.on("GET /files/1", Answer(200, b"lines"))
    result = [f"{world.script.url}/files/1", f"{store.url}/kite.png?signed=1", "http://me@127.0.0.1:11/written"]
    files = {"links": "result[:2]", "paths": ["/files/*"], "origins": [store.url]}
    started(world, says("succeeded", result=result), files=files, gateway={"links": "body.result"})
    links = read(world).json()["result"]
    assert all(link.startswith("http://testserver/gateway/acme/") for link in links)
    own, signed, written = (urlsplit(link).path for link in links)

    assert call(world, "GET", "/files/1").getvalue() == b"lines"
    assert world.client.get(own).status_code == 401
    assert call(world, "GET", "/files/1", secret=world.token("admin")).status_code == 404
    assert world.client.get(signed).getvalue() == b"picture"
    assert world.client.get(written)["Location"] == result[2]

    call(world, "POST", "/jobs", {"images": links})
    assert world.get(Task.objects.latest("pk").uid)["input"] == {"images": result}
    tokens.revoke(COMMAND_LINE, tokens.token_named("client"))
    assert world.client.get(signed).status_code == 404
