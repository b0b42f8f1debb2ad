"""Replies that only look like a result: empty, partial or mangled."""

import json

import pytest

from tests.support.caller import DEFINITION
from tests.support.script import GONE, Answer, says

READ = DEFINITION["read"]
FETCHED = {"read": {"url": "/jobs/{id}", "status": "body.status"}, "fetch": {"url": "/jobs/{id}/data"}}
DATA = "GET /jobs/job-1/data"
AS_JSON = {"Content-Type": "application/json"}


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
