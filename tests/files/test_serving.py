"""Handing a kept file out."""

import pytest

from tasks_app.models import Blob, FileLink, Token, clock
from tasks_app.storage import backend
from tests.files.samples import FILM, FILM_SHA256, download, kept_task
from tests.support.script import Answer


@pytest.mark.parametrize(
    ("header", "code", "content"),
    [
        ("bytes=4-11", 206, FILM[4:12]),
        ("bytes=0-0", 206, FILM[:1]),
        ("bytes=10000-", 206, FILM[10000:]),
        ("bytes=-7", 206, FILM[-7:]),
        ("bytes=5-999999", 206, FILM[5:]),
        ("bytes=0-1,5-6", 200, FILM),
        ("bytes=9-2", 200, FILM),
        ("pages=1", 200, FILM),
        (f"bytes={len(FILM)}-", 416, b""),
        ("bytes=-0", 416, b""),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_range_is_served(world, store, header, code, content):
    response = download(world, kept_task(world, store), headers={"Range": header})
    assert (response.status_code, response.getvalue()) == (code, content)
    assert int(response["Content-Length"]) == len(content)


def test_head_gives_the_size_without_the_bytes(world, store):
    response = world.api("HEAD", f"/tasks/{kept_task(world, store)}/files/0")
    assert (response.status_code, int(response["Content-Length"]), response.content) == (200, len(FILM), b"")


def test_a_copy_that_is_current_is_not_sent_again(world, store):
    task = kept_task(world, store)
    assert download(world, task, headers={"If-None-Match": f'"{FILM_SHA256}"'}).status_code == 304
    assert download(world, task, headers={"Range": "bytes=0-1", "If-Range": '"another"'}).getvalue() == FILM


@pytest.mark.parametrize(
    "content_type", ["text/html", "image/svg+xml", "text/javascript", "text/css", "video/x+xml", "a, text/html"]
)
def test_no_file_can_run_as_a_page_a_script_or_a_style(world, store, content_type):
    task = kept_task(world, store, Answer(200, b"<script>go()</script>", {"Content-Type": content_type}), "page")
    response = download(world, task)
    assert response["Content-Type"] == "application/octet-stream"
    assert response["Content-Disposition"].startswith("attachment") and response["X-Content-Type-Options"] == "nosniff"
    assert (
        "sandbox" in response["Content-Security-Policy"] and "allow-scripts" not in response["Content-Security-Policy"]
    )


def test_a_file_that_the_storage_has_lost_is_an_error_not_a_short_answer(world, store):
    task = kept_task(world, store)
    backend.storage().delete(Blob.objects.get().path)
    response = download(world, task)
    assert (response.status_code, response.json()["code"]) == (503, "storage_unavailable")


def test_a_link_needs_no_token_until_it_expires_or_is_revoked(world, store):
    task = kept_task(world, store, role="client")
    path = f"/tasks/{task}/files/0/link"
    brief, long, staffs = (
        world.ok("POST", path, {"seconds": seconds}, role=role)["url"]
        for seconds, role in ((60, "client"), (604800, "client"), (600, "support"))
    )

    def codes():
        return [world.client.get(url).status_code for url in (brief, long, staffs)]

    assert brief.endswith("/kite.mp4") and world.client.get(brief).getvalue() == FILM
    assert not FileLink.objects.filter(digest__in=brief.split("/")).exists()
    world.skip(61)
    assert codes() == [404, 200, 200]
    Token.objects.filter(name="client").update(revoked_at=clock.now())
    assert codes() == [404, 404, 200]
    assert world.ok("DELETE", path) == {"revoked": 1}
    assert codes() == [404, 404, 404]


@pytest.mark.parametrize("seconds", [0, -1, 604801, True])
def test_a_link_lasts_a_week_at_most(world, store, seconds):
    assert world.api("POST", f"/tasks/{kept_task(world, store)}/files/0/link", {"seconds": seconds}).status_code == 422
