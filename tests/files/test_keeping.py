"""Saving a result's files, on a moved clock."""

import base64
import itertools
from types import SimpleNamespace

import pytest

from tasks_app.files import keeping
from tasks_app.health import attention
from tasks_app.models import Blob, ResultFile, Retention, Task, clock
from tasks_app.storage import backend, blobs, room
from tests.files.samples import FILM, FILM_SHA256, FROM_THE_STORE, STORE, download, film, gives, kept_task
from tests.support.caller import DEFINITION, SECRET
from tests.support.script import HANG_UP, Answer, says

KITE = f"{STORE}/kite.mp4"
OWN_FILES = {"links": "result", "paths": ["/files/*"], "origins": [STORE]}
FETCHED = {"read": {"url": "/jobs/{id}", "status": "body.status"}, "fetch": {"url": "/jobs/{id}/content"}}


def event_types(world):
    return [event["type"] for event in world.ok("GET", "/events?limit=500")["items"]]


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


# Links that die, and stores that fail


@pytest.mark.parametrize("renewed", ["/kite.mp4?sig=2", "/other.mp4"])
def test_a_dead_link_is_renewed_by_a_fresh_read(world, store, renewed):
    store.otherwise = Answer(403, {})
    store.on(f"GET {renewed}", film())
    store.on("GET /cover.png", film())
    results = ([f"{STORE}/cover.png", f"{STORE}{path}"] for path in ("/kite.mp4?sig=1", renewed))
    task = world.play(*map(gives, results), files=FROM_THE_STORE)
    world.run(10)
    assert (world.state(task), world.file_states(task)) == ("succeeded", ["kept", "kept"])
    assert [poll["cause"] for poll in world.rows(task, "polls")] == ["schedule", "new_link"]


@pytest.mark.parametrize(
    "answer",
    [
        Answer(404, {}),
        Answer(500, {}),
        Answer(202, {}),
        Answer(200, b""),
        Answer(200, FILM[:100], {"Content-Length": len(FILM)}),
        Answer(200, b"<h1>Log in</h1>", {"Content-Type": "text/html"}),
        Answer(302, b"", {"Location": "/kite.mp4"}),
        HANG_UP,
    ],
)
def test_a_file_that_does_not_come_whole_is_flagged_and_still_tried(world, store, answer):
    store.otherwise = answer
    task = world.play(gives(KITE), files=FROM_THE_STORE)
    world.run(10)
    assert (world.state(task), world.file_states(task)) == ("succeeded", ["pending"])
    world.run(20)
    assert (world.state(task), world.file_states(task)) == ("succeeded file_not_kept", ["failed"])
    assert "new_link" in [poll["cause"] for poll in world.rows(task, "polls")]
    assert download(world, task).json()["code"] == "file_not_kept"
    store.otherwise = film()
    world.run(60)
    assert (world.state(task), download(world, task).getvalue()) == ("succeeded", FILM)
    assert Blob.objects.count() == 1 and not list((backend.folder() / "incoming").iterdir())


def test_a_new_link_is_followed_before_it_too_can_die(world, store):
    def a_link_for_a_moment(request):
        link = f"/kite.mp4?at={request.at}"
        if len(world.script.reads()) > 3:
            store.on(f"GET {link}", lambda fetch: film() if fetch.at < request.at + 1 else Answer(403, {}))
        return gives(STORE + link)

    task = world.play(a_link_for_a_moment, files=FROM_THE_STORE)
    world.run(10)
    assert (world.state(task), world.file_states(task)) == ("succeeded", ["kept"])


def test_a_file_that_keeps_failing_gives_way_to_a_new_one(world, store):
    world.play(gives(f"{KITE}?Expires=1893456000&Signature=old"), files=FROM_THE_STORE)
    world.run(8)
    world.script.job(2, gives(f"{STORE}/new.mp4"))
    world.submit()
    while ResultFile.objects.count() < 2:
        world.record(*map(world.perform, world.claim()))
        world.skip(1)
    world.skip(20)
    assert keeping.claim().name == "new.mp4"
    third = world.submit()  # but it still goes before further work
    assert not world.claim() and world.get(third)["held"] == "unsaved_files"
    assert keeping.claim().name == "kite.mp4"


def test_dead_files_are_given_up_though_each_read_gives_new_links(world, store):
    store.otherwise = Answer(403, {})
    task = world.play(lambda request: gives([f"{STORE}/{name}?at={request.at}" for name in "ab"]), files=FROM_THE_STORE)
    world.run(7200)
    assert world.state(task) == "succeeded file_not_kept"
    assert not ResultFile.objects.exclude(due_at=None).exists() and len(world.script.reads()) < 25


def test_a_wait_that_the_store_asks_for_is_no_failure(world, store):
    store.on("GET /kite.mp4", *[Answer(429, {}, {"Retry-After": 20})] * 8, film())
    task = world.play(gives(KITE), files=FROM_THE_STORE)
    world.run(200)
    assert world.file_states(task) == ["kept"] and "task.flagged" not in event_types(world)
    assert [round(later.at - first.at) for first, later in zip(store.seen, store.seen[1:], strict=False)] == [20] * 8


def test_a_file_past_the_limit_is_refused_at_once(world, store):
    store.otherwise = film(**{"Content-Length": 21 * 2**30})
    task = world.play(gives(KITE), files=FROM_THE_STORE)
    world.run(600)
    assert "20 GiB at most" in world.get(task)["files"][0]["problem"] and len(store.seen) == 1


def test_only_a_success_whose_file_is_lost_is_resubmitted_and_only_with_a_reason(world, store):
    store.otherwise = Answer(404, {})
    task = world.play(gives(KITE), files=FROM_THE_STORE)
    world.run(5)
    assert world.refusal(task, "resubmit", reason="It is slow.") == "succeeded"
    world.run(30)
    assert (world.refusal(task, "resubmit"), world.refusal(task, "retry")) == ("reason_required", "succeeded")
    world.script.job(2, gives(f"{STORE}/second.mp4"))
    store.on("GET /second.mp4", film())
    successor = world.act(task, "resubmit", reason="The provider has deleted it.")["id"]
    assert world.get(task)["latest"]["id"] == successor
    world.run(10)
    assert world.get(task)["latest"]["files"][0]["state"] == "kept"
    assert world.refusal(task, "resubmit", reason="Again.") == "already_resubmitted"


def test_a_downloader_that_dies_is_taken_over(world, store):
    store.otherwise = film()
    task = world.play(gives(KITE), files=FROM_THE_STORE)
    while not ResultFile.objects.exists():
        world.record(*map(world.perform, world.claim()))
        world.skip(1)
    lost = keeping.claim()
    assert keeping.claim() is None
    world.run(10)
    assert world.file_states(task) == ["kept"]
    keeping.keep(lost)  # it was only frozen
    world.run(5)
    assert Blob.objects.get() == ResultFile.objects.get().blob
    assert len([path for path in backend.folder().rglob("*") if path.is_file()]) == 1


# Order and limits


def test_the_soonest_expiry_goes_first(world, store):
    store.otherwise = film()
    outputs = [
        {"url": f"{STORE}/{name}", "until": until}
        for name, until in (("a", 1999999999), ("b", None), ("c", 1899999999))
    ]
    world.play(gives(outputs), files=FROM_THE_STORE, links={"expires_key": "until"})
    world.run(5)
    assert [request.route for request in store.seen] == ["GET /c", "GET /a", "GET /b"]


def test_downloads_with_the_key_keep_to_the_providers_limit_and_its_pause(world):
    world.script.otherwise = film()
    task = world.play(gives([f"/files/{n}" for n in range(5)]), files=OWN_FILES, requests_per_minute=20)
    while not ResultFile.objects.exists():
        world.record(*map(world.perform, world.claim()))
        world.skip(1)
    world.ok("POST", "/providers/acme/pause", {"reads": True})
    world.run(30)
    assert len(world.script.seen) == 2
    world.ok("POST", "/providers/acme/pause", {"reads": False})
    world.run(60)
    times = [request.at for request in world.script.seen]
    assert world.file_states(task) == ["kept"] * 5
    assert min(later - first for first, later in itertools.pairwise(times)) >= 2.99


@pytest.mark.parametrize("link", ["/files/{}", STORE + "/{}?Expires={:.0f}&Signature=a"])
def test_files_that_need_the_key_or_expire_soon_go_before_further_submits(world, store, link):
    world.script.otherwise = store.otherwise = film()
    links = [link.format(n, clock.now().timestamp() + 300) for n in range(5)]
    first = world.play(gives(links), files=OWN_FILES, requests_per_minute=60)
    while not ResultFile.objects.exists():
        world.record(*map(world.perform, world.claim()))
        world.skip(1)
    world.skip(4)
    world.script.job(2, gives(7))
    second = world.submit()
    assert not world.claim() and world.get(second)["held"] == "unsaved_files"
    world.run(30)
    assert (world.file_states(first), world.state(second)) == (["kept"] * 5, "succeeded")


@pytest.mark.parametrize("short_of", ["cap", "disk"])
def test_without_room_files_wait_and_so_do_submits(world, store, monkeypatch, short_of):
    store.otherwise = film()
    with monkeypatch.context() as patch:
        if short_of == "cap":
            Retention.objects.create(pk=1, file_cap=len(FILM) - 1)
        else:
            patch.setattr(room.shutil, "disk_usage", lambda path: SimpleNamespace(total=100 * 2**30, free=2**30))
        first = world.play(gives(KITE), files=FROM_THE_STORE)
        world.run(120)
        world.script.job(2, gives(KITE))
        second = world.submit()
        world.run(120)
        assert (world.state(first), world.file_states(first)) == ("succeeded", ["pending"])
        assert short_of in world.get(first)["files"][0]["problem"] and len(store.seen) <= 1
        assert world.get(second)["held"] == "unsaved_files"
    Retention.objects.update(file_cap=None)
    world.run(30)
    assert [world.file_states(task) for task in (first, second)] == [["kept"], ["kept"]]


# Other sources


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


# Endings that change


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
    def poll_until(files):
        while ResultFile.objects.count() < files:
            world.record(*map(world.perform, world.claim()))
            world.skip(1)

    failure = says("failed", error={"code": "BUSY", "part": "data:,one"})
    task = world.play(failure, files={"error_links": "error.part"})
    poll_until(1)
    world.script.job(2, gives(["data:,two", "data:,three"]))
    world.act(task, "retry")
    poll_until(3)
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
