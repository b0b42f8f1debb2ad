"""Waiting for SQLite's write lock, on a clock that only sleeping moves."""

import contextvars
import sqlite3
from contextlib import closing

import pytest
from django.db import OperationalError, connection, transaction

from tasks_app.db import backend, write_lock
from tasks_app.db.statements import execute, fetch_value

pytestmark = [
    pytest.mark.skipif(connection.vendor != "sqlite", reason="about SQLite's lock"),
    pytest.mark.django_db(transaction=True),
]


class Holder:
    """Another program, which holds the lock but for one gap. It stands in for the `time` module."""

    def __init__(self, other):
        self.other, self.now, self.free_from, self.free_until = other, 0.0, 0.0, 0.0
        other.execute("BEGIN IMMEDIATE")

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds
        if self.free_from <= self.now < self.free_until:
            self.other.execute("COMMIT")


@pytest.fixture
def holder(monkeypatch):
    execute("CREATE TABLE filler (number)")
    with closing(sqlite3.connect(connection.settings_dict["NAME"], isolation_level=None)) as other:
        monkeypatch.setattr(write_lock, "time", holder := Holder(other))
        yield holder
    execute("DROP TABLE filler")
    connection.close()


def insert():
    execute("INSERT INTO filler VALUES (1)")


@pytest.mark.parametrize("write", [insert, transaction.atomic(insert)], ids=["alone", "in a transaction"])
def test_a_write_that_has_waited_long_still_finds_a_short_gap(holder, write):
    holder.free_from, holder.free_until = 3.01, 3.015
    write()
    assert fetch_value("SELECT count(*) FROM filler") == 1
    assert fetch_value("PRAGMA busy_timeout") == 20_000


def test_one_who_gives_way_comes_later(holder):
    holder.free_from, holder.free_until = 3.01, 4
    context = contextvars.copy_context()
    context.run(write_lock.give_way)
    context.run(insert)
    assert 3.015 < holder.now < 3.04


def test_it_gives_up_when_the_connection_s_limit_says(holder):
    backend().limit_lock_wait(1)
    with pytest.raises(OperationalError, match="locked"):
        insert()
    assert holder.now == pytest.approx(1, abs=0.01)
    assert fetch_value("PRAGMA busy_timeout") == 1000


def test_another_error_is_not_waited_out(holder):
    with pytest.raises(OperationalError, match="no such table"):
        execute("INSERT INTO missing VALUES (1)")
    assert holder.now == 0
