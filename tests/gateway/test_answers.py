"""What the gateway says of a task. With no server in front, nothing waits: a caller's patience is over at once."""

import json
from unittest import mock
from urllib.parse import urlsplit

import pytest

from tasks_app.accounts import tokens
from tasks_app.gateway.answers import NotYet
from tasks_app.models import Call, Task
from tasks_app.rules.roles import COMMAND_LINE
from tasks_app.upkeep import erasure
from tests.money.support import COST, VIDEO, token
from tests.support.caller import DEFINITION
from tests.support.limited import LIST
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


def placed(world, **headers):
    """Submits through the gateway, as a caller that hangs up at once."""
    with mock.patch("tasks_app.gateway.submits._answer", side_effect=NotYet):
        call(world, "POST", "/jobs", VIDEO, **headers)
    world.run(1)
    return Task.objects.latest("pk").uid


def test_a_submit_that_is_held_is_taken_back_and_its_repeat_is_a_new_task(world):
    world.define()
    world.ok("POST", "/providers/acme/pause", {"submits": True})
    replies = [call(world, "POST", "/jobs", VIDEO, **{"Idempotency-Key": "a"}) for _ in range(2)]
    assert [(reply.status_code, reply["Retry-After"]) for reply in replies] == [(429, "5")] * 2
    assert "paused" in replies[0].json()["detail"]
    assert list(Task.objects.values_list("status", flat=True)) == ["cancelled"] * 2


def try_of_an_sdk(world, count):
    """Makes a submit that the SDK has tried this often before, and lets the poller send it if it can."""
    headers = {"x-stainless-retry-count": str(count)}
    placed(world, **headers)
    return call(world, "POST", "/jobs", VIDEO, **headers)


def test_the_repeat_of_a_submit_that_was_taken_back_never_gets_the_job_of_another_call(world):
    world.define()
    world.ok("POST", "/providers/acme/pause", {"submits": True})
    assert try_of_an_sdk(world, 0).status_code == 429
    world.ok("POST", "/providers/acme/pause", {"submits": False})
    assert [try_of_an_sdk(world, count).json()["id"] for count in (0, 1)] == ["job-1", "job-2"]


def test_a_call_that_its_sdk_gave_up_on_does_not_make_a_later_repeat_pay_again(world):
    world.define()
    world.ok("POST", "/providers/acme/pause", {"submits": True})
    assert [try_of_an_sdk(world, count).status_code for count in range(3)] == [429] * 3
    world.ok("POST", "/providers/acme/pause", {"submits": False})
    assert [try_of_an_sdk(world, count).json()["id"] for count in (0, 1)] == ["job-1", "job-1"]


def test_a_program_that_keeps_asking_gets_424_until_ten_minutes_after_its_task_is_abandoned(world):
    world.define()
    world.script.on("POST /jobs", Answer(504, {}), Answer(202, {"id": "job-2"}))
    task = placed(world)

    def answer_six_minutes_later():
        world.run(360)
        return try_of_an_sdk(world, 0).status_code

    assert [answer_six_minutes_later() for _ in range(3)] == [424] * 3
    world.act(task, "abandon", reason="not there")
    assert [answer_six_minutes_later() for _ in range(2)] == [424, 202]


def test_a_persons_resubmit_is_not_taken_back(world):
    world.define()
    world.script.on("POST /jobs", Answer(504, {}), Answer(202, {"id": "job-2"}))
    task = placed(world)
    world.act(task, "abandon", reason="not there")
    world.act(task, "resubmit", reason="not there")
    assert call(world, "POST", "/jobs", VIDEO).status_code == 424
    world.run(1)
    assert call(world, "POST", "/jobs", VIDEO).json() == {"id": "job-2"}


@pytest.mark.parametrize(
    ("url", "path"), [("/vidéo", "/vid%c3%a9o"), ("/@cf/run", "/%40cf/run"), ("/?Action=Submit", "/?Action=Submit")]
)
def test_a_submit_is_known_by_its_query_and_in_any_encoding(world, monkeypatch, url, path):
    monkeypatch.setattr("tasks_app.gateway.views.escape_uri_path", lambda _: f"/gateway/acme{urlsplit(path).path}")
    read_spec = DEFINITION["read"] | {"url": "/?Action=Read", "method": "POST", "body": "{id: id}"}
    world.define(submit={"url": url, "id": "body.id"}, read=read_spec)
    assert call(world, "POST", "/?Action=Read", {"id": "job-7"}).status_code == 404
    assert call(world, "POST", path, VIDEO).has_header("Longwatch-Task")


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


def test_a_reply_with_no_body_is_passed_on_where_its_code_is_the_status(world):
    read_spec = {"url": "/jobs/{id}", "status": "code == `202` && 'running' || 'succeeded'"}
    started(world, Answer(202, b""), read=read_spec)
    assert read(world).status_code == 202
    world.script.job(1, Answer(204, b""))
    world.run(60)
    assert read(world).status_code == 204


def test_a_lists_item_does_not_stand_for_the_last_reply(world):
    world.define(list=LIST | {"endings": True})

    def all_say(**item):
        world.script.on("GET /jobs?page=1", Answer(body={"jobs": [item | {"id": f"job-{n}"} for n in range(1, 5)]}))
        world.script.otherwise = lambda _: Answer(body=item | {"usage": 7})

    all_say(status="running")
    for _ in range(3):
        world.submit()
    task = placed(world)
    world.run(60)
    all_say(status="succeeded", result=1)
    world.run(60)
    assert Call.objects.filter(cause="list", outcome="succeeded").count() == 4
    assert read(world, world.row(task).provider_task_id).json()["usage"] == 7


def test_an_erasure_takes_the_replies_and_the_passed_headers(world):
    world.define(gateway={"headers": ["X-User"]})
    world.script.job(1, says("succeeded", result="private"))
    task = placed(world, **{"X-User": "private"})
    world.run(10)
    asked = erasure.preview(COMMAND_LINE, "id", [task])
    erasure.start(COMMAND_LINE, asked, "They asked.")
    world.run(10)
    assert (read(world).status_code, world.row(task).passed_headers) == (410, {})


def test_a_task_that_is_no_longer_read_ends_the_callers_loop(world):
    task = started(world, says("running"), profile={"deadline": 60, "follow_up_interval": 30, "follow_up_for": 60})
    world.run(80)
    assert read(world).json() == {"status": "running"}
    world.run(120)
    assert (read(world).status_code, read(world).json()["code"]) == (410, "no_longer_read")
    world.script.job(1, says("succeeded", result=1))
    world.act(task, "recheck")
    assert read(world).json()["result"] == 1


def test_an_abandoned_task_ends_the_callers_loop(world):
    world.act(started(world, says("running")), "abandon", reason="stuck")
    assert (read(world).status_code, read(world).json()["code"]) == (410, "task_ended")


@pytest.mark.parametrize(
    ("spec", "method", "path", "body"),
    [
        ({"url": "/query?task={id}"}, "GET", "/query?task=a%2Fb", None),
        ({"url": "/{+id}"}, "GET", "/a/b", None),
        ({"url": "/jobs/{id}"}, "GET", "/jobs/a%2Fb", None),
        ({"url": "/query", "method": "POST", "body": "{name: id}"}, "POST", "/query", {"name": "a/b", "logs": 1}),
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


def test_a_results_link_that_is_not_kept_still_leads_to_its_file_but_never_with_a_token(world):
    video, itself = f"{world.script.url}/out/kite.mp4", f"{world.script.url}/jobs/job-1"
    started(world, says("succeeded", result=video, self=itself))
    reply = read(world).json()
    assert reply["self"] == "http://testserver/gateway/acme/jobs/job-1"
    assert world.client.get(reply["result"])["Location"] == video
    assert world.client.get(reply["result"], headers={"X-Api-Key": world.token("client")}).status_code == 404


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
