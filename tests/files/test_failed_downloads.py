"""Links that die, stores that fail, and downloaders that stop."""

import pytest

from tasks_app.files import keeping
from tasks_app.models import Blob, ResultFile
from tasks_app.storage import backend
from tests.files.planning import poll_until_planned
from tests.files.samples import (
    FETCHED,
    FILM,
    FROM_THE_STORE,
    KITE,
    STORE,
    download,
    event_types,
    film,
    gives,
)
from tests.support.script import HANG_UP, Answer, says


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
    poll_until_planned(world, 2)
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
    poll_until_planned(world)
    lost = keeping.claim()
    assert keeping.claim() is None
    world.run(10)
    assert world.file_states(task) == ["kept"]
    keeping.keep(lost)  # it was only frozen
    world.run(5)
    assert Blob.objects.get() == ResultFile.objects.get().blob
    assert len([path for path in backend.folder().rglob("*") if path.is_file()]) == 1


def test_a_file_does_not_wait_for_a_clock_that_has_stepped_back(world, store):
    store.otherwise = film()
    task = world.play(gives(KITE), files=FROM_THE_STORE)
    poll_until_planned(world)
    world.skip(-3600)
    world.run(10)
    assert world.file_states(task) == ["kept"]


@pytest.mark.parametrize("trouble", ["outage", "pause"])
def test_a_dead_link_is_not_given_up_before_the_provider_could_give_a_new_one(world, store, trouble):
    store.otherwise = Answer(403, {})
    store.on("GET /kite.mp4?sig=2", film())
    task = world.play(gives(f"{KITE}?sig=1"), Answer(503, {}), files=FROM_THE_STORE)
    poll_until_planned(world)
    world.ok("POST", "/providers/acme/pause", {"reads": trouble == "pause"})
    world.run(1800)
    assert world.state(task) == "succeeded file_not_kept"
    world.ok("POST", "/providers/acme/pause", {"reads": False})
    world.script.job(1, gives(f"{KITE}?sig=2"))
    world.run(600)
    assert (world.state(task), world.file_states(task)) == ("succeeded", ["kept"])


def test_a_dead_link_is_given_up_after_a_day_of_unanswered_reads(world, store):
    store.otherwise = Answer(403, {})
    world.play(gives(KITE), Answer(503, {}), files=FROM_THE_STORE)
    poll_until_planned(world)
    world.run(600)
    world.skip(24 * 3600)
    world.run(600)
    assert ResultFile.objects.get().due_at is None


def test_an_old_file_outlasts_one_unanswered_read(world, store):
    store.otherwise = Answer(403, {})
    store.on("GET /kite.mp4?sig=2", film())
    task = world.play(gives(f"{KITE}?sig=1"), Answer(503, {}), gives(f"{KITE}?sig=2"), files=FROM_THE_STORE)
    poll_until_planned(world)
    world.skip(48 * 3600)
    world.run(60)
    assert world.file_states(task) == ["kept"]


def test_a_link_that_dies_while_its_store_is_down_is_renewed(world, store):
    store.otherwise = Answer(503, {})
    task = world.play(gives(f"{KITE}?sig=1"), files=FROM_THE_STORE)
    world.run(1200)
    store.otherwise = Answer(403, {})
    store.on("GET /kite.mp4?sig=2", film())
    world.script.job(1, gives(f"{KITE}?sig=2"))
    world.run(1800)
    assert world.file_states(task) == ["kept"]


@pytest.mark.parametrize("code", [401, 402])
def test_a_file_outlasts_trouble_with_the_account(world, code):
    headers = {"Content-Type": "video/mp4"}
    world.script.on("GET /jobs/job-1/content", Answer(200, FILM, headers), Answer(code, {}))
    task = world.play(says("succeeded"), **FETCHED)
    world.run(1800)
    world.script.on("GET /jobs/job-1/content", film())
    world.run(1800)
    assert (world.state(task), world.file_states(task)) == ("succeeded", ["kept"])
