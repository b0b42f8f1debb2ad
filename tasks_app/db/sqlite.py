"""SQLite. `base.Backend` says what each method does."""

import fcntl
import json
import sqlite3
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import connection, models

from tasks_app.db.base import Backend, Values
from tasks_app.db.statements import (
    convert_for_driver,
    execute,
    execute_for_each,
    fetch_all,
    fetch_value,
    insert_sql,
    quoted,
)

_ROWS_A_STATEMENT = 50
_MOST_PARAMETERS = 999  # before SQLite 3.32
# These have no code of their own. They share one with the lost savepoint that follows a full disk, which is an outage.
_LIMIT_MESSAGES = ("too many ", "Expression tree is too large", "LIKE or GLOB pattern too complex")


@lru_cache(maxsize=2048)  # a batch has each of its times in several columns
def _time_as_text(moment: datetime) -> str:
    return str(moment.astimezone(UTC)).removesuffix("+00:00")


class SQLite(Backend):
    is_file = True

    # Pieces of SQL

    epoch_template = "(julianday(%(expressions)s) - 2440587.5) * 86400"
    select_json_integers = "SELECT value FROM json_each(%s)"
    json_list_has = "EXISTS (SELECT 1 FROM json_each({list}) WHERE value = {item})"
    time_suffix = " || '+00:00'"  # text with its zone is the quickest to parse

    # Rows in bulk

    # SQLite has none of these types, so Django keeps them as text and numbers.
    readers = {
        "JSONField": json.loads,
        "DateTimeField": datetime.fromisoformat,
        "UUIDField": uuid.UUID,
        "BooleanField": bool,
    }
    writers = {"JSONField": json.dumps, "DateTimeField": _time_as_text, "UUIDField": attrgetter("hex")}

    def fetch_rows(self, sql: str, parameters: Sequence[Any]) -> list[tuple[Any, ...]]:
        return fetch_all(sql, parameters)

    def insert_rows(self, model: type[models.Model], names: Sequence[str], rows: Values, on_conflict: str) -> None:
        """Puts many into each statement, since the search index writes a new segment after every one."""
        convert_for_driver(self, model, names, rows)
        each = min(_ROWS_A_STATEMENT, _MOST_PARAMETERS // len(names))
        grouped = len(rows) - len(rows) % each
        groups = [list(chain.from_iterable(rows[first : first + each])) for first in range(0, grouped, each)]
        with connection.cursor() as cursor:
            for count, values in ((each, groups), (1, rows[grouped:])):
                if values:
                    cursor.executemany(f"{insert_sql(model, names, count)} {on_conflict}", values)

    def insert_row(
        self, model: type[models.Model], names: Sequence[str], row: list[Any], on_conflict: str
    ) -> int | None:
        convert_for_driver(self, model, names, [row])
        with connection.cursor() as cursor:
            cursor.execute(f"{insert_sql(model, names)} {on_conflict}", row)
            return cursor.lastrowid if cursor.rowcount else None

    def update_rows(self, model: type[models.Model], names: Sequence[str], by: Sequence[str], rows: Values) -> None:
        assignments = ", ".join(f'"{name}" = %s' for name in names)
        conditions = " AND ".join(f'"{name}" = %s' for name in by)
        sql = f"UPDATE {model._meta.db_table} SET {assignments} WHERE {conditions}"
        execute_for_each(self, sql, model, (*names, *by), rows)

    # Whole tables

    begin_snapshot = "BEGIN"

    def size(self) -> int:
        return fetch_value("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")

    def stream_rows(self, sql: str) -> Iterator[tuple[Any, ...]]:
        with connection.wrap_database_errors, connection.cursor() as cursor:
            yield from cursor.cursor.execute(sql)

    def fill_table(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        placeholders = ", ".join(["?"] * len(columns))
        sql = f"INSERT INTO {quoted(table)} ({quoted(*columns)}) VALUES ({placeholders})"
        connection.ensure_connection()
        with connection.wrap_database_errors:
            connection.connection.executemany(sql, rows)  # Django's cursor would keep every row in memory

    def last_id(self, table: str, column: str) -> int | None:
        return fetch_value("SELECT max(seq) FROM sqlite_sequence WHERE name = %s", [table]) or None

    def set_last_id(self, table: str, column: str, last_id: int) -> None:
        execute("DELETE FROM sqlite_sequence WHERE name = %s", [table])
        execute("INSERT INTO sqlite_sequence (name, seq) VALUES (%s, %s)", [table, last_id])

    def stop_deferring_constraints(self) -> None:
        pass  # a pending check does not lock its table

    # The search index

    def missing_search_index(self, table: str) -> list[str]:
        add = "INSERT INTO searchkey_grams (rowid, text) VALUES (new.id, new.text);"
        drop = "INSERT INTO searchkey_grams (searchkey_grams, rowid, text) VALUES ('delete', old.id, old.text);"
        pieces = {
            "searchkey_whole": f"CREATE INDEX searchkey_whole ON {table} (text)",
            "searchkey_grams": (
                f"CREATE VIRTUAL TABLE searchkey_grams USING fts5 (text, content='{table}', content_rowid='id',"
                " columnsize=0, tokenize='trigram case_sensitive 1')"
            ),
            "searchkey_added": f"CREATE TRIGGER searchkey_added AFTER INSERT ON {table} BEGIN {add} END",
            "searchkey_deleted": f"CREATE TRIGGER searchkey_deleted AFTER DELETE ON {table} BEGIN {drop} END",
            "searchkey_changed": f"CREATE TRIGGER searchkey_changed AFTER UPDATE ON {table} BEGIN {drop} {add} END",
        }
        catalogue = fetch_all("SELECT name FROM sqlite_master WHERE tbl_name IN (%s, 'searchkey_grams')", [table])
        present = {name for (name,) in catalogue}
        missing = [sql for name, sql in pieces.items() if name not in present]
        if missing:  # rows may have changed while a trigger was gone
            missing.append("INSERT INTO searchkey_grams (searchkey_grams) VALUES ('rebuild')")
        return missing

    def search_index_query(self, table: str) -> str | None:
        if self.missing_search_index(table):
            return None
        return "SELECT rowid AS id FROM searchkey_grams WHERE searchkey_grams MATCH %s"

    def avoiding_scans(self) -> AbstractContextManager[None]:
        return nullcontext()  # the query names the index

    # Errors

    def is_past_a_limit(self, error: BaseException | None) -> bool:
        return str(error).startswith(_LIMIT_MESSAGES)

    # Locks and time

    def limit_lock_wait(self, seconds: float) -> None:
        execute(f"PRAGMA busy_timeout = {round(seconds * 1000)}")

    def lift_time_limits(self) -> None:
        """Does nothing, since SQLite has no such limits."""

    def lock_event_order(self) -> None:
        """Does nothing, since SQLite has one writer at a time."""

    def lock_budgets(self) -> None:
        """Does nothing, since SQLite has one writer at a time."""

    def require_own_sessions(self) -> None:
        """Does nothing, since no pooler stands before a file."""

    def other_clients(self) -> list[str]:
        return []  # there is one machine, and the data folder has a lock

    @contextmanager
    def migration_lock(self) -> Iterator[None]:
        with (settings.DATA_DIR / "migrate.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def clock_correction(self, now: Callable[[], datetime]) -> timedelta:
        return timedelta(0)  # there is one machine


# The file itself, for where `is_file` is true.
#
# `secure_delete` overwrites a deleted row. It misses the old pages in the write-ahead log, and the copies that SQLite
# leaves in the unused middle of a page when it moves rows between pages. `wal.empty_log` and `rewrite_file` get those.


def rewrite_file() -> None:
    """Writes the file anew, with only its live rows. Nothing else can write meanwhile."""
    execute("VACUUM")


def column_in_file(path: Path, table: str, column: str) -> list[Any]:
    """Reads a column from a file that nothing uses any more. One that cannot be read gives nothing."""
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as other:
            return [value for (value,) in other.execute(f"SELECT {quoted(column)} FROM {quoted(table)}")]
    except sqlite3.Error:
        return []
