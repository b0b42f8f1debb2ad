"""Files in a backup and after a restore."""

import shutil
import threading
import zipfile
from contextlib import closing
from types import SimpleNamespace

import pytest

from tasks_app.common.errors import Refused
from tasks_app.models import Blob, ResultFile
from tasks_app.storage import backend, blobs
from tasks_app.upkeep import archive, archived_files
from tests.files.samples import FILM, download, film, gives
from tests.storage.helpers import on_disk, with_a_file
from tests.support import s3
from tests.support.installation import Installation, Stage
from tests.support.machine import wait_for
from tests.support.script import Answer
from tests.support.server import ScriptedServer
from tests.upkeep.test_backup import refusal, run, stop, successor_of

OTHER = FILM[::-1]


def stored_by(installation):
    return on_disk(installation.folder / "data" / "files")


def content_of(stage, task):
    return stage.api("GET", f"/tasks/{task}/files/0").content


@pytest.fixture(scope="module")
def old(template, tmp_path_factory):
    """Backed up with one file kept and one pending. Both are kept by now, with a third, and all links are dead."""
    with closing(ScriptedServer()) as server, template.copy_to(tmp_path_factory.mktemp("old")) as installation:
        stage, slow = Stage(installation.start(), server), Answer(200, OTHER)
        slow.release = threading.Event()
        for number, answer in enumerate((film(), slow, Answer(200, b"later")), 1):
            server.on(f"GET /files/{number}", answer)
            server.job(number, gives(f"/files/{number}"))
        stage.define(files={"links": "result", "paths": ["/files/*"]})
        kept = stage.submit(stage.upload("a.txt", b"mine"))
        wait_for(lambda: stage.file_states(kept) == ["kept"])
        pending = stage.submit()
        stage.until(pending, status="succeeded")
        whole, bare = installation.folder / "whole.zip", installation.folder / "bare.zip"
        assert "and 2 files (10 KiB)" in run(installation, "backup", whole)
        assert "left out: 2" in run(installation, "backup", "--without-files", bare)
        slow.release.set()
        later = stage.submit()
        wait_for(lambda: stage.file_states(pending) == stage.file_states(later) == ["kept"])
        stop(installation)
        for number in (1, 2, 3):
            server.on(f"GET /files/{number}", Answer(404, {}))
        yield SimpleNamespace(
            installation=installation,
            stage=stage,
            whole=whole,
            bare=bare,
            kept=kept,
            pending=pending,
            key=installation.folder / "data" / "secret.key",
        )


def test_a_backup_brings_its_files_to_a_bucket_and_a_pending_one_resumes(old, tmp_path, spare_bucket):
    old.stage.script.on("GET /files/2", Answer(200, OTHER))
    with Installation(tmp_path, LONGWATCH_FILES_URL=spare_bucket.url, **s3.ENVIRONMENT) as new:
        run(new, "restore", "--key-file", old.key, old.whole)
        assert spare_bucket.files() == [FILM, b"mine"]
        stage = successor_of(old, new)
        assert (content_of(stage, old.kept), content_of(stage, old.pending)) == (FILM, OTHER)
    with zipfile.ZipFile(old.whole) as backup:
        assert {it.compress_type for it in backup.infolist() if it.filename.startswith("files/")} == {
            zipfile.ZIP_STORED
        }


def test_a_restore_beside_newer_files_gives_a_task_the_result_whose_link_has_died(old, own_installation):
    old.stage.script.on("GET /files/2", Answer(404, {}))
    shutil.copytree(old.installation.folder / "data" / "files", own_installation.folder / "data" / "files")
    run(own_installation, "files", "take-over")
    assert "has no record of: 2" in run(own_installation, "restore", "--key-file", old.key, old.bare)
    stage = successor_of(old, own_installation)
    assert (content_of(stage, old.kept), content_of(stage, old.pending)) == (FILM, OTHER)
    assert stored_by(own_installation) == stored_by(old.installation)
    assert own_installation.query("SELECT size FROM tasks_app_blob WHERE spared_until IS NOT NULL") == [(5,)]


def test_a_database_without_its_files_does_not_claim_them(old, own_installation):
    assert "no longer count as kept: 2" in run(own_installation, "restore", old.bare)
    assert own_installation.query("SELECT state FROM tasks_app_resultfile ORDER BY id") == [("failed",), ("pending",)]


def test_a_backup_with_a_wrong_file_restores_nothing(old, own_installation, tmp_path):
    with zipfile.ZipFile(old.whole) as source, zipfile.ZipFile(wrong := tmp_path / "wrong.zip", "w") as target:
        for name in source.namelist():
            target.writestr(name, b"mind" if source.read(name) == b"mine" else source.read(name))
    assert "damaged" in refusal(own_installation, "restore", wrong)
    assert stored_by(own_installation) == []


def backed_up(path):
    with path.open("wb") as file:
        archive.write(file)
    return archive.check(path)


def test_a_file_that_is_deleted_during_a_backup_is_restored_as_deleted(world, store, tmp_path, monkeypatch):
    deleted, lost, whole = [with_a_file(world, store) for _ in range(3)]
    first, second, third = Blob.objects.order_by("pk")
    (backend.folder() / second.path).unlink()

    def meanwhile(file, size):
        ResultFile.objects.filter(blob=first).update(blob=None)
        blobs.sweep()

    monkeypatch.setattr(archived_files, "require_room", meanwhile)
    manifest = backed_up(tmp_path / "backup.zip")
    files = manifest.files
    assert (files.deleted, files.missing, list(files.checksums)) == ([first.path], [second.path], [third.path])
    first.save()  # as the backup's tables have it
    ResultFile.objects.filter(blob=None).update(blob=first)
    assert archive.take_stock(manifest).missing == [second.path]
    assert [download(world, task).status_code for task in (deleted, lost, whole)] == [410, 410, 200]
    assert [world.state(task) for task in (deleted, lost)] == ["succeeded", "succeeded file_not_kept"]


def test_a_restore_mends_a_damaged_file_and_one_that_fails_leaves_no_new_file(world, store, tmp_path):
    with_a_file(world, store, world.upload("a.txt", b"mine"))
    manifest = backed_up(path := tmp_path / "backup.zip")
    (backend.folder() / Blob.objects.get(upload=None).path).unlink()
    (backend.folder() / Blob.objects.get(result_file=None).path).write_bytes(b"mind")
    with pytest.raises(ZeroDivisionError), archive.with_files_put_back(path, manifest):
        assert on_disk() == [FILM, b"mine"]
        raise ZeroDivisionError
    assert on_disk() == [b"mine"]


def test_a_backup_does_not_fill_the_databases_disk(world, store, tmp_path, monkeypatch):
    with_a_file(world, store)
    monkeypatch.setattr("tasks_app.storage.room.free_on_disk", lambda: 5000)
    with pytest.raises(Refused, match=r"take 10 KiB, and that disk has room for 4\.9 KiB"):
        backed_up(tmp_path / "backup.zip")
