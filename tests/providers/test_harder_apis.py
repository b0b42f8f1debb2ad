"""Replies that only look like a result, and the keys for APIs of unusual shapes."""

import base64
import json
import re
from urllib.parse import parse_qs

import pytest

from tasks_app.models import Payload, Provider, Task
from tasks_app.net import access_tokens
from tasks_app.tasks.orders import order_of
from tests.support.caller import DEFINITION, SECRET
from tests.support.script import GONE, HANG_UP, RESULT, Answer, fails, says, succeeds

READ, SUBMIT = DEFINITION["read"], DEFINITION["submit"]
FETCHED = {"read": {"url": "/jobs/{id}", "status": "body.status"}, "fetch": {"url": "/jobs/{id}/data"}}
DATA = "GET /jobs/job-1/data"
AS_JSON = {"Content-Type": "application/json"}


# Empty, partial and mangled results


@pytest.mark.parametrize("nothing", ["", " \n"])
def test_empty_text_is_no_result(world, nothing):
    task = world.play(says("succeeded", result=nothing))
    world.run(600)
    assert (world.state(task), world.get(task)["result"]) == ("succeeded result_missing", None)


def test_a_fetch_answered_202_is_asked_again_for_as_long_as_the_job_is_watched(world):
    world.script.on(DATA, Answer(202, {"status": "building"}))
    task = world.play(says("succeeded"), profile={"deadline": 600, "follow_up_for": 120}, **FETCHED)
    world.run(590)
    assert world.state(task) == "running"
    world.run(40)
    assert world.state(task) == "running client_deadline_exceeded"
    world.script.on(DATA, Answer(200, [{"row": 1}]))
    world.run(90)
    assert (world.state(task), world.get(task)["result"]) == ("succeeded", [{"row": 1}])


@pytest.mark.parametrize("cut", [b'{"rows": [1, 2', b'{"row": 1}\n{"row": ', '{"rows": ["风'.encode()[:-1]])
def test_json_that_is_cut_short_is_fetched_again(world, cut):
    lines = '{"row": 1}\n{"row": 2}\n'
    world.script.on(DATA, Answer(200, cut, AS_JSON), Answer(200, lines.encode(), AS_JSON))
    task = world.play(says("succeeded"), **FETCHED)
    world.run(30)
    assert (world.state(task), world.get(task)["result"]) == ("succeeded", lines)


@pytest.mark.parametrize(
    ("charset", "declared"),
    [
        *[(name, name) for name in ("GBK", "utf-16", "cp936", "utf_16_be", "utf-32", "utf-32le")],
        *[("utf-8", name) for name in ("no-such", "unicode_escape", "idna", "é")],
        ("utf-8-sig", "base64"),
        ("utf-8-sig", "latin-1"),
    ],
)
def test_text_is_read_in_its_declared_charset(world, charset, declared):
    content = json.dumps({"status": "succeeded", "result": "风筝"}, ensure_ascii=False).encode(charset)
    task = world.play(Answer(200, content, {"Content-Type": f'application/json; charset="{declared}"'}))
    world.run(10)
    assert (world.state(task), world.get(task)["result"]) == ("succeeded", "风筝")


@pytest.mark.parametrize(
    ("content", "state"),
    [
        (b'{"status": "succeeded", "result": "caf\xe9"}', "succeeded result_partial"),
        (b'{"status": "succeeded", "result": "tea", "log": "caf\xe9"}', "succeeded"),
        ('{"status": "succeeded", "result": "caf\ufffd"}'.encode(), "succeeded"),
    ],
)
def test_a_result_with_bytes_that_are_not_text_is_flagged(world, content, state):
    task = world.play(Answer(200, content))
    world.run(10)
    assert world.state(task) == state


def test_a_first_page_is_partial_until_a_recheck_finds_it_whole(world):
    world.script.on(DATA, Answer(200, b"a,b\n", {"Next-Page": "2"}), Answer(200, b"a,b\n1,2\n"))
    task = world.play(says("succeeded"), **FETCHED | {"fetch": FETCHED["fetch"] | {"partial": 'headers."next-page"'}})
    world.run(10)
    assert world.state(task) == "succeeded result_partial"
    assert "only a part" in world.get(task)["message"]
    (event,) = [it for it in world.ok("GET", "/events")["items"] if it["type"] == "task.succeeded"]
    assert "result_partial" in json.dumps(event)
    world.act(task, "recheck")
    assert (world.state(task), world.get(task)["result"]) == ("succeeded", "a,b\n1,2\n")


@pytest.mark.parametrize("saved", ["a path", "a word"])
@pytest.mark.parametrize(
    ("content", "state"),
    [(b"caf\xe9", "succeeded result_partial"), (b"paged", "succeeded result_partial"), (b"tea", "succeeded")],
)
def test_a_stored_reply_does_not_make_a_partial_result_whole(world, saved, content, state):
    read = READ | ({"partial": 'headers."next-page"'} if content == b"paged" else {})
    word = b"succeeded" if saved == "a path" else b"done"
    answer = Answer(200, b'{"status": "%s", "result": "%s"}' % (word, content), {"Next-Page": "2"})
    task = world.play(answer, GONE, read=read | {"result": "body.wrong"})
    world.run(10)
    world.define(read=read, statuses={"succeeded": ["succeeded", "done"]})
    world.run()
    assert world.state(task) == state


@pytest.mark.parametrize(("later", "state"), [([1], "succeeded"), ([1, 2], "succeeded result_partial")])
def test_a_recheck_does_not_replace_a_whole_result_with_a_part(world, later, state):
    answers = says("succeeded", result=[1, 2]), says("succeeded", result=later, lost=1)
    task = world.play(*answers, read=READ | {"partial": "body.lost"})
    world.run(10)
    world.act(task, "recheck")
    assert (world.state(task), world.get(task)["result"]) == (state, [1, 2])


def test_a_partial_result_needs_attention(world, person):
    task = world.play(says("succeeded", result=[1], lost=2), read=READ | {"partial": "body.lost"})
    world.run(10)
    operator = person("operator")
    assert "Partial result" in operator.get("/").text
    assert "only in part" in operator.get(f"/tasks/{task}/").text


def test_text_that_reads_as_json_can_be_had_as_it_came(world):
    world.script.on(DATA, Answer(200, b"1.10"))
    task = world.play(says("succeeded"), **FETCHED | {"fetch": FETCHED["fetch"] | {"result": "text"}})
    world.run(10)
    assert world.get(task)["result"] == "1.10"


def test_json_inside_text_is_read(world):
    read = READ | {"result": "from_json(body.text).url"}
    task = world.play(says("succeeded", text='{"url": '), says("succeeded", text='{"url": "a\\u0026b"}'), read=read)
    world.run(10)
    assert (world.state(task), world.get(task)["result"]) == ("succeeded", "a&b")


# Addresses and waits


@pytest.mark.parametrize(("given", "route"), [("/ops/7?sig=a%2Fb", "/ops/7?sig=a%2Fb"), ("ops/7", "/v1/ops/7")])
def test_a_relative_url_is_resolved_against_the_providers_address(world, given, route):
    world.script.on(f"GET {route}", succeeds())
    world.define(base_url=f"{world.script.url}/v1", read={"url_from": "id", "status": "body.status"})
    task = world.watch(given)
    world.run(5)
    assert world.state(task) == "succeeded"


def test_a_relative_url_cannot_name_another_host(world):
    world.define(read={"url_from": "id", "status": "body.status"})
    response = world.api("POST", "/tasks", {"provider": "acme", "provider_task_id": "//127.0.0.2:9/ops/7"})
    assert response.status_code == 422 and "not one of this provider's origins" in response.text


@pytest.mark.parametrize("header", ["retry-after-ms", "x-ms-retry-after-ms"])
def test_a_wait_in_milliseconds_is_obeyed(world, header):
    world.play(Answer(200, {"status": "running"}, {header: 45_000}), succeeds())
    world.run(60)
    first, second = world.script.reads()
    assert second.at - first.at == pytest.approx(45, abs=0.1)


# Bodies


def test_a_form_and_a_multipart_body_have_a_field_for_each_key(world):
    order = {"prompt": 'a "kite" & é\r\n', "seconds": 5, "loop": True, "size": {"w": 1}, "seed": None}
    fields = {"prompt": order["prompt"], "seconds": "5", "loop": "true", "size": '{"w":1}'}
    for encoding in ("form", "multipart"):
        world.define(submit=SUBMIT | {"encoding": encoding}, headers=AS_JSON)
        world.submit(order)
        world.run()
    form, multipart = world.script.submits
    assert form.headers["content-type"] == "application/x-www-form-urlencoded"
    assert {name: value for name, (value,) in parse_qs(form.content.decode()).items()} == fields
    assert multipart.parts == [(name, None, value.encode()) for name, value in fields.items()]
    refused = world.api("POST", "/tasks", {"provider": "acme", "input": ["a kite"]})
    assert refused.status_code == 422 and "must be an object" in refused.text


@pytest.mark.parametrize("encoding", ["json", "form", "multipart"])
def test_a_key_in_the_body_settles_a_lost_submit_with_the_same_bytes(world, encoding):
    world.script.on("POST /jobs", HANG_UP, Answer(202, {"id": "job-1"}))
    task = world.play(succeeds(), submit=SUBMIT | {"idempotency_field": "request_id", "encoding": encoding})
    world.run(30)
    first, second = world.script.submits
    assert first.content == second.content and world.row(task).key.encode() in first.content
    assert world.state(task) == "succeeded"


# {secret}


def test_the_secret_goes_only_where_the_definition_itself_names_it(world):
    world.script.on("POST /jobs", lambda request: Answer(202, {"id": "{secret}", "echo": request.json}))
    world.script.on("POST /jobs/%7Bsecret%7D", succeeds())
    world.define(
        auth={"kind": "none"},
        headers={"X-Api-Key": "Key {secret}"},
        submit=SUBMIT | {"body": 'merge(input, `{"auth": ["token:{secret}"]}`)'},
        read=READ | {"method": "POST", "body": "{job: id, token: '{secret}'}"},
    )
    task = world.submit({"prompt": "a {secret}"})
    world.run(10)
    submit, read = world.script.seen
    assert submit.json == {"prompt": "a {secret}", "auth": [f"token:{SECRET}"]}
    assert read.json == {"job": "{secret}", "token": SECRET}
    assert submit.headers["x-api-key"] == f"Key {SECRET}" and "authorization" not in submit.headers
    assert world.state(task) == "succeeded"
    assert not Payload.objects.filter(text__contains=SECRET).exists()


@pytest.mark.parametrize("encoding", ["json", "form", "multipart"])
def test_an_echoed_body_is_masked_however_the_secret_is_escaped(world, encoding):
    def echo(request):
        sent = request.content.decode()
        in_json = json.dumps(sent).replace("&", "\\u0026").replace("/", "\\/")
        return Answer(400, "\n".join([sent, in_json, re.sub("%..", lambda it: it[0].lower(), sent)]).encode())

    world.script.on("POST /jobs", echo)
    submit = SUBMIT | {"encoding": encoding, "body": "{token: '{secret}', auth: {token: '{secret}'}}"}
    world.define(auth={"kind": "none"}, secret='s3cr3t/K+y=&"<é>\\ x9', submit=submit)
    task = world.submit()
    world.run(5)
    assert json.dumps(world.get(task)["error"]).count("[secret]") == 6
    assert not Payload.objects.filter(text__contains="s3cr3t").exists()


@pytest.mark.parametrize(
    ("change", "is_kept"),
    [
        ({"requests_per_minute": 60}, True),
        ({"submit": SUBMIT}, True),
        ({"submit": SUBMIT | {"body": "merge(input, {prompt: '{secret}'})"}}, False),
        ({"headers": {"X-Token": "{secret}"}}, False),
        ({"cancel": {"url": "/stop", "body": "'{secret}'"}}, False),
    ],
)
def test_a_new_use_of_the_secret_drops_the_stored_one(world, change, is_kept):
    keys = {"submit": SUBMIT | {"body": "merge(input, {token: '{secret}'})"}}
    world.define(**keys)
    saved = world.define(**keys | change, secret=None)
    assert bool(Provider.objects.get().encrypted_secret) is is_kept
    assert ("stored key is dropped" in json.dumps(saved)) is not is_kept


def test_a_client_secret_goes_as_basic_where_the_form_is_refused_and_never_to_the_api(world):
    def token(request):
        pair = base64.b64encode(f"app-1:{SECRET}".encode()).decode()
        if request.headers.get("authorization") != f"Basic {pair}":
            return Answer(401, {"error": "invalid_client"})
        assert parse_qs(request.content.decode()) == {"grant_type": ["client_credentials"], "audience": ["jobs"]}
        return Answer(body={"access_token": "token-0001", "expires_in": 60})

    access_tokens._cache_for.cache_clear()
    world.script.on("POST /token", token)
    auth = {"kind": "oauth2", "token_url": f"{world.script.url}/token", "client_id": "app-1", "audience": "jobs"}
    world.play(says("running"), auth=auth, submit=SUBMIT | {"body": "{token: '{secret}'}"})
    world.run(100)
    assert world.script.submits[0].json == {"token": "{secret}"}
    in_the_form = ["authorization" not in request.headers for request in world.script.to("POST /token")]
    assert in_the_form[:3] == [True, False, False]


# A retry that gives a new id

RETRY = {"url": "/jobs/{id}/retry", "id": "body.id"}


def test_a_retry_that_gives_a_new_id_is_followed_there_and_counts_as_a_new_job(world):
    world.script.on("POST /jobs", Answer(202, {"id": "job-1", "at": "/jobs/job-1", "region": "eu"}))
    world.script.on("POST /jobs/job-1/retry", Answer(200, {"id": "job-2"}))
    world.script.job(2, succeeds())
    read = {key: READ[key] for key in READ if key != "url"} | {"url_from": "kept.at", "fallback_url": "/jobs/{id}"}
    task = world.play(
        fails(), retry=RETRY, read=read, submit=SUBMIT | {"keep": {"at": "body.at", "region": "body.region"}}
    )
    world.run(10)
    world.act(task, "retry")
    world.run(10)
    row = world.row(task)
    assert (row.status, row.provider_task_id, row.kept) == ("succeeded", "job-2", {"region": "eu"})
    assert order_of(row).accepted == 2


def test_a_short_id_takes_along_only_the_kept_values_that_name_it(world):
    world.script.on("POST /jobs", Answer(202, {"id": 1, "at": "/v1/jobs/1", "region": "eu-west-1"}))
    world.script.on("GET /jobs/1", fails())
    world.script.on("POST /jobs/1/retry", Answer(200, {"id": 2}))
    task = world.play(GONE, retry=RETRY, submit=SUBMIT | {"keep": {"at": "body.at", "region": "body.region"}})
    world.run(10)
    world.act(task, "retry")
    world.run(1)
    assert world.row(task).kept == {"region": "eu-west-1"}


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"auth": {"prefix": "Token {secret}"}}, "auth.prefix has {secret}, which is not replaced"),
        ({"cancel": {"url_from": "'/stop?key={secret}'"}}, "cancel.url_from has {secret}"),
        ({"retry": RETRY, "read": {"url_from": "kept.at", "status": "body.status"}}, "does not renew"),
        ({"submit": SUBMIT | {"idempotency_field": "body.request_id"}}, "and not a path"),
    ],
)
def test_a_key_that_would_not_do_what_it_seems_to_is_pointed_out(world, keys, said):
    assert said in world.api("PUT", "/providers/acme", {"base_url": world.script.url, **DEFINITION, **keys}).text


def test_such_a_retry_with_no_id_in_its_answer_stays_in_doubt(world):
    world.script.on("POST /jobs/job-1/retry", Answer(200, {}))
    task = world.play(fails(), retry=RETRY)
    world.run(10)
    world.act(task, "retry")
    world.run(60)
    assert world.state(task) == "pending submit_uncertain"
    world.act(task, "abandon", reason="It is not at the provider.")
    assert order_of(world.row(task)).uncertain == 1


# A submit that is answered at once

AT_ONCE = SUBMIT | {"may_end": True}


@pytest.mark.parametrize(
    ("answer", "state"),
    [
        (succeeds(), "succeeded"),
        (says("succeeded", result=[]), "succeeded"),
        (says("succeeded"), "succeeded result_missing"),
        (fails(), "failed"),
        (says("expired"), "expired"),
    ],
)
def test_an_ending_with_no_id_ends_the_task_as_one_that_was_accepted(world, person, answer, state):
    world.script.on("POST /jobs", answer)
    world.define(submit=AT_ONCE)
    task = world.submit()
    world.run(120)
    seen = world.get(task)
    assert (world.state(task), seen["result"]) == (state, answer.body.get("result"))
    assert len(world.script.seen) == 1 and order_of(world.row(task)).accepted == 1
    page = person("operator").get(f"/tasks/{task}/").text
    assert "nothing was billed" not in page + seen["message"] and "never accepted" not in page


def test_work_that_is_not_answered_at_once_goes_the_usual_way(world):
    world.script.on("POST /jobs", says("running", id="job-1"), says("running"), says("succeeded", id="job-3"))
    world.script.job(3, succeeds())
    tasks = [world.play(succeeds(), submit=AT_ONCE), world.submit(), world.submit()]
    world.run(60)
    assert [world.state(task) for task in tasks] == ["succeeded", "pending submit_uncertain", "succeeded"]


def test_a_result_that_came_at_once_is_recovered_when_its_path_is_corrected(world):
    world.script.on("POST /jobs", succeeds())
    world.define(submit=AT_ONCE, read=READ | {"result": "body.wrong"})
    task = world.submit()
    world.run(10)
    world.define(submit=AT_ONCE)
    assert (world.state(task), world.get(task)["result"]) == ("succeeded", RESULT)


def test_a_task_abandoned_on_its_way_to_a_failure_at_once_is_not_read(world):
    world.script.on("POST /jobs", fails())
    world.define(submit=AT_ONCE)
    task = world.submit()
    (call,) = world.claim()
    world.act(task, "abandon", reason="Not needed.")
    world.record(world.perform(call))
    world.run(600)
    assert (world.state(task), world.row(task).reads) == ("abandoned", 0)


def test_a_transient_failure_at_once_is_retried(world):
    world.script.on("POST /jobs", fails(), succeeds())
    world.define({"auto_retry": True}, submit=AT_ONCE)
    task = world.submit()
    world.run(300)
    assert (world.state(task), world.get(task)["result"], Task.objects.get().attempt) == ("succeeded", RESULT, 2)


# An error that takes a call of its own

FAILURE = {"url": "/jobs/{id}/data", "error": "body.why", "error_code": "body.code"}


def test_a_failure_is_told_once_with_the_error_from_its_own_call(world):
    world.script.on(DATA, Answer(503, {}), Answer(500, {"why": "no room", "code": "BUSY"}))
    task = world.play(says("failed"), failure=FAILURE)
    world.run(30)
    error = {"kind": "transient", "detail": "no room"}
    assert (world.state(task), world.get(task)["error"]) == ("failed", error)
    (event,) = [it for it in world.ok("GET", "/events")["items"] if it["type"] == "task.failed"]
    assert "no room" in json.dumps(event)
    world.act(task, "recheck")
    assert world.get(task)["error"] == error and len(world.script.to(DATA)) == 2


def test_that_error_decides_on_an_automatic_retry(world):
    world.script.on(DATA, Answer(500, {"why": "no room", "code": "BUSY"}))
    world.script.job(2, succeeds())
    task = world.play(says("failed"), profile={"auto_retry": True}, failure=FAILURE)
    world.run(300)
    assert world.state(task) == "succeeded"


def test_a_task_still_fails_if_that_call_goes_unanswered(world):
    world.script.on(DATA, HANG_UP)
    task = world.play(fails("BAD_INPUT"), failure=FAILURE)
    world.run(120)
    assert (world.state(task), world.get(task)["error_code"], len(world.script.to(DATA))) == ("failed", "BAD_INPUT", 3)


def test_the_reads_error_code_stands_where_that_call_has_none(world):
    world.script.on(DATA, Answer(500, {"why": "no such model"}))
    task = world.play(fails("BAD_INPUT"), failure=FAILURE)
    world.run(30)
    seen = world.get(task)
    assert (seen["error_code"], seen["error"]) == ("BAD_INPUT", {"kind": "permanent", "detail": "no such model"})


@pytest.mark.parametrize("answer", [Answer(500, {"why": "no room", "code": "BUSY"}), HANG_UP])
@pytest.mark.parametrize("found_by", ["a cancel", "a mapped word"])
def test_a_failure_that_a_person_brought_to_light_is_not_retried_automatically(world, found_by, answer):
    keys = {"profile": {"auto_retry": True}, "failure": FAILURE, "cancel": {"url": "/jobs/{id}/stop"}}
    world.script.on(DATA, answer)
    task = world.play(says("running" if found_by == "a cancel" else "crashed", error={"code": "BUSY"}), **keys)
    world.run(10)
    if found_by == "a cancel":
        world.script.job(1, fails())
        assert world.api("POST", f"/tasks/{task}/cancel", {}).status_code == 409
    else:
        world.define(**keys, statuses={"failed": ["crashed"], "succeeded": ["succeeded"]})
    world.run(300)
    assert (world.state(task), len(world.script.submits)) == ("failed", 1)


def test_reads_keep_their_pace_if_that_call_is_removed_while_it_is_awaited(world):
    world.script.on(DATA, Answer(503, {}))
    task = world.play(says("failed"), *[GONE] * 30, says("failed"), failure=FAILURE)
    while not world.script.to(DATA):
        world.run(0.5)
    world.define()
    world.run(20)
    assert len(world.script.reads()) < 10 and world.row(task).status != "failed"


def test_a_probe_of_a_failed_job_shows_the_error_from_its_own_call(world, person):
    world.script.job(1, says("failed"))
    world.script.on(DATA, Answer(500, {"why": "no room", "code": "BUSY"}))
    world.define(failure=FAILURE)
    page = person("admin").post("/providers/acme/probe/", {"provider_task_id": "job-1"}).text
    assert "no room" in page and "Transient" in page
