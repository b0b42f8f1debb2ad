import hashlib
import json

import pytest

from tasks_app.common.errors import Invalid
from tasks_app.providers.account import Account
from tasks_app.providers.definition import Definition, Errors
from tasks_app.providers.expressions import REPLY_NAMES, ExpressionFailed, check, evaluate

READ = {"url": "/jobs/{id}", "status": "body.status"}
SUBMIT = {"url": "/jobs", "id": "body.id"}
OAUTH2 = {"kind": "oauth2", "token_url": "https://login.example.com/token", "client_id": "app"}


def define(**keys):
    return Definition.parse({"base_url": "https://api.example.com", "read": READ} | keys)


@pytest.mark.parametrize(
    ("keys", "at_fault"),
    [
        ({"colour": "red"}, "colour"),
        ({"base_url": "api.example.com"}, "base_url"),
        ({"base_url": "https://user:password@api.example.com"}, "base_url"),
        ({"base_url": "https://api.example.com/v1?key=1"}, "base_url"),
        ({"base_url": "https://api.example.com:0"}, "base_url"),
        ({"base_url": "https://api..example.com"}, "base_url"),
        ({"base_url": f"https://{'a' * 64}.example.com"}, "base_url"),
        ({"other_origins": ["https://cdn.example.com/files"]}, "other_origins.0"),
        ({"read": READ | {"stauts": "body.status"}}, "read.stauts"),
        ({"read": {"status": "body.status"}}, "read.url"),
        ({"read": READ | {"url_from": "kept.url"}}, "read.url"),
        ({"read": READ | {"fallback_url": "/jobs/{id}"}}, "read.fallback_url"),
        ({"read": {"url_from": "kept.url", "fallback_url": "/{zone}", "status": "code"}}, "read.fallback_url"),
        ({"read": READ | {"url": "https://other.example.com/{id}"}}, "read.url"),
        ({"read": READ | {"url": "/jobs/{id"}}, "read.url"),
        ({"read": READ | {"url": "/jobs/{zone}"}}, "read.url"),
        ({"read": READ | {"body": "input"}}, "read.body"),
        ({"submit": SUBMIT | {"url": "/jobs/{id}"}}, "submit.url"),
        ({"submit": SUBMIT | {"idempotency_header": "Idempotency Key"}}, "submit.idempotency_header"),
        ({"url_values": {"id": "workload"}}, "url_values.id"),
        ({"url_values": {"zone": "body.zone"}}, "url_values.zone"),
        ({"headers": {"X-Team": "a\r\nX-Other: b"}}, "headers.X-Team"),
        ({"headers": {"Authorization": "Bearer sk-1"}, "auth": {"kind": "none"}}, "headers.Authorization"),
        ({"headers": {"x-token": "sk-1"}, "auth": {"name": "X-Token"}}, "headers.x-token"),
        ({"read": READ | {"headers": {"X-Api-Key": "sk-1"}}}, "read.headers.X-Api-Key"),
        ({"statuses": {"running": ["Busy"], "failed": [" busy "]}}, "statuses.failed"),
        ({"statuses": {"otherwise": "succeeded"}}, "statuses.otherwise"),
        ({"resend_on": [200]}, "resend_on.0"),
        ({"requests_per_minute": float("nan")}, "requests_per_minute"),
        ({"auth": {"kind": "oauth2", "client_id": "app"}}, "auth.token_url"),
        ({"auth": OAUTH2 | {"client_id": None}}, "auth.client_id"),
        ({"auth": OAUTH2 | {"token_url": "/token"}}, "auth.token_url"),
        ({"auth": OAUTH2 | {"token_url": "http://[fe80::7]/token"}}, "auth.token_url"),
        ({"auth": OAUTH2 | {"kind": "header"}}, "auth.token_url"),
        ({"auth": OAUTH2 | {"kind": "google"}}, "auth.client_id"),
    ],
)
def test_an_error_names_the_key_at_fault(keys, at_fault):
    with pytest.raises(Invalid) as caught:
        define(**keys)
    assert list(caught.value.faults) == [at_fault]


def test_what_people_type_works_like_the_clean_form():
    typed = define(
        base_url=" https://api.example.com/ ",
        auth={"kind": "Basic"},
        read={"method": "get ", "url": "jobs/{id} ", "status": " body.status\r\n"},
        other_origins=["HTTPS://CDN.example.com:443/"],
    )
    assert typed == define(auth={"kind": "basic"}, other_origins=["https://cdn.example.com"])
    assert Definition.parse(typed.as_written()) == typed


@pytest.mark.parametrize(
    "expression", ["!body.done", "code == `200` && !body.a.b", "body.jobs[?!state.done]", "not_null(!body.done)"]
)
def test_a_negation_that_is_always_null_is_refused(expression):
    with pytest.raises(ValueError, match=r"write !\(a\.b\)"):
        check(expression, REPLY_NAMES)


@pytest.mark.parametrize(
    "expression", ["!(body.done)", "!body", "body.text == '!a.b'", "body.a != body.b.c", "body | !done"]
)
def test_a_sound_negation_is_accepted(expression):
    assert check(expression, REPLY_NAMES) == expression


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("status", "`status` is always null"),
        ("body.done == true", "`true` is always null"),
        ('body.status == "done"', "`done` is always null"),
        ("body.", "not valid JMESPath"),
        ("lower(body.status)", "no function lower"),
        ("split(id)", "takes 2 arguments"),
    ],
)
def test_other_silent_mistakes_are_refused(expression, cause):
    with pytest.raises(ValueError, match=cause):
        check(expression, REPLY_NAMES)


def test_a_failing_expression_does_not_quote_the_value():
    with pytest.raises(ExpressionFailed) as caught:
        evaluate("merge(input, `{}`)", {"input": "a private prompt"})
    assert "private" not in str(caught.value)


def test_words_match_whole_and_in_any_case():
    statuses = define(statuses={"succeeded": ["Done", 200, True]}).statuses
    assert [statuses.meaning(word) for word in (" DONE\n", "200", "true")] == ["succeeded"] * 3
    assert [statuses.meaning(word) for word in ("not done", "succeeded")] == ["unknown_word"] * 2
    assert define(statuses={"otherwise": "running"}).statuses.meaning("anything") == "running"


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("net.reset", "transient"),
        ("NET.BLOCKED", "permanent"),
        ("BAD.LUCK", "transient"),
        ("", "unclassified"),
        ("x", "unclassified"),
    ],
)
def test_a_listed_error_beats_a_wildcard_and_permanent_beats_transient(code, kind):
    assert Errors(transient=["NET.*", "BAD.LUCK", "?"], permanent=["BAD.*", "*.BLOCKED"]).kind(code) == kind


@pytest.mark.parametrize(
    ("keys", "restricted"),
    [
        ({"submit": SUBMIT | {"body": "{model: workload}"}}, False),
        ({"submit": SUBMIT | {"url": "/{workload}"}}, True),
        ({"cancel": {"url_from": "join('', ['https://api.example.com/', workload])"}}, True),
        ({"cancel": {"url_from": "kept.url", "fallback_url": "/{+workload}"}}, True),
        ({"cancel": {"url": "/{app}"}, "url_values": {"app": "split(workload, '/')[0]"}}, True),
    ],
)
def test_a_workload_is_found_however_it_reaches_a_url(keys, restricted):
    assert define(**keys).workload_is_in_a_url is restricted


@pytest.mark.parametrize(
    "typed",
    ["keys/1", "keys/1?x=/operations/", "keys/1#/operations/", "a/operations/../../keys/1", "a/operations/%2E%2E/b"],
)
def test_a_typed_id_must_match_by_its_path(typed):
    definition = define(watchable_ids=["*/operations/*"])
    definition.check_typed_id("https://api.example.com/Operations/1?v=2")
    define().check_typed_id(typed)
    with pytest.raises(Invalid, match="must look like"):
        definition.check_typed_id(typed)


def test_a_token_url_is_an_origin_of_the_secret_but_not_of_calls():
    definition = define(auth=OAUTH2)
    assert definition.origins_of_secret - definition.origins == {"https://login.example.com"}
    assert define(auth={"kind": "basic"}).inherits_secret_of(define(other_origins=["https://cdn.example.com"]))
    assert not define(base_url="http://api.example.com").inherits_secret_of(define())
    assert not define().inherits_secret_of(define(auth={"kind": "google"}))


@pytest.mark.parametrize("auth", [{}, {"optional": True}])
def test_an_accounts_digest_is_what_earlier_releases_stored(auth):
    """A submit in doubt is sent again only while the digest is the one that it was first sent under."""
    stored_auth = {"kind": "header", "name": "Authorization", "prefix": "Bearer "}
    parts = json.dumps(["https://api.example.com", stored_auth, "", None], sort_keys=True)
    assert Account(1, 1, define(auth=auth), "").digest == hashlib.sha256(parts.encode()).hexdigest()
