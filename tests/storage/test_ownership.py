"""A storage belongs to one database, and no other deletes from it."""

import pytest

from tasks_app import models
from tasks_app.storage import blobs, machines, ownership
from tasks_app.upkeep import erased_files
from tests.files.samples import FILM
from tests.storage.helpers import on_disk, with_a_file
from tests.support import s3
from tests.support.installation import Installation
from tests.support.postgres import new_database
from tests.upkeep.test_backup import refusal, run, stop

NEWER = "ab/ab00000000000000-0000000000000000"
ANOTHERS = "belongs to another installation"


def beside(installation, name, **environment):
    (folder := installation.folder / name).mkdir()
    return Installation(folder, **s3.ENVIRONMENT | environment)


def test_a_trial_restore_leaves_a_bucket_alone_and_a_real_one_takes_one_step(own_installation, spare_bucket):
    production, backup = own_installation, own_installation.folder / "backup.zip"
    production.environment |= s3.ENVIRONMENT | {"LONGWATCH_FILES_URL": spare_bucket.url}
    stop(production.start())
    run(production, "backup", backup)
    spare_bucket.client.put_object(Bucket=spare_bucket.name, Key=f"lw/{NEWER}", Body=b"newer")
    with beside(production, "copy", LONGWATCH_FILES_URL=spare_bucket.url) as copy:
        restored = copy.cli("restore", str(backup))
        swept = copy.cli("files", "verify", "--delete-strays")
        assert spare_bucket.files() == [b"newer"]
        assert ANOTHERS in restored.stderr and ANOTHERS in swept.stderr
        assert ANOTHERS in refusal(copy, "worker")
        with beside(production, "trial") as trial:
            run(trial, "restore", backup)
            assert ANOTHERS in refusal(trial, "files", "move", "--from", spare_bucket.url)
        run(production, "restore", "--replace", backup)

        run(copy, "files", "take-over")
        run(copy, "restore", backup)
        assert ANOTHERS in refusal(production, "check")
        assert "Strays deleted: 1" in run(copy, "files", "verify", "--delete-strays")


@pytest.mark.slow
def test_a_restore_over_a_damaged_database_keeps_its_storage(tmp_path):
    (mount := tmp_path / "mount").mkdir()
    with Installation(tmp_path, LONGWATCH_FILES_URL=str(mount), LONGWATCH_DATABASE_URL="") as installation:
        run(installation, "files", "take-over")
        run(installation, "backup", backup := tmp_path / "backup.zip")
        installation.database.write_bytes(b"damaged" * 1000)
        run(installation, "restore", "--replace", backup)
        run(installation, "files", "verify", "--delete-strays")


def test_a_second_database_in_one_data_folder_is_not_restored_beside_its_files(own_installation):
    if not own_installation.on_postgres:
        pytest.skip("a data folder has only one SQLite database")
    stop(own_installation.start())
    run(own_installation, "backup", backup := own_installation.folder / "backup.zip")
    with beside(own_installation, "trial", LONGWATCH_DATA_DIR=str(own_installation.folder / "data")) as trial:
        assert ANOTHERS in refusal(trial, "restore", backup)


@pytest.fixture
def shared(settings, tmp_path):
    (folder := tmp_path / "shared").mkdir()
    settings.FILES_LOCATION = folder
    return folder


def test_one_whose_storage_is_taken_over_deletes_nothing_and_says_why(world, store, pager, shared):
    with_a_file(world, store)
    machines.report()
    models.Installation.objects.update(storage_claim="another".ljust(32, "0"))
    models.ResultFile.objects.update(blob=None)
    models.Blob.objects.update(is_erased=True)
    blobs.sweep()
    with pytest.raises(OSError, match=ANOTHERS):
        erased_files.delete_bytes()
    assert (on_disk(shared), erased_files.left_in_the_storage()) == ([FILM], 1)
    for _ in range(5):
        machines.report()
        pager.run(30, step=10)
    assert ANOTHERS in pager.got[0]["message"]
    ownership.take_over()
    blobs.sweep()
    assert on_disk(shared) == []


def test_another_machine_on_the_same_database_deletes(world, store, shared, settings, tmp_path, monkeypatch):
    with_a_file(world, store)
    machines.report()
    settings.DATA_DIR = tmp_path / "elsewhere"
    monkeypatch.setattr("socket.gethostname", lambda: "another")
    models.ResultFile.objects.update(blob=None)
    blobs.sweep()
    assert on_disk(shared) == []


def test_a_move_to_postgres_keeps_the_storage(own_installation):
    if not own_installation.on_postgres:
        pytest.skip("there is no PostgreSQL to move to")
    (mount := own_installation.folder / "mount").mkdir()
    url = new_database(own_installation.environment["LONGWATCH_DATABASE_URL"])
    with beside(own_installation, "moving", LONGWATCH_FILES_URL=str(mount), LONGWATCH_DATABASE_URL="") as moving:
        run(moving, "files", "take-over")
        run(moving, "move-to-postgres", url)
        moving.environment["LONGWATCH_DATABASE_URL"] = url
        run(moving, "files", "verify", "--delete-strays")
