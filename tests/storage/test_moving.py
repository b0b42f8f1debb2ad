"""Changing the setting, several machines, and `longwatch files`."""

import pytest
from click.testing import CliRunner

from dashboard.cli import main
from dashboard.commands import check, files
from tasks_app.models import Blob, Erasure
from tasks_app.storage import backend, blobs, machines
from tasks_app.storage.locations import location_in
from tasks_app.tasks import stocktaking
from tests.files.samples import FILM, download
from tests.storage.helpers import DAY, on_disk, with_a_file
from tests.upkeep.test_erasure import erase


@pytest.fixture
def command(world, monkeypatch):
    monkeypatch.setattr(files, "open_installation", lambda: None)

    def run(*arguments, fails=False, stdin=None):
        done = CliRunner().invoke(main, ["files", *map(str, arguments)], input=stdin, catch_exceptions=False)
        assert done.exit_code == fails, done.output
        return done.output

    return run


@pytest.fixture
def mount(tmp_path):
    (folder := tmp_path / "mount").mkdir()
    return folder


def test_files_in_the_data_folder_are_served_and_erased_before_they_are_moved(
    world, store, settings, spare_bucket, command
):
    erased, staying = with_a_file(world, store), with_a_file(world, store, world.upload("a.txt", b"mine"))
    settings.FILES_LOCATION = location_in(spare_bucket.url)
    assert download(world, staying).getvalue() == FILM and "still in a data folder: 3" in next(
        check._notes_on_the_storage()
    )
    assert erase(world, "id", erased).ended_at and on_disk() == [FILM, b"mine"]
    as_seen_before = blobs.reader_of(Blob.objects.get(upload=None))
    assert ": 2 (10 KiB)" in command("move")
    assert (on_disk(), spare_bucket.files(), list(check._notes_on_the_storage())) == ([], [FILM, b"mine"], [])
    assert download(world, staying).getvalue() == as_seen_before.read() == FILM


def test_files_in_an_earlier_bucket_are_neither_lost_nor_called_erased(world, store, settings, bucket, command, person):
    erased, staying = with_a_file(world, store), with_a_file(world, store)
    settings.FILES_LOCATION = None
    asked = erase(world, "id", erased)
    command("verify", "--repair")
    assert (download(world, staying).status_code, world.file_states(staying), asked.ended_at) == (503, ["kept"], None)
    assert f"still in s3://{bucket.name}/lw" in next(check._faults_of_the_storage())
    for page in ("/retention/", f"/erasures/{asked.pk}/"):
        assert "longwatch files move" in person("admin").get(page).text
    command("move", "--from", "-", stdin=f"{bucket.url}\n")
    world.run(20)
    assert (on_disk(), bucket.files(), download(world, staying).getvalue()) == ([FILM], [], FILM)
    assert Erasure.objects.get().ended_at and not list(check._faults_of_the_storage())


def test_a_storage_is_never_moved_onto_itself(world, store, settings, mount, command, tmp_path):
    assert "stored now" in command("move", fails=True)
    settings.FILES_LOCATION = mount
    with_a_file(world, store)
    (alias := tmp_path / "alias").symlink_to(mount)
    assert "stored now" in command("move", "--from", alias, fails=True)
    assert "--from must be" in command("move", "--from", "films", fails=True)
    assert on_disk(mount) == [FILM]


def test_a_move_needs_no_room_and_leaves_a_damaged_file(world, store, settings, mount, command, monkeypatch):
    with_a_file(world, store, world.upload("a.txt", b"mine"))
    (backend.folder() / Blob.objects.get(result_file=None).path).write_bytes(b"mind")
    settings.FILES_LOCATION = mount
    monkeypatch.setattr("tasks_app.storage.room.free_on_disk", lambda: 0)
    assert "damaged, and were left where they are: 1" in command("move", fails=True)
    assert (on_disk(mount), on_disk()) == ([FILM], [b"mind"])


def test_a_folder_that_is_not_mounted_loses_nothing(world, store, settings, mount, command, tmp_path):
    settings.FILES_LOCATION = mount
    task = with_a_file(world, store)
    mount.rename(tmp_path / "away")
    assert "does not exist" in command("verify", "--repair", fails=True)
    waiting = with_a_file(world, store)
    assert (world.file_states(task), world.file_states(waiting), mount.exists()) == (["kept"], ["pending"], False)


def test_an_earlier_storage_can_be_given_up(world, store, settings, mount, command):
    settings.FILES_LOCATION = mount
    task = with_a_file(world, store, world.upload("a.txt", b"mine"))
    settings.FILES_LOCATION = None
    command("verify", fails=True)
    assert "no longer count as kept: 2" in command("verify", "--give-up-earlier")
    assert world.state(task) == "succeeded file_not_kept" and not list(check._faults_of_the_storage())
    command("move", "--from", mount)
    store.seen.clear()
    world.run(5)
    assert (world.state(task), store.seen, "there: 2" in command("verify")) == ("succeeded", [], True)


def test_a_missing_file_is_flagged_and_is_taken_back_when_it_turns_up(world, store, command, tmp_path):
    upload = world.upload("a.txt", b"mine")
    task = with_a_file(world, store, upload)
    backend.folder().rename(tmp_path / "away")
    assert "missing or damaged: 2" in command("verify", fails=True) and world.file_states(task) == ["kept"]
    command("verify", "--repair")
    assert (world.state(task), download(world, task).status_code) == ("succeeded file_not_kept", 410)
    assert world.api("POST", "/tasks", {"provider": "acme", "input": upload}).status_code == 422
    (tmp_path / "away").rename(backend.folder())
    blobs.sweep()
    command("verify", "--delete-strays")
    world.run(5)
    assert (world.state(task), download(world, task).getvalue(), len(store.seen)) == ("succeeded", FILM, 1)
    assert world.api("POST", "/tasks", {"provider": "acme", "input": upload}).status_code == 201


def test_reading_finds_damage_and_the_damaged_bytes_are_not_taken_back(world, store, command):
    task = with_a_file(world, store)
    (backend.folder() / Blob.objects.get().path).write_bytes(FILM[::-1])
    command("verify")
    command("verify", "--read", "--repair")
    world.run(5)
    assert (download(world, task).getvalue(), len(store.seen)) == (FILM, 2)


def test_a_stray_is_spared_for_a_month_and_a_foreign_file_for_ever(world, store):
    with_a_file(world, store)
    (backend.folder() / "ab").mkdir(exist_ok=True)
    (backend.folder() / "ab" / "notes.txt").write_bytes(b"not ours")
    Blob.objects.get().result_file.delete()
    Blob.objects.all().delete()
    for days, left in ((0, [FILM, b"not ours"]), (29, [FILM, b"not ours"]), (2, [b"not ours"])):
        world.skip(days * DAY)
        stocktaking.take_stock()
        blobs.sweep()
        assert on_disk() == left


@pytest.mark.parametrize("is_shared", [False, True])
def test_machines_find_out_whether_they_share_their_storage(
    world, settings, mount, pager, monkeypatch, tmp_path, is_shared
):
    settings.FILES_LOCATION = mount if is_shared else None

    def on_machine(host):
        monkeypatch.setattr(machines.socket, "gethostname", lambda: host)
        settings.DATA_DIR = tmp_path / host
        settings.DATA_DIR.mkdir(exist_ok=True)

    on_machine("first")
    machines.report()
    on_machine("second")
    faults = list(check._faults_of_the_storage())  # before its first start
    for _ in range(5):
        for host in ("first", "second"):
            on_machine(host)
            machines.report()
        pager.run(30, step=30)
    if is_shared:
        assert faults == pager.titles == []
        return
    assert "do not share one file storage" in faults[0] and f"first has {tmp_path}/first/files" in faults[0]
    assert pager.titles == ["Urgent: The machines do not share one file storage"]
    world.skip(200)  # the first has been taken away
    assert not list(check._faults_of_the_storage())
