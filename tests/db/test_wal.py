"""No checkpoint may overlap a commit that starts the log afresh, which is SQLite's WAL-reset bug."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from django.db import connection

from tasks_app.db import wal
from tasks_app.db.statements import execute, fetch_value

pytestmark = [
    pytest.mark.skipif(connection.vendor != "sqlite", reason="about SQLite's log"),
    pytest.mark.django_db(transaction=True),
]
LONG_LOG, ROW = 400_000, 50_000


@pytest.fixture
def other(monkeypatch):
    """Another program's connection, beside a table to write to and a log that soon counts as long."""
    monkeypatch.setattr(wal, "_LONG_LOG", LONG_LOG)
    monkeypatch.setattr(wal, "_SHORTEST_GAP", 0)
    monkeypatch.setattr(wal, "_next_try", 0)
    execute("CREATE TABLE filler (bytes)")
    assert wal.empty_log()
    with closing(sqlite3.connect(connection.settings_dict["NAME"], timeout=0, isolation_level=None)) as opened:
        opened.execute("SELECT * FROM filler").fetchall()
        yield opened
    execute("DROP TABLE filler")
    connection.close()


def write(rows):
    for _ in range(rows):
        execute("INSERT INTO filler VALUES (randomblob(%s))", [ROW])


def size_of_log():
    return Path(f"{connection.settings_dict['NAME']}-wal").stat().st_size


def test_the_log_stays_short_and_nobody_can_commit_during_a_checkpoint(other, monkeypatch):
    refusals = []

    class Copier(sqlite3.Connection):
        def execute(self, sql):
            if "wal_checkpoint" in sql:
                with pytest.raises(sqlite3.OperationalError, match="locked") as refusal:
                    other.execute("INSERT INTO filler VALUES (1)")
                refusals.append(refusal)
            return super().execute(sql)

    monkeypatch.setattr(sqlite3, "connect", Copier)
    write(60)
    assert fetch_value("PRAGMA wal_autocheckpoint") == 0
    assert len(refusals) > 3 and size_of_log() < LONG_LOG + 2 * ROW
    assert fetch_value("SELECT count(*) FROM filler") == 60


def test_a_long_reader_holds_up_no_write_and_the_log_shrinks_after_it(other):
    other.execute("BEGIN")
    other.execute("SELECT * FROM filler").fetchall()
    write(30)
    assert size_of_log() > 30 * ROW
    other.execute("COMMIT")
    write(2)
    assert size_of_log() <= LONG_LOG


def test_emptying_starts_on_a_log_that_is_not_wholly_copied_and_keeps_other_checkpoints_out(other):
    write(1)
    other.execute("PRAGMA wal_checkpoint")
    [before], seen = other.execute("PRAGMA data_version"), []

    def watch(run, sql, *rest):
        if "wal_checkpoint" in sql:
            with wal._turn_to_checkpoint(Path(connection.settings_dict["NAME"])) as is_ours:
                seen.append((other.execute("PRAGMA data_version").fetchone() != before, is_ours))
        return run(sql, *rest)

    with connection.execute_wrapper(watch):
        assert wal.empty_log()
    assert (seen, size_of_log()) == ([(True, False)], 0)
