"""Files on their way to the provider."""

import base64

import pytest

from tasks_app.models import Blob, InputFile, Retention, Task, Upload
from tasks_app.storage import backend
from tasks_app.tasks import controls
from tests.files.samples import FILM, FILM_SHA256
from tests.support.caller import DEFINITION, KEYED_SUBMIT
from tests.support.script import HANG_UP, Answer, fails, succeeds

UPLOAD = {"url": "/files", "field": "file", "form": {"purpose": "batch"}, "value": "body.id"}
MULTIPART = DEFINITION["submit"] | {"encoding": "multipart"}


@pytest.fixture
def kite(world):
    world.script.on("POST /files", lambda request: Answer(200, {"id": f"file-{len(uploads(world))}"}))
    world.script.job(1, succeeds())
    return world.upload("kite.mp4", FILM, "video/mp4")


def uploads(world):
    return world.script.to("POST /files")


def test_an_upload_is_described(world):
    answer = world.ok(
        "POST", "/files?name=C:\\clips\\ kite.MP4 ", FILM, headers={"Content-Type": "application/x-www-form-urlencoded"}
    )
    del answer["id"]
    assert answer == {"name": "kite.MP4", "content_type": "video/mp4", "size": len(FILM), "sha256": FILM_SHA256}


@pytest.mark.parametrize(
    ("query", "content", "content_type", "cause"),
    [
        ("", FILM, "video/mp4", "name"),
        ("?name=/", FILM, "video/mp4", "name"),
        ("?name=a", b"", "video/mp4", "empty"),
        ("?name=a", b"--b--", "multipart/form-data; boundary=b", "--data-binary"),
    ],
    ids=["no name", "a folder", "empty", "a form"],
)
def test_a_bad_upload_is_told_why(world, query, content, content_type, cause):
    response = world.api("POST", f"/files{query}", content, headers={"Content-Type": content_type})
    assert response.status_code == 422 and cause in response.json()["message"]
    assert not Blob.objects.exists()


def test_an_upload_past_the_cap_is_refused(world):
    Retention.objects.create(pk=1, file_cap=100)
    response = world.api("POST", "/files?name=a", FILM)
    assert (response.status_code, response.json()["code"]) == (507, "no_room")


def test_by_default_a_file_goes_as_a_data_uri(world, kite):
    world.define()
    task = world.submit({"clips": [{"from": kite}], "not a file": {"$file": "a", "b": 1}})
    world.run(5)
    data_uri = f"data:video/mp4;base64,{base64.b64encode(FILM).decode()}"
    assert world.script.submits[0].json == {"clips": [{"from": data_uri}], "not a file": {"$file": "a", "b": 1}}
    assert world.get(task)["input"]["clips"] == [{"from": kite}]


def test_data_uris_are_held_to_the_limit_on_an_input(world, kite):
    world.define()
    Blob.objects.update(size=13 * 2**20)
    response = world.api("POST", "/tasks", {"provider": "acme", "input": {"first": kite, "last": kite}})
    assert response.status_code == 422 and "over 32 MiB" in response.json()["message"]


def test_in_a_multipart_submit_a_file_is_a_part_and_a_resend_has_the_same_bytes(world, kite):
    world.script.on("POST /jobs", HANG_UP, Answer(202, {"id": "job-1"}))
    world.define(submit=KEYED_SUBMIT | MULTIPART)
    note = world.upload('a "note".txt', b"hi", "text/plain")
    task = world.submit({"prompt": "a kite", "clips": [kite, kite], "options": {"note": note}})
    world.run(30)
    first, second = world.script.submits
    assert first.parts == [
        ("prompt", None, b"a kite"),
        ("options", None, b'{"note":"data:text/plain;base64,aGk="}'),
        *[("clips", "kite.mp4", FILM)] * 2,
    ]
    assert (second.content, world.state(task)) == (first.content, "succeeded")


def test_each_file_is_uploaded_once_before_the_submit(world, kite):
    world.define(upload=UPLOAD, submit=DEFINITION["submit"] | {"body": "{ids: [input.a, input.b, input.c]}"})
    task = world.submit({"a": kite, "b": world.upload("note.txt", b"hi"), "c": kite})
    world.run(10)
    assert uploads(world)[0].parts == [("purpose", None, b"batch"), ("file", "kite.mp4", FILM)]
    assert [request.json for request in world.script.submits] == [{"ids": ["file-1", "file-2", "file-1"]}]
    assert world.state(task) == "succeeded"


def test_without_a_field_an_upload_is_the_raw_bytes(world, kite):
    world.define(upload={"url": "/files", "value": "{uri: body.id}"}, headers={"Content-Type": "application/json"})
    world.submit({"clip": kite})
    world.run(10)
    (upload,) = uploads(world)
    assert (upload.content, upload.headers["content-type"]) == (FILM, "video/mp4")
    assert world.script.submits[0].json == {"clip": {"uri": "file-1"}}


@pytest.mark.parametrize(
    "trouble", [HANG_UP, Answer(delay=999), *(Answer(code, {}) for code in (200, 401, 402, 429, 500))]
)
def test_an_upload_that_fails_unclearly_is_repeated_and_leaves_no_doubt(world, kite, trouble):
    world.script.on("POST /files", trouble, trouble, Answer(200, {"id": "file-9"}))
    world.define(upload=UPLOAD)
    task = world.submit({"clip": kite})
    world.run(300)
    assert (world.state(task), [it.json for it in world.script.submits]) == ("succeeded", [{"clip": "file-9"}])


def test_a_file_that_the_provider_refuses_fails_its_task_and_no_other(world, kite):
    world.script.on("POST /files", Answer(413, {"error": {"code": "TOO_LARGE"}}))
    world.define(upload=UPLOAD)
    refused, other = world.submit({"clip": kite}), world.submit()
    world.run(10)
    seen = world.get(refused)
    assert (seen["status"], seen["error"]["kind"], seen["error_code"]) == ("failed", "permanent", "TOO_LARGE")
    assert (world.state(other), len(world.script.submits)) == ("succeeded", 1)


def test_an_upload_that_always_fails_does_not_block_the_queue(world, kite):
    world.script.on("POST /files", Answer(500, {}))
    world.script.otherwise = succeeds()
    world.define(upload=UPLOAD)
    world.submit({"clip": kite})
    world.run(2)
    others = [world.submit() for _ in range(10)]
    world.run(600)
    assert {world.state(task) for task in others} == {"succeeded"}


def test_a_resend_keeps_the_uploads_value_and_a_retry_uploads_again(world, kite):
    world.script.on("POST /jobs", HANG_UP, Answer(202, {"id": "job-1"}), Answer(202, {"id": "job-2"}))
    world.script.job(1, fails())
    world.define(upload=UPLOAD, submit=KEYED_SUBMIT)
    task = world.submit({"clip": kite})
    world.run(30)
    world.act(task, "retry")
    world.run(5)
    assert [request.json["clip"] for request in world.script.submits] == ["file-1", "file-1", "file-2"]


def test_a_submit_in_doubt_whose_upload_is_not_on_record_is_left_to_a_person(world, kite):
    world.script.on("POST /jobs", HANG_UP)
    world.define(upload=UPLOAD, submit=KEYED_SUBMIT)
    task = world.submit({"clip": kite})
    world.run()
    InputFile.objects.update(value="", value_is_for="")  # as in a backup from before the upload
    world.run(60)
    assert (world.state(task), len(world.script.submits)) == ("pending submit_uncertain", 1)


def test_an_old_upload_is_made_again(world, kite):
    world.script.on("POST /jobs", Answer(429, {}, {"Retry-After": 3600}))
    world.define(upload=UPLOAD)
    world.submit({"clip": kite})
    world.run(1)
    world.skip(13 * 3600)
    world.run(60)
    assert (len(uploads(world)), world.script.submits[-1].json) == (2, {"clip": "file-2"})


@pytest.mark.parametrize("is_known_dead", [False, True])
def test_a_worker_that_dies_during_an_upload_leaves_no_doubt(world, kite, is_known_dead):
    world.define(upload=UPLOAD)
    task = world.submit({"clip": kite})
    (call,) = world.claim("dying")
    assert call.kind == "upload"
    if is_known_dead:
        controls.take_over_from("dying")
    world.run(120)
    assert (world.state(task), len(world.script.submits)) == ("succeeded", 1)


def test_during_its_upload_a_task_is_said_to_be_in_line_and_not_billed(world, kite):
    world.define(upload=UPLOAD)
    task = world.submit({"clip": kite})
    (upload,) = world.claim()
    assert "is in line, not yet billed" in world.get(task)["message"]
    world.record(world.perform(upload))
    (submit,) = world.claim()
    assert submit.kind == "submit" and "waiting for the provider to confirm it" in world.get(task)["message"]


def test_a_task_is_cancelled_during_its_upload(world, kite):
    world.define(upload=UPLOAD)
    task = world.submit({"clip": kite})
    (call,) = world.claim()
    world.act(task, "cancel")
    world.record(world.perform(call))
    world.run(120)
    assert (world.state(task), world.script.submits) == ("cancelled", [])


@pytest.mark.parametrize("keys", [{}, {"upload": UPLOAD}, {"submit": MULTIPART}])
def test_a_file_that_is_gone_fails_the_task_with_nothing_sent(world, kite, keys):
    world.define(**keys)
    task = world.submit({"clip": kite})
    backend.storage().delete(Blob.objects.get().path)
    world.run(30)
    assert "missing from the file storage" in world.get(task)["error"]["detail"] and not world.script.seen


def test_a_file_is_its_owners_but_stays_with_a_task_that_is_resubmitted(world):
    world.define()
    world.script.job(1, fails())
    kite, other = (world.upload("kite.mp4", FILM, role="client") for _ in range(2))
    response = world.api("POST", "/tasks", {"provider": "acme", "input": {"clip": kite}})
    assert response.status_code == 422 and "have not uploaded" in response.json()["message"]
    task = world.submit({"clip": kite}, role="client")
    world.run(10)
    assert world.api("POST", f"/tasks/{task}/resubmit", {"input": {"clip": other}}).status_code == 422
    world.act(task, "resubmit", input={"clip": kite, "seed": 2})
    world.run(1)
    assert world.script.submits[1].json["clip"].startswith("data:video/mp4")
    assert Upload.objects.get(uid=kite["$file"]).uses.count() == Task.objects.count() == 2


@pytest.mark.parametrize("cap", [{"max_running": 1}, {"workload_max_running": {"*": 1}}])
def test_a_task_keeps_its_place_while_its_files_are_uploaded(world, kite, cap):
    world.script.otherwise = succeeds()
    world.define(upload=UPLOAD, **cap)
    world.submit({"clip": kite, "note": world.upload("note.txt", b"hi")}, priority=1, workload="video")
    for _ in range(3):
        world.submit(workload="video")
    for _ in range(60):
        world.record(*map(world.perform, world.claim_all()))
        world.skip(1)
    assert ["clip" in request.json for request in world.script.submits] == [True, False, False, False]
