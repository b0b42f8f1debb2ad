"""The files of a job that did not succeed, or whose ending changes."""

import pytest

from tasks_app.health import attention
from tasks_app.models import Blob, ResultFile, Task, clock
from tasks_app.storage import backend, blobs
from tests.files.planning import poll_until_planned
from tests.files.samples import (
    FILM,
    FILM_SHA256,
    FROM_THE_STORE,
    KITE,
    STORE,
    download,
    film,
    gives,
)
from tests.support.caller import DEFINITION
from tests.support.script import HANG_UP, Answer, says


@pytest.mark.parametrize("ending", ["cancelled", "expired", "failed"])
def test_what_was_paid_for_is_kept_of_a_job_that_did_not_succeed(world, ending):
    world.script.on("GET /files/lines", Answer(404, {}))
    task = world.play(
        says(ending, error={"lines": "/files/lines"}), files={"error_links": "error.lines", "paths": ["/files/*"]}
    )
    world.run(40)
    assert world.state(task) == f"{ending} file_not_kept"
    assert Task.objects.filter(attention.needing_attention(clock.now())).exists()
    world.script.on("GET /files/lines", Answer(200, b'{"line": 1}\n'))
    world.run(60)
    assert (world.state(task), download(world, task).getvalue()) == (ending, b'{"line": 1}\n')


def test_the_files_of_a_wrongly_attached_job_go_with_it(world, store):
    store.otherwise = film()
    world.script.on("POST /jobs", HANG_UP)
    task = world.play(gives(KITE), files=FROM_THE_STORE)
    world.run(5)
    world.act(task, "attach", provider_task_id="job-1")
    world.run(5)
    link = world.ok("POST", f"/tasks/{task}/files/0/link")["url"]
    path = Blob.objects.get().path
    world.act(task, "detach", reason="It is another customer's.")
    world.run(5)
    assert (download(world, task).status_code, world.client.get(link).status_code) == (404, 404)
    assert not Blob.objects.exists() and not backend.storage().exists(path)


@pytest.mark.parametrize("runs_again", [False, True])
def test_a_result_is_kept_though_an_ending_that_was_taken_back_had_files(world, store, runs_again):
    store.on("GET /part.mp4", Answer(200, b"a part"))
    store.on("GET /kite.mp4", film())
    files = FROM_THE_STORE | {"error_links": "error.part"}
    task = world.play(says("cancelled", error={"part": f"{STORE}/part.mp4"}), files=files)
    world.run(30)
    assert (world.state(task), world.file_states(task)) == ("cancelled", ["kept"])
    world.script.job(1, *[says("running")] * runs_again, gives(KITE))
    world.act(task, "recheck")
    world.run(60)
    assert (world.state(task), world.file_states(task)) == ("succeeded", ["kept"])
    assert download(world, task).getvalue() == FILM and Blob.objects.count() == 1


@pytest.mark.parametrize(("ending", "key"), [("succeeded", "result"), ("cancelled", "error")])
def test_a_link_that_only_a_later_read_gives_is_kept(world, store, ending, key):
    store.otherwise = film()
    task = world.play(says(ending, **{key: {"url": None}}), files=FROM_THE_STORE | {"error_links": "error"})
    world.run(30)
    world.script.job(1, says(ending, **{key: {"url": KITE}}))
    world.act(task, "recheck")
    world.run(5)
    assert (world.state(task), world.file_states(task)) == (ending, ["kept"])


def test_an_inline_file_keeps_its_own_bytes_when_the_task_and_the_definition_move_on(world):
    failure = says("failed", error={"code": "BUSY", "part": "data:,one"})
    task = world.play(failure, files={"error_links": "error.part"})
    poll_until_planned(world, 1)
    world.script.job(2, gives(["data:,two", "data:,three"]))
    world.act(task, "retry")
    poll_until_planned(world, 3)
    world.define(files={"links": "result[1]"})
    world.run(5)
    kept = [blobs.reader_of(file.blob).read() for file in ResultFile.objects.order_by("pk")]
    assert kept == [b"one", b"two", b"three"]


def test_the_whole_results_file_is_kept_after_a_partial_ones(world, store):
    store.on("GET /draft.mp4", Answer(200, b"a draft"))
    store.on("GET /kite.mp4", film())
    read = DEFINITION["read"] | {"partial": "body.draft"}
    task = world.play(says("succeeded", result=f"{STORE}/draft.mp4", draft=True), files=FROM_THE_STORE, read=read)
    world.run(30)
    assert (world.state(task), world.file_states(task)) == ("succeeded result_partial", ["kept"])
    world.script.job(1, gives(KITE))
    world.act(task, "recheck")
    world.run(5)
    assert FILM_SHA256 in [file["sha256"] for file in world.get(task)["files"]]


def test_a_failed_file_stays_flagged_when_an_automatic_retry_is_called_off(world):
    failure = says("failed", error={"code": "BUSY", "part": "gs://bucket/part.mp4"})
    task = world.play(failure, profile={"auto_retry": True}, files={"error_links": "error.part"})
    poll_until_planned(world)
    assert world.state(task) == "pending file_not_kept"
    world.act(task, "cancel")
    assert (world.state(task), world.file_states(task)) == ("cancelled file_not_kept", ["failed"])


def test_an_earlier_attempts_dead_link_has_the_next_job_read_no_more_often(world, store):
    failure = says("failed", error={"code": "BUSY", "part": f"{STORE}/part.mp4"})
    task = world.play(failure, files=FROM_THE_STORE | {"error_links": "error.part"})
    poll_until_planned(world)
    world.script.job(2, says("running"))
    world.act(task, "retry")
    world.run(60)
    assert "new_link" not in [poll["cause"] for poll in world.rows(task, "polls")]
