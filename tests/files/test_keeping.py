"""Which of a result's files are kept, and from where."""

import base64

import pytest

from tasks_app.models import Blob, ResultFile, Task
from tasks_app.storage import backend, blobs
from tests.files.samples import (
    FETCHED,
    FILM,
    FILM_SHA256,
    FROM_THE_STORE,
    KITE,
    OWN_FILES,
    STORE,
    download,
    event_types,
    film,
    gives,
    kept_task,
)
from tests.support.caller import DEFINITION, SECRET
from tests.support.script import Answer, says


def test_a_file_outlives_its_link(world, store):
    task = kept_task(world, store)
    store.on("GET /kite.mp4", Answer(403, {}))
    (file,) = world.get(task)["files"]
    expected = {"name": "kite.mp4", "content_type": "video/mp4", "size": len(FILM), "sha256": FILM_SHA256}
    assert expected.items() <= file.items()
    assert download(world, task).getvalue() == FILM
    assert "authorization" not in store.seen[0].headers and len(store.seen) == 1
    assert event_types(world)[-2:] == ["task.succeeded", "task.files_kept"]
    world.act(task, "recheck")
    world.run(60)
    assert (len(store.seen), ResultFile.objects.count()) == (1, 1)


def test_by_default_only_what_expires_and_may_be_fetched_is_kept(world, store):
    signed = f"{STORE}/a.png?X-Amz-Date=20300107T090000Z&X-Amz-Expires=3600"
    store.otherwise = film()
    private = [signed.replace(":10", ":11"), signed.replace("127.0.0.1", "localhost")]
    result = {"signed": signed, "plain": KITE, "private": private, "inline": "data:text/plain,a%20kite"}
    task = world.play(gives(result), files={"origins": [STORE]})
    world.run(5)
    seen = world.get(task)
    assert [(file["name"], file["state"]) for file in seen["files"]] == [("a.png", "kept"), (f"{task}-1.txt", "kept")]
    assert seen["result_expires_at"] == seen["files"][0]["link_expires_at"] == "2030-01-07T10:00:00Z"
    assert (download(world, task, 1).getvalue(), seen["flags"]) == (b"a kite", [])


def test_a_recheck_of_an_earlier_success_fetches_nothing(world, store):
    task = world.play(gives(KITE))
    world.run(5)
    world.define(files=FROM_THE_STORE)
    world.act(task, "recheck")
    world.run(60)
    assert (world.get(task)["files"], store.seen) == ([], [])


@pytest.mark.parametrize(
    "encode", [base64.b64encode, base64.encodebytes, lambda it: base64.urlsafe_b64encode(it).rstrip(b"=")]
)
def test_inline_base64_becomes_a_file(world, encode):
    links = "result[].join('', ['data:', type, ';base64,', bytes])"
    task = world.play(gives([{"type": "video/mp4", "bytes": encode(FILM + b"!").decode()}]), files={"links": links})
    world.run(5)
    assert world.get(task)["files"][0]["name"] == f"{task}-0.mp4"
    assert download(world, task).getvalue() == FILM + b"!"


@pytest.mark.parametrize(
    ("links", "result", "problem"),
    [
        ("result", "data:image/png;base64,a?b*", "base64 is damaged"),
        ("result", "http://user:password@127.0.0.1:10/a", "holds a password"),
        ("result", "gs://bucket/kite.mp4", "starts with gs://"),
        pytest.param("result", f"{KITE}?{'x' * 20_000}", "characters long", id="too long"),
        ("join('', result)", 7, "cannot be worked out"),
    ],
)
def test_a_fault_in_naming_a_file_is_flagged(world, links, result, problem):
    task = world.play(gives(result), files={"links": links})
    world.run(5)
    assert world.state(task) == "succeeded file_not_kept"
    assert problem in world.get(task)["files"][0]["problem"]


def test_trying_again_follows_a_corrected_definition(world, store):
    store.otherwise = film()
    task = world.play(gives({"url": KITE}), files={"links": "join('', result)"})
    world.run(5)
    world.define(files={"links": "result.url"})
    world.act(task, "save_files")
    world.run(5)
    assert "not one of files.origins" in world.get(task)["files"][0]["problem"] and not store.seen
    world.define(files=FROM_THE_STORE)
    world.act(task, "save_files")
    world.run(5)
    assert (world.state(task), world.file_states(task)) == ("succeeded", ["kept"])
    assert world.refusal(task, "save_files") == "no_failed_file"


def test_a_bare_relative_link_is_below_the_providers_address(world):
    world.script.on("GET /files/kite.mp4", film())
    task = world.play(gives("files/kite.mp4"), files=OWN_FILES)
    world.run(5)
    assert world.file_states(task) == ["kept"]


@pytest.mark.parametrize(
    ("content", "content_type"),
    [
        (FILM, "video/mp4"),
        (FILM, "application/json"),
        ("caf\xe9".encode("latin-1"), "text/csv"),
        (b"<svg/>", "image/svg+xml"),
    ],
)
def test_a_fetch_that_is_not_text_is_kept_as_a_file(world, content, content_type):
    world.script.on("GET /jobs/job-1/content", Answer(200, content, {"Content-Type": content_type}))
    task = world.play(says("succeeded"), **FETCHED)
    world.run(5)
    assert (world.state(task), world.get(task)["result"]) == ("succeeded", {"file": 0, "content_type": content_type})
    assert download(world, task, role="support").getvalue() == content


def test_a_fetch_of_text_is_still_the_result_whatever_its_type(world):
    headers = {"Content-Type": "application/octet-stream"}
    world.script.on("GET /jobs/job-1/content", Answer(200, {"rows": 2}, headers))
    task = world.play(says("succeeded"), **FETCHED)
    world.run(5)
    assert (world.get(task)["result"], world.get(task)["files"]) == ({"rows": 2}, [])


@pytest.mark.parametrize(
    "start",
    ["data:video/mp4; codecs=avc1;base64,", 'data:video/mp4;codecs="avc1, mp4a";base64,', "DATA:video/mp4; BASE64,"],
)
def test_a_data_uri_is_kept_however_its_type_is_spelled(world, start):
    task = world.play(gives(start + base64.b64encode(FILM).decode()))
    world.run(5)
    assert download(world, task).getvalue() == FILM


@pytest.mark.parametrize(
    ("content", "name"),
    [(b'{"line": 1}\n{"line": 2}\n', "file-7.jsonl"), (b'{\n "a": 1\n}', "file-7"), (FILM, "file-7.mp4")],
)
def test_a_file_that_is_only_called_content_gets_a_name_and_a_type(world, content, name):
    world.script.on("GET /files/file-7/content", Answer(200, content, {"Content-Type": "application/octet-stream"}))
    task = world.play(gives("/files/file-7/content"), files=OWN_FILES)
    world.run(5)
    assert world.get(task)["files"][0]["name"] == name


def test_a_deleted_tasks_bytes_are_swept_and_no_others(world, store):
    first, second = kept_task(world, store), kept_task(world, store)
    Task.objects.filter(uid=first).delete()
    blobs.sweep()
    assert [path.name for path in backend.folder().rglob("*") if path.is_file()] == [Blob.objects.get().path[3:]]
    assert download(world, second).getvalue() == FILM


def test_support_gets_no_file_of_a_result_that_it_may_not_see(world, store):
    store.otherwise = film()
    task = world.play(gives(KITE), files=FROM_THE_STORE, read=DEFINITION["read"] | {"result": "body"})
    world.run(5)
    assert world.file_states(task) == ["kept"] and world.get(task, role="support")["files"] == []
    assert download(world, task, role="support").status_code == 403
    assert world.api("POST", f"/tasks/{task}/files/0/link", role="support").status_code == 403


# Where a link may lead


def test_the_key_goes_to_a_files_path_and_stays_behind_on_a_redirect(world, store):
    store.on("GET /blob?sig=a%2Fb", film(**{"Content-Disposition": 'attachment; filename="../a\u202e kite.mp4"'}))
    world.script.on("GET /files/1", Answer(302, b"", {"Location": f"{STORE}/blob?sig=a%2Fb"}))
    task = world.play(gives("/files/1"), files=OWN_FILES, headers={"Api-Version": "7"})
    world.run(5)
    assert world.get(task)["files"][0]["name"] == "a kite.mp4"
    sent = world.script.to("GET /files/1")[0].headers
    assert (sent["authorization"], sent["api-version"]) == (f"Bearer {SECRET}", "7")
    assert not {"authorization", "api-version"} & store.seen[0].headers.keys()


@pytest.mark.parametrize("by_redirect", [False, True])
@pytest.mark.parametrize("target", ["http://127.0.0.1:9/account", "http://127.0.0.1:11/kite.mp4"])
def test_a_link_reaches_neither_the_rest_of_the_api_nor_a_private_address(world, store, target, by_redirect):
    inside = world.other_host("http://127.0.0.1:11")
    store.on("GET /kite.mp4", Answer(302, b"", {"Location": target}))
    task = world.play(gives(KITE if by_redirect else target), files=OWN_FILES)
    world.run(60)
    assert world.state(task) == "succeeded file_not_kept"
    assert not inside.seen and not world.script.to("GET /account")
