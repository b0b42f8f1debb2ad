"""Retention and erasure of files."""

import contextlib
import threading

import pytest
from django.db import connection, transaction

from tasks_app.common.durations import after
from tasks_app.common.sizes import size_in, size_in_words, size_to_edit
from tasks_app.files import keeping
from tasks_app.models import AuditEntry, Blob, Erasure, FileLink, InputFile, ResultFile, Retention, Upload, clock
from tasks_app.rules.roles import COMMAND_LINE
from tasks_app.storage import backend, blobs
from tasks_app.support import notes
from tasks_app.tasks import input_files
from tasks_app.upkeep import erasure, old_files, retention
from tests.files.samples import FILM, FILM_SHA256, FROM_THE_STORE, STORE, download, film, gives
from tests.storage.helpers import DAY, KITE, on_disk, with_a_file
from tests.support.script import Answer, says
from tests.support.stamps import stamp_beside
from tests.upkeep.test_erasure import PRIVATE, erase, tables_with
from tests.upkeep.test_retention import left, prune


def test_by_default_only_an_upload_that_no_task_used_is_deleted(world, store):
    task = with_a_file(world, store, world.upload("used.txt", b"used"))
    world.ok("POST", f"/tasks/{task}/files/0/link")
    unused = world.upload("unused.txt", b"unused")
    for days, stored in ((6, [FILM, b"unused", b"used"]), (2, [FILM, b"used"]), (4000, [FILM, b"used"])):
        prune(world, days)
        world.run()
        assert on_disk() == stored
    assert not FileLink.objects.exists()
    assert "has been deleted" in world.api("POST", "/tasks", {"provider": "acme", "input": unused}).text


def test_a_task_that_names_an_upload_as_it_is_being_deleted_keeps_it(world, store):
    upload, task = world.upload("a.txt", b"mine"), world.row(with_a_file(world, store))
    world.skip(8 * DAY)

    def delete():
        old_files.delete_some_uploads()
        connection.close()

    with transaction.atomic():
        input_files.link(task, upload)
        (deleter := threading.Thread(target=delete)).start()
        deleter.join(0.3)
    deleter.join()
    assert (Upload.objects.count(), InputFile.objects.count()) == (1, 1)


def test_an_old_file_goes_and_its_row_stays_unless_it_is_held(world, store):
    old, handed_over, shared = [with_a_file(world, store) for _ in range(3)]
    notes.hand_over(COMMAND_LINE, world.row(handed_over), "Please look.")
    world.skip(10 * DAY)
    world.ok("POST", f"/tasks/{shared}/files/0/link")
    new = with_a_file(world, store)
    preview = retention.preview(Retention(file_days=7))
    assert (preview.files, preview.file_bytes, preview.files_held) == (1, len(FILM), 2)
    prune(world, file_days=7)
    world.run()
    assert [world.file_states(it) for it in (old, handed_over, shared, new)] == [["deleted"], *[["kept"]] * 3]
    assert (world.get(old)["files"][0]["sha256"], download(world, old).status_code) == (FILM_SHA256, 410)
    world.act(old, "recheck")
    prune(world, 2)
    world.run(5)
    assert (len(on_disk()), len(store.seen), world.file_states(shared)) == (2, 4, ["deleted"])


def test_a_deleted_task_takes_its_files_and_the_uploads_that_only_it_names(world, store):
    shared = world.upload("shared.txt", b"shared")
    with_a_file(world, store, shared, world.upload("own.txt", b"own"))
    world.skip(2 * DAY)
    new = with_a_file(world, store, shared)
    assert retention.preview(Retention(succeeded_days=1)).files == 1
    prune(world, succeeded_days=1)
    world.run()
    assert (left(), on_disk()) == ({new}, [FILM, b"shared"])


def test_a_task_stays_while_its_file_is_to_be_saved(world, store):
    Retention.objects.create(pk=1, file_cap=1)
    task = with_a_file(world, store)
    prune(world, 3, succeeded_days=1, file_cap=1)
    assert [(it.uid, it.hold) for it in retention.preview(Retention.current()).held] == [
        (task, "A file of its result is still to be downloaded")
    ]


@pytest.mark.parametrize(
    ("typed", "size"),
    [
        ("500 GiB", 500 * 2**30),
        (" 1.5t", 3 * 2**39),
        ("1,000\xa0MB", 1000 * 2**20),
        ("12345 bytes", 12345),
        ("0.1G", 107374182),
    ],
)
def test_a_size_is_read_as_typed_and_shown_so_that_it_reads_the_same(typed, size):
    assert size_in(typed) == size == size_in(size_to_edit(size))


def test_a_size_in_words():
    assert [size_in_words(size) for size in (0, 1, 1536, 2**30)] == ["0 bytes", "1 byte", "1.5 KiB", "1 GiB"]


def test_the_page_shows_the_space_and_previews_what_stops_or_removes_files(world, store, person):
    with_a_file(world, store, world.upload("a.txt", b"mine"))
    world.skip(3 * DAY)
    admin = person("admin")
    page = admin.get("/retention/")
    assert "<dd>10 KiB</dd>" in page.text and "<dd>4 bytes</dd>" in page.text
    form = {"routine_days": 30} | stamp_beside(page, "Days to keep")
    for wrong in ("500", "0 GB", "1,5 GB", "-1 GB", "lots", "9999999 TB"):
        assert admin.post("/retention/", form | {"file_cap": wrong}).status_code == 422
    assert "stops downloads" in admin.post("/retention/", form | {"file_cap": "5 kb"}, follow=True).text
    form |= {"file_days": 2, "file_cap": "1.5 tb"}
    preview = admin.post("/retention/", form, follow=True)
    assert (preview.context["due"].files, Retention.current().file_days) == (1, None) and "1.5 TiB" in preview.text
    admin.post("/retention/", form | {"confirmed": preview.context["to_confirm"]})
    world.run(1)
    assert (Retention.current().file_cap, on_disk()) == (3 * 2**39, [b"mine"])
    assert "cap on files: none to 1.5 TiB" in AuditEntry.objects.get(action="retention.changed").detail
    assert admin.post("/retention/", form | {"file_cap": ""}).status_code == 409


# Erasure


def test_an_erasure_leaves_nothing_of_any_attempts_files(world, store):
    kept, lost, link = (f"{STORE}/{PRIVATE}-{name}.mp4" for name in ("kept", "lost", "first"))
    store.otherwise = film()
    store.on(f"GET /{PRIVATE}-lost.mp4", Answer(500, {}))
    world.script.on("POST /files", Answer(200, {"id": f"{PRIVATE}-id"}))
    files = FROM_THE_STORE | {"error_links": "error.part"}
    world.define(files=files, upload={"url": "/files", "value": "body.id"})
    world.script.job(1, says("failed", error={"part": link}))
    world.script.job(2, gives([kept, lost]))
    task = world.submit(world.upload(f"{PRIVATE}.png", b"my face"))
    world.run(5)
    world.act(task, "retry")
    world.run(40)
    shared = world.ok("POST", f"/tasks/{task}/files/0/link")["url"]
    assert (world.state(task), on_disk()) == ("succeeded file_not_kept", [FILM, FILM, b"my face"])
    assert erase(world, "id", task).ended_at
    assert (on_disk(), Blob.objects.count(), world.client.get(shared).status_code) == ([], 0, 404)
    assert tables_with(PRIVATE) == tables_with(FILM_SHA256) == set()
    store.seen.clear()
    world.run(600)
    assert (world.state(task), world.file_states(task), store.seen) == ("succeeded", ["deleted"] * 2, [])


def test_an_upload_stays_until_the_last_task_that_names_it_is_erased(world, store, person):
    upload = world.upload("a.txt", b"shared")
    first, second = with_a_file(world, store, upload), with_a_file(world, store, upload)
    asked = erasure.preview(COMMAND_LINE, "id", [first])
    assert "1 more upload stays" in person("admin").get(f"/erasures/{asked.pk}/").text
    assert erase(world, "id", first).ended_at and on_disk() == [FILM, b"shared"]
    assert erase(world, "id", second).ended_at and on_disk() == []


def claimed(world, store):
    store.otherwise = film()
    task = world.play(gives(KITE), files=FROM_THE_STORE)
    while not ResultFile.objects.exists():
        world.record(*map(world.perform, world.claim()))
        world.skip(1)
    return task, keeping.claim()


@pytest.mark.parametrize("notices", [True, False])
def test_an_erasure_waits_for_a_download_in_flight(world, store, monkeypatch, notices):
    task, file = claimed(world, store)
    renewals = []

    def erased_half_way(account, row, file, writer):
        writer.write(FILM[:5000])
        assert erase(world, "id", task).ended_at is None
        for _ in range(5 * notices):
            renewals[0](after(clock.now(), 9))
            world.run(5)
        assert Erasure.objects.get().ended_at is None and len(on_disk()) == 1
        writer.write(FILM[5000:])
        assert not notices
        return keeping.Label()

    monkeypatch.setattr(keeping, "renewing", lambda renew: contextlib.nullcontext(renewals.append(renew)))
    monkeypatch.setattr(keeping, "download", erased_half_way)
    monkeypatch.setattr(keeping.logger, "exception", lambda *line, **fields: pytest.fail("the try crashed"))
    keeping.keep(file)
    world.run(30)
    assert Erasure.objects.get().ended_at and (on_disk(), world.file_states(task)) == ([], ["deleted"])


def test_an_erasure_removes_what_a_killed_download_left(world, store):
    task, file = claimed(world, store)
    with blobs.BlobWriter(keeping.Origin.of(world.row(task), file)) as writer:
        writer.write(FILM)
        writer.store()
    (backend.folder() / "incoming" / f"{task}-0123").write_bytes(b"a part")
    assert erase(world, "id", task).ended_at is None
    world.run(30)
    assert Erasure.objects.get().ended_at and (on_disk(), store.seen) == ([], [])


def test_a_spool_that_is_long_on_its_way_to_the_storage_is_not_taken_for_dead(world):
    with blobs.BlobWriter() as writer:
        writer.write(FILM)
        blobs.delete_dead_spools()  # the test's clock is years past the file's time
        writer.store()
    assert on_disk() == [FILM]
