"""The BentoML preset against a real `bentoml serve`."""

import struct

import pytest

from tests.providers.servers.bento import Bento
from tests.providers.servers.staging import check_backlog_waits, staged
from tests.providers.vendors.base import KEY, install
from tests.support.machine import wait_for
from tests.support.script import Answer, says

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def bento(tmp_path_factory):
    with Bento(tmp_path_factory.mktemp("bentoml")) as server:
        yield server


@pytest.fixture
def stage(installation, bento):
    with staged(installation, bento, "bentoml", task="shout") as mine:
        yield mine


@pytest.fixture
def gate(tmp_path):
    """The task `wait` runs until this file is made."""
    yield tmp_path / "gate"
    (tmp_path / "gate").touch()


def start(bento, name, **request):
    return bento.call("POST", f"/{name}/submit", **request).json()["task_id"]


def test_text_goes_in_and_comes_out(stage, bento):
    tasks = [stage.submit({"text": "a red kite, 风筝"}, role="client")]
    tasks.append(stage.watch(start(bento, "shout", json={"text": "a red kite, 风筝"})))
    for task in tasks:
        assert stage.until(task, status="succeeded", flags=[])["result"] == "A RED KITE, 风筝"


def test_empty_text_is_no_clean_success(stage):
    assert stage.until(stage.submit({"text": ""}), "result_missing", status="succeeded")["result"] is None


def test_a_retry_is_followed_under_its_new_id(stage, bento):
    task = stage.submit({"text": "a kite"}, workload="fail_once")
    failed = stage.until(task, status="failed", terminal=True)
    assert "server log" in failed["error"]["detail"]["error"]
    stage.act(task, "retry")
    done = stage.until(task, status="succeeded", attempt=2)
    assert (done["result"], done["provider_task_id"] != failed["provider_task_id"]) == ("A KITE", True)
    assert [bento.log().count(f"path=/fail_once/{call}") for call in ("submit", "retry")] == [1, 1]


def test_an_errors_text_is_fetched(stage):
    too_long, misnamed = stage.submit({"text": "a kite " * 9}), stage.submit({"prompt": "a kite"})
    error = stage.until(too_long, status="failed", terminal=True)["error"]
    assert (error["kind"], error["detail"]) == ("permanent", {"error": "Give at most 40 characters."})
    error = stage.until(misnamed, status="failed", terminal=True)["error"]
    assert (error["kind"], error["detail"]["detail"][0]["loc"]) == ("permanent", ["text"])


def test_fields_can_be_sent_as_multipart(stage):
    provider = stage.ok("GET", f"/providers/{stage.name}")
    provider["submit"]["encoding"] = "multipart"
    stage.ok("PUT", f"/providers/{stage.name}", provider)
    fields = {"text": 'a "red"\r\n--kite, 风筝', "count": 3, "options": {"sizes": [1, 2]}}
    assert stage.until(stage.submit(fields, workload="describe"), status="succeeded")["result"] == fields


def test_a_running_task_is_not_cancelled_since_the_work_would_go_on(stage, bento, gate):
    task = stage.submit({"until": str(gate)}, workload="wait")
    job = stage.until(task, status="running")["provider_task_id"]
    assert stage.refusal(task, "cancel") == "cancel_unsafe"

    assert bento.call("PUT", f"/wait/cancel?task_id={job}").status_code == 400
    stage.until(task, status="cancelled")
    gate.touch()
    wait_for(lambda: bento.call("GET", f"/wait/get?task_id={job}").text == "done")
    assert stage.act(task, "recheck")["result"] == "done"


def test_a_task_that_has_not_started_is_cancelled(world):
    """Only a service behind a real queue says pending, so these replies are scripted."""
    install(world, "bentoml", KEY, task="shout")
    world.script.on("GET /shout/status?task_id=7c1e", says("pending"))
    world.script.on("PUT /shout/cancel?task_id=7c1e", Answer(body={}))
    task = world.watch("7c1e")
    world.run()
    world.act(task, "cancel")
    world.script.on("GET /shout/status?task_id=7c1e", says("canceled"))
    world.run(10)
    [cancel] = world.script.to("PUT /shout/cancel?task_id=7c1e")
    assert (world.state(task), cancel.headers["authorization"]) == ("cancelled", f"Bearer {KEY}")


def test_a_backlog_waits_while_the_service_is_full(stage, bento, gate):
    wait_for(lambda: bento.call("POST", "/wait/submit", json={"until": str(gate)}).status_code == 429)
    tasks = [stage.submit({"text": text}) for text in ("one", "two")]
    check_backlog_waits(stage, tasks, "provider_busy")
    gate.touch()
    assert [stage.until(task, status="succeeded", attempt=1)["result"] for task in tasks] == ["ONE", "TWO"]


def test_an_unknown_id_is_not_found(stage):
    stage.until(stage.watch("0" * 32), "not_found")


def test_a_client_takes_an_image_through_the_service(stage, bento):
    """One provider has both tasks, though `draw` is sent JSON and `resize` multipart."""

    def picture_from(workload, input):
        task = stage.submit(input, workload=workload, role="client")
        wait_for(lambda: stage.get(task, role="client")["terminal"])
        file, done = stage.api("GET", f"/tasks/{task}/files/0", role="client"), stage.get(task, role="client")
        assert (done["status"], done["flags"], file.headers["content-type"]) == ("succeeded", [], "image/png")
        assert file.content == bento.call("GET", f"/{workload}/get?task_id={done['provider_task_id']}").content
        return file.content

    provider = stage.ok("GET", f"/providers/{stage.name}")
    stage.ok("PUT", f"/providers/{stage.name}", provider | {"workloads": ["draw", "resize"]})
    drawn = stage.upload("kite.png", picture_from("draw", {"colour": "red"}), "image/png", role="client")
    resized = picture_from("resize", {"image": drawn, "width": 3})
    assert struct.unpack(">II", resized[16:24]) == (3, 3)


def test_text_that_looks_like_a_number_stays_text_on_its_way_in(stage):
    fields = {"text": "42", "count": 3, "options": {}}
    assert stage.until(stage.submit(fields, workload="describe"), status="succeeded")["result"] == fields


def test_a_service_with_no_key_is_not_marked_as_lacking_one(world, person):
    install(world, "bentoml", "", task="shout")
    assert "No key" not in person("admin").get("/providers/").text
    world.name = "other"
    world.define(secret="")
    assert "No key" in person("admin").get("/providers/").text
