"""Requests of unusual shapes: relative addresses, waits, forms, and the key in a body."""

import base64
import json
import re
from urllib.parse import parse_qs

import pytest

from tasks_app.models import Payload, Provider
from tasks_app.net import access_tokens
from tests.support.caller import DEFINITION, SECRET
from tests.support.script import HANG_UP, Answer, says, succeeds

READ = DEFINITION["read"]
SUBMIT = DEFINITION["submit"]
AS_JSON = {"Content-Type": "application/json"}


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
