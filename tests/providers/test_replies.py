import base64
import json
from datetime import UTC, datetime
from urllib.parse import quote

import pytest

from tasks_app.common.masking import MASK, Mask
from tasks_app.providers.definition import Definition
from tasks_app.providers.replies import judge, masked
from tasks_app.providers.responses import Reply
from tasks_app.rules.statuses import CallKind

NOW = datetime(2030, 1, 7, 9, tzinfo=UTC)
SCOPE = {"key": None, "id": "job-1", "workload": None, "kept": {}, "hook_url": None}
SECRET = 'sk/"live"+0d1f6b27'
READ = {"url": "/{id}", "status": "body.status", "result": "body.result", "progress": "body.done"}


def found(body, code=200, kind=CallKind.READ, headers=None, **keys):
    table = {"base_url": "https://api.example.com", "read": READ, "submit": {"url": "/", "id": "body.id"}} | keys
    reply = Reply(code, headers or {}, body if isinstance(body, str) else json.dumps(body))
    return judge(Definition.parse(table), kind, reply, SCOPE)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": " 7 "}, 7),
        ({"retry-after": "1.5"}, 1.5),
        ({"retry-after": "9" * 400}, 600),
        ({"retry-after": "Mon, 07 Jan 2030 09:00:30 GMT"}, 30),
        ({"retry-after": "Monday, 07-Jan-30 09:00:30 GMT"}, 30),
        ({"retry-after": "Mon Jan  7 09:00:30 2030"}, 30),
        ({"retry-after": "Mon, 07 Jan 2030 08:00:00 GMT"}, 0),
        ({"retry-after": "Fri, 31 Dec 9999 23:59:59 GMT"}, 600),
        ({"retry-after": "Mon, 07 Jan 2030 08:00:30 GMT", "date": "Mon, 07 Jan 2030 08:00:00 GMT"}, 30),
        ({"retry-after": "Mon, 07 Jan 2030 09:00:30 GMT", "date": "today"}, 30),
        *(({"retry-after": text}, None) for text in ("", "-5", "nan", "inf", "soon", "²", "32 Jan 2030 09:00 GMT")),
    ],
)
def test_retry_after(headers, seconds):
    assert Reply(429, headers, "").retry_after(NOW) == seconds


@pytest.mark.parametrize("status", [None, "", " ", [], ["succeeded"], {"state": "failed"}])
def test_a_read_with_no_word_has_failed(status):
    assert found({"status": status}).outcome == "unreadable"


@pytest.mark.parametrize(
    ("code", "outcome"),
    [
        (404, "not_found"),
        (410, "not_found"),
        (302, "unreadable"),
        (400, "rejected"),
        (403, "key_rejected"),
        (500, "server_error"),
    ],
)
def test_a_word_in_an_http_error_is_not_believed(code, outcome):
    assert found({"status": "failed"}, code).outcome == outcome


@pytest.mark.parametrize(
    ("treated", "outcome"), [(404, "not_found"), (True, "running"), ("404", "running"), (7, "running")]
)
def test_treat_as_counts_only_when_it_gives_an_http_code(treated, outcome):
    assert found({"status": "running", "code": treated}, treat_as="body.code").outcome == outcome


@pytest.mark.parametrize(
    ("value", "taken"), [(0, "0"), (" a ", "a"), (True, ""), ({}, ""), ("a\0", ""), ("a" * 8193, "")]
)
def test_an_id_is_text_that_can_be_stored(value, taken):
    parsed = found({"id": value}, kind=CallKind.SUBMIT)
    assert (parsed.provider_task_id, parsed.outcome) == (taken, "accepted" if taken else "unreadable")


@pytest.mark.parametrize(
    ("done", "total", "fraction"), [(1, 4, 0.25), (9, 4, 1), (-1, 4, 0), (0, 0, None), (1, "4", None), ("1", 4, None)]
)
def test_progress_is_a_fraction_of_the_tasks_own_total(done, total, fraction):
    read = READ | {"progress_total": "body.total"}
    assert found({"status": "running", "done": done, "total": total}, read=read).progress == fraction


@pytest.mark.parametrize(
    ("word", "outcome"),
    [
        ("failed", "failed"),
        ("canceled", "cancelled"),
        ("succeeded", "server_error"),
        ("new", "server_error"),
        (None, "server_error"),
    ],
)
def test_a_failed_fetch_can_name_an_ending_but_never_success(word, outcome):
    fetch = {"url": "/{id}/result", "ending": "body.word"}
    assert found({"word": word}, 500, CallKind.FETCH, fetch=fetch).outcome == outcome


@pytest.mark.parametrize(
    "text",
    [
        f"bad key {SECRET}",
        json.dumps({"status": "succeeded", "result": {SECRET: [f"Bearer {SECRET}"]}}),
        json.dumps({"status": SECRET}).replace("/", "\\/"),
        json.dumps({"status": "succeeded", "result": SECRET}).replace("sk", "\\u0073k"),
        json.dumps(SECRET).replace("sk", "\\u0073k"),
        json.dumps({"status": "succeeded", "result": f"https://x.example.com/?key={quote(SECRET, safe='')}"}),
        f"<p>Basic {base64.b64encode(SECRET.encode()).decode()}</p>",
    ],
)
def test_an_echoed_secret_is_masked_however_it_is_spelled(text):
    parsed = masked(found(text, headers={"x-echo": SECRET}), Mask(SECRET))
    assert MASK in parsed.reply.text
    assert "0d1f6b27" not in repr([parsed, parsed.reply.body])
    assert parsed.outcome == found(text).outcome


def test_a_reply_without_the_secret_is_kept_verbatim():
    text = '{ "status" : "running",\n "note": "\\u00e9" }'
    assert masked(found(text), Mask(SECRET)).reply.text == text


def test_a_short_secret_is_masked_only_where_it_stands_alone():
    assert Mask("abc").text("key abc, job-abc, abcd") == f"key {MASK}, job-abc, abcd"
    assert masked(found({"id": "abc"}, kind=CallKind.SUBMIT), Mask("abc")).provider_task_id == "abc"
