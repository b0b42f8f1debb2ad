"""Building requests and judging addresses. Nothing here opens a socket."""

from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasks_app.common.addresses import is_forbidden, with_whole_urls
from tasks_app.common.errors import Invalid
from tasks_app.providers.definition import Definition
from tasks_app.providers.requests import CannotBuild, build
from tasks_app.rules.roles import COMMAND_LINE
from tasks_app.rules.statuses import CallKind
from tasks_app.tasks.create import NewTask, create_task

BASE = "https://api.example.com/v1"
SCOPE = {"key": "key-1", "id": "job-1", "workload": None, "kept": {}, "hook_url": None, "input": {"prompt": "凧"}}


def read_url(read, keys=None, **scope):
    definition = Definition.parse({"base_url": BASE, "read": read | {"status": "code"}} | (keys or {}))
    return build(definition, CallKind.READ, SCOPE | scope).url


def submit_request(submit, **scope):
    table = {"base_url": BASE, "headers": {"X-Team": "a", "X-Mode": "sync"}, "read": {"url": "/{id}", "status": "code"}}
    definition = Definition.parse(table | {"submit": {"url": "/jobs", "id": "body.id"} | submit})
    return build(definition, CallKind.SUBMIT, SCOPE | scope)


@pytest.mark.parametrize(
    ("template", "value", "path"),
    [
        ("/jobs/{id}", "a/b?c#d e%", "/jobs/a%2Fb%3Fc%23d%20e%25"),
        ("/jobs/{id}", "%2e%2e", "/jobs/%252e%252e"),
        ("/jobs/{id}", "v1..2", "/jobs/v1..2"),
        ("/{+id}:cancel", "projects/1/operations/é", "/projects/1/operations/%C3%A9:cancel"),
        ("{+id}", "operations/1", "/operations/1"),
        ("/jobs?id={id}", "1&all=true", "/jobs?id=1%26all%3Dtrue"),
    ],
)
def test_a_value_is_encoded_in_its_place(template, value, path):
    assert str(read_url({"url": template}, id=value)) == BASE + path


@pytest.mark.parametrize("value", ["..", ".", "a/../b", "a\\..\\b", "a?b", "a#b", "https://other.example.com/", None])
def test_a_value_that_would_climb_is_refused(value):
    with pytest.raises(CannotBuild):
        read_url({"url": "/jobs/{+id}"}, id=value)


@given(st.sampled_from(["{id}", "{+id}"]), st.text("./\\?#%@:;2e a\n\0", min_size=1, max_size=12))
def test_no_value_leaves_its_place(placeholder, value):
    try:
        url = read_url({"url": f"/jobs/{placeholder}/status"}, id=value)
    except CannotBuild:
        return
    assert (url.host, url.query, url.fragment) == ("api.example.com", b"", "")
    assert unquote(url.raw_path.decode()) == f"/v1/jobs/{value}/status"


@pytest.mark.parametrize("value", [":8443/x", "@other.example.com/x", ".other.example.com/x"])
def test_a_value_right_after_the_host_cannot_change_it(value):
    try:
        url = read_url({"url": "{+id}"}, {"base_url": "https://api.example.com"}, id=value)
    except CannotBuild:
        return
    assert url.netloc == b"api.example.com"


@pytest.mark.parametrize(
    "url",
    [
        "http://api.example.com/x",
        "https://api.example.com:8443/x",
        "https://api.example.com.other.example/x",
        "https://api.example.com@other.example.com/x",
        "https://login.example.com/token",
        7,
    ],
)
def test_a_given_url_must_be_on_one_of_the_origins(url):
    auth = {"kind": "oauth2", "token_url": "https://login.example.com/token", "client_id": "app"}
    with pytest.raises(CannotBuild):
        read_url({"url_from": "kept.url", "fallback_url": "/jobs/{id}"}, {"auth": auth}, kept={"url": url})


def test_a_given_url_is_used_as_it_is_and_the_fallback_only_without_one():
    read = {"url_from": "kept.url", "fallback_url": "/{+app}/jobs/{id}"}
    keys = {"other_origins": ["https://eu.example.com"], "url_values": {"app": "split(workload, ':')[0]"}}
    given_url = "https://eu.example.com/x?sig=a%2Bb"
    assert str(read_url(read, keys, kept={"url": given_url})) == given_url
    assert str(read_url(read, keys, workload="acme/paint:v2")) == f"{BASE}/acme/paint/jobs/job-1"
    for workload in (None, "../admin:v2"):
        with pytest.raises(CannotBuild, match="app"):
            read_url(read, keys, workload=workload)


def test_a_submit_has_its_key_its_headers_and_the_input():
    request = submit_request({"idempotency_header": "Idempotency-Key", "headers": {"x-mode": "async"}})
    assert (request.method, request.body.decode()) == ("POST", '{"prompt":"凧"}')
    assert {"idempotency-key": "key-1", "x-team": "a", "x-mode": "async"}.items() <= request.headers.items()


def test_the_key_and_the_callback_can_go_in_the_query():
    submit = {"url": "/jobs?v=2", "idempotency_query": "requestId", "hook_query": "callback"}
    assert str(submit_request(submit).url) == f"{BASE}/jobs?v=2&requestId=key-1"
    url = submit_request(submit, hook_url="https://watch.example.com/hooks/a&b").url
    assert dict(url.params) == {"v": "2", "requestId": "key-1", "callback": "https://watch.example.com/hooks/a&b"}


def test_a_submit_whose_body_is_null_is_not_built():
    with pytest.raises(CannotBuild, match="gives null"):
        submit_request({"body": "input.request"})


@pytest.mark.parametrize(
    "address",
    [
        "169.254.169.254",
        "::ffff:169.254.0.1",
        "64:ff9b::a9fe:1",
        "fe80::1%eth0",
        "fd00:ec2::254",
        "100.100.100.200",
        "168.63.129.16",
        "224.0.0.1",
    ],
)
def test_link_local_and_metadata_addresses_are_forbidden(address):
    assert is_forbidden(address)


@pytest.mark.parametrize("address", ["127.0.0.1", "::1", "10.0.0.5", "192.168.1.9", "fd12::1", "203.0.113.7"])
def test_private_and_public_addresses_are_allowed(address):
    assert not is_forbidden(address)


def test_only_the_urls_in_a_result_are_made_whole():
    result = {
        "url": "/a.mp4",
        "frames": [{"last_url": "b.png"}],
        "urls": ["https://cdn.example.com/c", "//["],
        "path": "/tmp",
    }
    assert with_whole_urls(result, BASE) == {
        "url": "https://api.example.com/a.mp4",
        "frames": [{"last_url": f"{BASE}/b.png"}],
        "urls": ["https://cdn.example.com/c", "//["],
        "path": "/tmp",
    }


@pytest.mark.parametrize(
    ("keys", "workload", "field"),
    [
        ({"submit": {"url": "/{workload}/jobs"}}, "", "workload"),
        ({"submit": {"url": "/{+app}/jobs"}, "url_values": {"app": "workload"}}, "a/../b", "workload"),
        ({"submit": {"url": "/jobs", "body": "workload && input"}}, "", "workload"),
        ({"submit": {"url": "/jobs", "body": "input.workload"}}, "video", "input"),
    ],
)
def test_a_request_that_cannot_be_built_is_blamed_on_the_field_that_it_uses(world, keys, workload, field):
    world.define(**keys | {"submit": keys["submit"] | {"id": "body.id"}})
    with pytest.raises(Invalid) as caught:
        create_task(COMMAND_LINE, NewTask("acme", {"prompt": "a kite"}, workload=workload))
    assert list(caught.value.faults) == [field]
