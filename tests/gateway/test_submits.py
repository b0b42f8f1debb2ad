"""Submits through the real server, since waiting and hanging up happen in front of Django."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.caller import KEYED_SUBMIT, SECRET
from tests.support.installation import Stage
from tests.support.machine import wait_for
from tests.support.script import Answer, says

KITE = {"prompt": "a kite"}
REPEAT = {"x-stainless-retry-count": "1"}


@pytest.fixture
def sdk(stage):
    headers = {"X-Api-Key": stage.installation.token("client")}
    with httpx.Client(base_url=f"{stage.installation.url}/gateway/{stage.name}", headers=headers, timeout=30) as client:
        yield client


def numbered(stage, delay=0):
    stage.script.on("POST /jobs", lambda _: Answer(202, {"id": f"job-{len(stage.script.submits)}"}, delay=delay))
    stage.script.otherwise = lambda _: says("running")


def test_a_submit_gets_the_providers_own_reply_and_an_early_read_waits(stage, sdk):
    stage.define({"head_start": 0.5}, gateway={"headers": ["X-Beta"]})
    stage.script.job(1, says("running", log="x" * 50_000))
    reply = sdk.post("/jobs", json=KITE, headers={"X-Beta": "kites", "X-Other": "1"})
    assert (reply.status_code, reply.json()) == (202, {"id": "job-1"})
    assert stage.get(reply.headers["Longwatch-Task"])["input"] == KITE
    assert len(sdk.get("/jobs/job-1?logs=1").json()["log"]) == 50_000
    sent = stage.script.submits[0].headers
    assert (sent["authorization"], sent["x-beta"]) == (f"Bearer {SECRET}", "kites")
    assert not {"x-api-key", "x-other"} & set(sent)


def test_callers_that_are_connected_or_were_answered_are_not_merged(stage, sdk):
    stage.define()
    numbered(stage, delay=0.3)
    with ThreadPoolExecutor(3) as pool:
        replies = list(pool.map(lambda _: sdk.post("/jobs", json=KITE), range(3)))
    replies.append(sdk.post("/jobs", json=KITE))
    assert len({reply.headers["Longwatch-Task"] for reply in replies}) == len(stage.script.submits) == 4
    assert sdk.post("/jobs", json=KITE, headers=REPEAT).json() == replies[-1].json()


def test_a_caller_that_hangs_up_finds_its_task_again_once(stage, sdk):
    stage.define()
    numbered(stage, delay=1)
    with pytest.raises(httpx.ReadTimeout):
        sdk.post("/jobs", json=KITE, timeout=0.7)
    assert [sdk.post("/jobs", json=KITE).json()["id"] for _ in range(2)] == ["job-1", "job-2"]


def test_a_submit_in_doubt_is_never_paid_twice_and_its_repeat_gets_the_attached_job(stage, sdk):
    stage.define()
    stage.script.on("POST /jobs", Answer(504, {}))
    stage.script.job(1, says("running", id="job-1"))
    first, second = sdk.post("/jobs", json=KITE), sdk.post("/jobs", json=KITE)
    assert (first.status_code, second.status_code, first.headers["x-should-retry"]) == (424, 424, "false")
    stage.act(first.headers["Longwatch-Task"], "attach", provider_task_id="job-1")
    assert sdk.post("/jobs", json=KITE).json()["id"] == "job-1"
    assert len(stage.script.submits) == 1


def test_under_a_key_the_caller_hears_nothing_of_a_lost_answer_or_a_refusal(stage, sdk):
    stage.define(submit=KEYED_SUBMIT)
    stage.script.on("POST /jobs", Answer(429, {}), Answer(504, {}), Answer(202, {"id": "job-1"}))
    replies = [sdk.post("/jobs", json=KITE, headers={"Idempotency-Key": "a"}) for _ in range(2)]
    assert [reply.json() for reply in replies] == [{"id": "job-1"}] * 2
    assert len(stage.script.submits) == 3


def test_bad_input_comes_back_in_the_providers_words_without_the_key(stage, sdk):
    stage.define()
    stage.script.on("POST /jobs", Answer(400, {"error": f"no prompt, {SECRET}"}))
    reply = sdk.post("/jobs", json={})
    assert (reply.status_code, reply.json()) == (400, {"error": "no prompt, [secret]"})


@pytest.mark.parametrize("size", [10, 3_000_000])
def test_a_body_of_any_size_arrives_as_json_or_as_parts(stage, sdk, size):
    stage.define()
    numbered(stage)
    assert sdk.post("/jobs", json={"prompt": "x" * size}).status_code == 202
    stage.define(submit={"url": "/jobs", "id": "body.id", "encoding": "multipart"})
    form = {"data": KITE, "files": {"image": ("kite.png", b"x" * size)}}
    assert sdk.post("/jobs", **form).json() == sdk.post("/jobs", headers=REPEAT, **form).json() == {"id": "job-2"}
    as_json, as_parts = stage.script.submits
    assert len(as_json.json["prompt"]) == size
    assert as_parts.parts == [("prompt", None, b"a kite"), ("image", "kite.png", b"x" * size)]


@pytest.mark.parametrize("size", [10, 3_000_000])
def test_an_upload_is_passed_on_and_stays_its_callers(stage, sdk, size):
    upload = {"url": "/files", "field": "file", "form": {"purpose": "batch"}, "value": "body.id"}
    stage.define(upload=upload, gateway={"own_files": "input.file"})
    numbered(stage)
    stage.script.on("POST /files", Answer(200, {"id": "file-1"}))
    files = {"file": ("a.jsonl", b"x" * size)}
    assert sdk.post("/files", data={"purpose": "other"}, files=files).status_code == 422
    assert sdk.post("/files", data={"purpose": "batch"}, files=files).json() == {"id": "file-1"}
    assert stage.script.to("POST /files")[0].parts[1] == ("file", "a.jsonl", b"x" * size)
    other = {"X-Api-Key": stage.installation.token("operator")}
    assert sdk.post("/jobs", json={"image": "file-1"}, headers=other).status_code == 404
    assert sdk.post("/jobs", json={"file": "file-of-somebody"}).status_code == 404
    assert sdk.post("/jobs", json={"file": "file-1"}).status_code == 202


def test_a_repeat_finds_its_task_after_the_web_process_has_died(ready_installation, server):
    ready_installation.start()
    stage = Stage(ready_installation, server)
    stage.define()
    numbered(stage, delay=1.5)
    url, headers = f"{ready_installation.url}/gateway/{stage.name}/jobs", {"X-Key": ready_installation.token("client")}
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(httpx.post, url, json=KITE, headers=headers)
        wait_for(lambda: stage.script.submits, "the submit")
        ready_installation.children("web")[0].kill()
        assert isinstance(first.exception(), httpx.TransportError)
    assert httpx.post(url, json=KITE, headers=headers, timeout=30).json() == {"id": "job-1"}
    assert len(stage.script.submits) == 1
