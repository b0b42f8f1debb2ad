"""backup, restore and move, with the real commands."""

import os
import shutil
import signal
import sqlite3
import zipfile
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.support.caller import SECRET
from tests.support.installation import Installation, Stage
from tests.support.machine import wait_for
from tests.support.postgres import Postgres, new_database
from tests.support.script import RESULT, says, succeeds
from tests.support.server import ScriptedServer

AWKWARD = {"prompt": "tab\t line\n \\N \\. 日本語 🎈 \u2028 \0", "z": 1e22, "a": -0.0, "seed": 2**70}


def run(installation, *arguments):
    done = installation.cli(*map(str, arguments))
    assert done.returncode == 0, done.stderr
    return done.stdout


def refusal(installation, *arguments):
    done = installation.cli(*map(str, arguments))
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stdout + done.stderr
    return done.stderr


def stop(installation):
    installation.process.send_signal(signal.SIGTERM)
    wait_for(lambda: not installation.processes(), "it to stop")


def pause(stage, submits):
    stage.ok("POST", f"/providers/{stage.name}/pause", {"submits": submits})


def history(stage, task):
    return stage.get(task), stage.rows(task, "polls"), stage.rows(task, "decisions")


def successor_of(old, installation):
    """The same provider and the same token, at another installation."""
    installation.tokens = old.installation.tokens
    stage = Stage(installation.start(), old.stage.script)
    stage.name = old.stage.name
    return stage


def life(installation):
    """An installation with a finished, a running and an unsent task, backed up while it runs and takes writes."""
    with closing(ScriptedServer()) as server, installation:
        stage = Stage(installation.start(), server)
        stage.define()
        server.job(1, says("running"), succeeds())
        server.job(2, says("running"))
        finished = stage.submit(AWKWARD, reference="Größe-7")
        stage.until(finished, status="succeeded")
        running = stage.submit()
        stage.until(running, status="running")
        pause(stage, True)
        unsent, file = stage.submit(), installation.folder / "backup.zip"
        with ThreadPoolExecutor(1) as thread:
            backing_up = thread.submit(run, installation, "backup", file)
            for number in range(1000):
                stage.submit(reference=f"meanwhile-{number}")
                if wait([backing_up], timeout=0.05).done:
                    break
            backing_up.result()
        yield SimpleNamespace(
            installation=installation,
            stage=stage,
            file=file,
            tasks=(finished, running, unsent),
            history=history(stage, finished),
            cursor=stage.ok("GET", "/events?cursor=now")["next"],
        )


@pytest.fixture(scope="module")
def old(template, tmp_path_factory):
    yield from life(template.copy_to(tmp_path_factory.mktemp("old")))


@pytest.fixture(scope="module")
def postgres_url():
    if url := os.environ.get("LONGWATCH_DATABASE_URL"):
        yield url
    else:
        with Postgres(durable=False) as server:
            yield server.url


def test_a_backup_is_one_private_file_that_is_not_overwritten_unasked(old):
    assert old.file.stat().st_mode & 0o777 == 0o600
    assert not list(old.file.parent.glob(".backup*"))
    assert "--replace" in refusal(old.installation, "backup", old.file)
    assert "is whole" in run(old.installation, "restore", "--check", old.file)


def test_a_running_installation_is_not_overwritten(old):
    assert "running" in refusal(old.installation, "restore", "--replace", old.file)


def test_a_folder_with_no_installation_gives_no_backup(own_installation, tmp_path):
    assert "no installation" in refusal(own_installation, "backup", tmp_path / "empty.zip")
    assert not (tmp_path / "empty.zip").exists()


def test_a_restore_brings_everything_back_and_sends_nothing_again(old, own_installation):
    finished, running, unsent = old.tasks
    stop(old.installation)
    run(own_installation, "token", "create", "earlier", "--role", "admin")
    assert "not empty" in refusal(own_installation, "restore", old.file)
    key_file = old.installation.folder / "data" / "secret.key"
    assert "wait for a person" in run(own_installation, "restore", "--replace", "--key-file", key_file, old.file)
    assert (own_installation.folder / "data" / "secret.key").read_text().split() == [key_file.read_text()]
    script = old.stage.script
    script.job(2, succeeds())
    stage = successor_of(old, own_installation)
    pause(stage, False)

    assert history(stage, finished) == old.history
    assert stage.until(running, status="succeeded")["result"] == RESULT
    assert script.reads(2)[-1].headers["authorization"] == f"Bearer {SECRET}"
    assert stage.get(unsent)["flags"] == ["submit_uncertain"]
    assert [task["id"] for task in stage.ok("GET", "/tasks?q=RÖSSE")["items"]] == [finished]
    assert stage.ok("GET", f"/events?cursor={old.cursor}")["items"][0]["type"] == "task.flagged"
    script.job(3, succeeds())
    stage.until(stage.submit(), status="succeeded")
    assert len(script.submits) == 3


def rewritten(file, target, name, change):
    with zipfile.ZipFile(file) as source, zipfile.ZipFile(target, "w") as copy:
        for member in source.namelist():
            copy.writestr(member, change(source.read(member)) if member == name else source.read(member))
    return target


def test_a_damaged_or_foreign_file_changes_nothing(old, own_installation, tmp_path):
    run(own_installation, "token", "create", "earlier", "--role", "admin")
    key, whole = (tmp_path / "data" / "secret.key").read_text(), old.file.read_bytes()
    with zipfile.ZipFile(old.file) as backup:
        place = backup.getinfo("tables/tasks_app_task.jsonl").header_offset + 120
    (tmp_path / "cut").write_bytes(whole[:-40])
    (tmp_path / "flipped").write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
    newer = rewritten(old.file, tmp_path / "newer", "manifest.json", lambda text: text.replace(b"0001_", b"0999_"))
    edited = rewritten(
        old.file, tmp_path / "edited", "tables/tasks_app_task.jsonl", lambda text: text.replace(b"lw_", b"xx_")
    )
    causes = {tmp_path / "cut": "damaged", tmp_path / "flipped": "damaged", newer: "version", edited: "differs"}
    for file, cause in causes.items():
        assert cause in refusal(own_installation, "restore", "--replace", file)
    wrong_key = ("--key-file", tmp_path / "data" / "secret.key")
    assert "not the key of this backup" in refusal(own_installation, "restore", "--replace", *wrong_key, old.file)
    assert own_installation.query("SELECT name FROM tasks_app_token") == [("earlier",)]
    assert (tmp_path / "data" / "secret.key").read_text() == key
    assert not list((tmp_path / "data").glob(".restoring-*"))


def test_the_next_command_deletes_the_copy_that_a_killed_restore_has_left(old, tmp_path):
    with Installation(tmp_path, LONGWATCH_DATABASE_URL="") as installation:
        installation.spawn("restore", old.file)
        (draft,) = wait_for(lambda: list(tmp_path.glob("data/*/longwatch.sqlite3")), "the restore's draft")
        installation.kill()
        assert draft.exists()
        run(installation, "key", "show")
        assert not draft.parent.exists()


def test_a_restore_notices_a_web_server_on_another_machine(old, postgres_url, tmp_path):
    database = {"LONGWATCH_DATABASE_URL": new_database(postgres_url)}
    (tmp_path / "there").mkdir()
    with Installation(tmp_path, **database) as here, Installation(tmp_path / "there", **database) as there:
        there.process = there.spawn("web", "--port", str(there.port))
        wait_for(lambda: "Log in as admin" in there.log(), there.log, 90)
        assert "running at 127.0.0.1" in refusal(here, "restore", "--replace", old.file)
        stop(there)
        run(here, "restore", "--replace", old.file)


def test_a_ruined_sqlite_file_is_replaced_by_a_backup_from_either_database(old, tmp_path):
    with Installation(tmp_path, LONGWATCH_DATABASE_URL="") as ruined:
        ruined.database.parent.mkdir()
        ruined.database.write_bytes(b"ruined" * 1000)
        run(ruined, "restore", "--replace", "--nothing-ran-since", old.file)
        assert "went from" in run(ruined, "compact")
        assert ruined.query("SELECT count(*) FROM tasks_app_task WHERE flags > 0") == [(0,)]
        assert ruined.query("SELECT count(*) > 2 FROM tasks_app_task") == [(1,)]
        assert ruined.database.stat().st_mode & 0o777 == 0o600


@pytest.fixture
def on_sqlite(tmp_path):
    yield from life(Installation(tmp_path, LONGWATCH_DATABASE_URL=""))


def test_a_move_to_postgres_keeps_everything_and_tasks_carry_on(on_sqlite, postgres_url):
    old, url = on_sqlite, new_database(postgres_url)
    installation, (finished, running, unsent), script = old.installation, old.tasks, old.stage.script
    assert "running" in refusal(installation, "move-to-postgres", url)
    events = old.stage.ok("GET", "/events?limit=5")["items"]
    stop(installation)
    alone = shutil.copy(installation.database, installation.folder)  # without its log, as a host might copy it
    with closing(sqlite3.connect(alone)) as database:
        assert (unsent,) in database.execute("SELECT uid FROM tasks_app_task").fetchall()
    with closing(sqlite3.connect(installation.database)) as database, database:  # as if the newest had been deleted
        database.execute("UPDATE sqlite_sequence SET seq = 50000 WHERE name = 'tasks_app_event'")
    shutil.copytree(installation.folder / "data", installation.folder / "twin" / "data")

    assert "compared every table" in run(installation, "move-to-postgres", url)
    moved = installation.database.with_suffix(".sqlite3.moved")
    assert moved.read_bytes() == b""
    assert "has moved to PostgreSQL" in refusal(installation, "worker")
    with Installation(installation.folder / "twin", LONGWATCH_DATABASE_URL="") as twin:
        assert "not empty" in refusal(twin, "move-to-postgres", url)
        shutil.copy(twin.database, moved)  # as 0.1.0 left it

    installation.environment["LONGWATCH_DATABASE_URL"] = url
    script.job(2, succeeds())
    script.otherwise = succeeds()
    stage = successor_of(old, installation)
    assert moved.read_bytes() == b""
    assert history(stage, finished) == old.history
    assert stage.ok("GET", "/events?limit=4")["items"] == events[:4]
    assert [task["id"] for task in stage.ok("GET", "/tasks?q=RÖSSE")["items"]] == [finished]
    stage.until(running, status="succeeded")
    pause(stage, False)
    stage.until(unsent, status="succeeded", attempt=1)
    assert script.submits[-1].headers["authorization"] == f"Bearer {SECRET}"
    assert stage.ok("GET", f"/events?cursor={old.cursor}")["items"][0]["id"] == 50001
