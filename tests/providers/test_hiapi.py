import hiapi
import pytest

from tests.providers.vendors.base import FILE, KEY, install
from tests.providers.vendors.hiapi import OUTPUT, UNFINISHED, HiApi
from tests.support.script import Answer

PROMPT = {"prompt": "a red kite"}


def order(model):
    return {"model": model, "input": PROMPT}


def test_the_vendors_own_client_accepts_the_test_server(server, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    vendor, tasks = HiApi(server), hiapi.HiAPI(KEY, base_url=server.url).tasks
    words = []
    done = tasks.run(**order("good"), poll_interval=0.01, on_update=lambda task: words.append(task.status))
    assert words == [*UNFINISHED, "success"]
    assert [(file.url, file.expire_at) for file in done.output] == [(FILE, OUTPUT[0]["expireAt"])]
    with pytest.raises(hiapi.TaskFailed) as failure:
        tasks.run(**order("fails/TASK_TIMEOUT"), poll_interval=0.01)
    assert failure.value.code == "TASK_TIMEOUT"

    assert tasks.create(**order("slow-to-answer"), idempotency_key="once").idempotent_replay
    assert len(vendor.tasks) == 3
    with pytest.raises(hiapi.IdempotencyKeyMismatchError):
        tasks.create(**order("good"), idempotency_key="once")
    with pytest.raises(hiapi.InvalidRequestError):
        tasks.create(model="good", input={"callback": "misplaced"})
    with pytest.raises(hiapi.NotFoundError):
        tasks.retrieve("tk-hiapi-0")
    with pytest.raises(hiapi.AuthenticationError):
        hiapi.HiAPI("sk-another", base_url=server.url).tasks.retrieve(done.task_id)


def test_every_ending_through_the_real_poller(stage):
    vendor = HiApi(stage.script)
    install(stage, "hiapi", KEY)
    kinds = {"TASK_TIMEOUT": "transient", "INVALID_REQUEST": "permanent", "TASK_FAILED": "unclassified"}
    failing = {code: stage.submit(order(f"fails/{code}")) for code in kinds}
    good, refused, gone = stage.submit(order("good")), stage.submit({"model": "good"}), stage.watch("tk-hiapi-0")

    task = stage.until(good, status="succeeded")
    assert task["result"] == OUTPUT
    assert vendor.tasks[task["provider_task_id"]] == order("good")  # no callback, since none could reach us
    assert [poll["raw_status"] for poll in stage.rows(good, "polls")] == [*UNFINISHED, "success"]
    for code, kind in kinds.items():
        error = stage.until(failing[code], status="failed")["error"]
        assert (error["kind"], error["detail"]["code"]) == (kind, code)
    assert stage.until(refused, status="failed")["error"]["kind"] == "permanent"
    assert not stage.until(gone, "not_found")["terminal"]

    # The old key would only replay the failed task.
    stage.act(failing["TASK_TIMEOUT"], "retry")
    stage.until(failing["TASK_TIMEOUT"], status="failed", attempt=2)
    assert list(vendor.tasks.values()).count(order("fails/TASK_TIMEOUT")) == 2


def test_a_lost_answer_is_settled_under_its_key_and_billed_once(stage):
    vendor = HiApi(stage.script)
    vendor.refusals = [Answer(402, {"code": 402, "message": "Top up."}), Answer(503, {"code": 503})]
    install(stage, "hiapi", KEY)
    stage.until(stage.submit(order("slow-to-answer")), status="succeeded")
    assert len(vendor.tasks) == 1
    submits = stage.script.to("POST /v1/tasks")
    assert len(submits) == 5
    assert len({(request.headers["idempotency-key"], request.content) for request in submits}) == 1
