"""The order of downloads, their limits, and how they hold the queue."""

import itertools
from types import SimpleNamespace

import pytest

from tasks_app.files import keeping
from tasks_app.models import Retention, clock
from tasks_app.storage import room
from tests.files.planning import poll_until_planned
from tests.files.samples import FILM, FROM_THE_STORE, KITE, OWN_FILES, STORE, film, gives
from tests.support.script import says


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
    poll_until_planned(world)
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
    poll_until_planned(world)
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


def test_downloads_with_the_key_do_not_wait_for_the_poller_while_the_limit_has_room_for_both(world):
    world.script.otherwise = film()
    world.script.job(2, says("running"))
    task = world.play(gives([f"/files/{n}" for n in range(10)]), files=OWN_FILES, requests_per_minute=6000)
    world.submit()
    poll_until_planned(world)
    world.skip(60)  # so a read is due
    began = world.elapsed
    while file := keeping.claim():
        keeping.keep(file)
    assert world.file_states(task) == ["kept"] * 10 and world.elapsed - began < 0.6


@pytest.mark.parametrize(
    ("limits", "at_once"), [({}, 8), ({"requests_per_minute": 60}, 4), ({"max_concurrency": 4}, 2)]
)
def test_as_many_downloads_with_the_key_go_at_once_as_the_providers_limits_allow(world, limits, at_once):
    world.play(gives([f"/files/{n}" for n in range(10)]), files=OWN_FILES, **limits)
    poll_until_planned(world)
    assert len(list(iter(keeping.claim, None))) == at_once
