"""PostgreSQL. `base.Backend` says what each method does."""

import json
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import connection, models, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from pydantic_core import to_json

from tasks_app.common.limits import MIB
from tasks_app.db.base import Backend, Values
from tasks_app.db.statements import execute, fetch_all, fetch_value, quoted

_LONGEST_JSON = 16 * MIB  # a batch of large replies could pass PostgreSQL's limit of 1 GB on a statement
_PROGRAM_LIMIT_EXCEEDED = "54"  # a class of error codes

# The numbers of our advisory locks.
_EVENT_ORDER_LOCK = 0x4C57_4556
_BUDGET_LOCK = 0x4C57_4255
_MIGRATION_LOCK = 0x4C57_4D47

_SESSION_PROBES = 3
_set_up: weakref.WeakSet[Any] = weakref.WeakSet()  # the driver's connections, which a pool hands out again and again


def set_up_session(connection: BaseDatabaseWrapper, **signal: Any) -> None:
    """Gives a new connection our settings. As startup options, PgBouncer would refuse them or drop them."""
    if connection.vendor == "postgresql" and settings.POSTGRES_SESSION and connection.connection not in _set_up:
        statements = [f"SET {name} = '{value}'" for name, value in settings.POSTGRES_SESSION.items()]
        with connection.wrap_database_errors:
            connection.connection.execute("; ".join(statements))
        _set_up.add(connection.connection)


class PostgreSQL(Backend):
    is_file = False

    # Pieces of SQL

    epoch_template = "EXTRACT(EPOCH FROM %(expressions)s)::float8"
    select_json_integers = "SELECT json_array_elements_text(%s::json)::int8"
    json_list_has = "jsonb_exists({list}::jsonb, {item})"
    time_suffix = ""

    # Rows in bulk

    readers = {"JSONField": json.loads}
    writers = {"JSONField": json.dumps}

    def fetch_rows(self, sql: str, parameters: Sequence[Any]) -> list[tuple[Any, ...]]:
        with connection.cursor() as cursor:
            # Django loads times with Python code. This cursor gets psycopg's own loader back, which is written in C.
            standard = connection.Database.adapters  # type: ignore[attr-defined]
            loader = standard.get_loader(standard.types["timestamptz"].oid, 0)
            cursor.adapters.register_loader("timestamptz", loader)
            cursor.execute(sql, parameters)
            return cursor.fetchall()

    def insert_rows(self, model: type[models.Model], names: Sequence[str], rows: Values, on_conflict: str) -> None:
        _execute_with_rows(f"{_insert_given_rows(model, names)} {on_conflict}", names, rows)

    def insert_row(
        self, model: type[models.Model], names: Sequence[str], row: list[Any], on_conflict: str
    ) -> int | None:
        sql = f"{_insert_given_rows(model, names)} {on_conflict} RETURNING id"
        return next((new_id for (new_id,) in fetch_all(sql, [_as_json(names, [row])])), None)

    def update_rows(self, model: type[models.Model], names: Sequence[str], by: Sequence[str], rows: Values) -> None:
        table = model._meta.db_table
        assignments = ", ".join(f'"{name}" = given."{name}"' for name in names)
        conditions = " AND ".join(f'{table}."{name}" = given."{name}"' for name in by)
        sql = f"UPDATE {table} SET {assignments} FROM {_given_rows(table)} WHERE {conditions}"
        _execute_with_rows(sql, (*names, *by), rows)

    # Whole tables

    begin_snapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"

    def size(self) -> int:
        return fetch_value("SELECT pg_database_size(current_database())")

    def stream_rows(self, sql: str) -> Iterator[tuple[Any, ...]]:
        with connection.wrap_database_errors, connection.cursor() as cursor:
            yield from cursor.cursor.stream(sql)

    def fill_table(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        with connection.wrap_database_errors, connection.cursor() as cursor:
            with cursor.copy(f"COPY {quoted(table)} ({quoted(*columns)}) FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
            cursor.execute(f"ANALYZE {quoted(table)}")

    def last_id(self, table: str, column: str) -> int | None:
        sql = "SELECT pg_sequence_last_value(pg_get_serial_sequence(%s, %s))"
        return fetch_value(sql, [quoted(table), column]) or None

    def set_last_id(self, table: str, column: str, last_id: int) -> None:
        execute("SELECT setval(pg_get_serial_sequence(%s, %s), %s)", [quoted(table), column, last_id])

    def stop_deferring_constraints(self) -> None:
        execute("SET CONSTRAINTS ALL IMMEDIATE")

    # The search index

    def missing_search_index(self, table: str) -> list[str]:
        pieces = {
            # A hash, since folding can make an id longer than a B-tree takes.
            "searchkey_whole": f"CREATE INDEX searchkey_whole ON {table} USING hash (text)",
            "searchkey_grams": (
                f"CREATE EXTENSION IF NOT EXISTS pg_trgm; CREATE INDEX searchkey_grams ON {table} USING gin"
                " (text gin_trgm_ops) WITH (gin_pending_list_limit = 512)"
            ),
        }
        catalogue = "SELECT indexname FROM pg_indexes WHERE tablename = %s AND schemaname = current_schema()"
        present = {name for (name,) in fetch_all(catalogue, [table])}
        return [sql for name, sql in pieces.items() if name not in present]

    def search_index_query(self, table: str) -> str | None:
        return None  # PostgreSQL uses the index for LIKE by itself

    @contextmanager
    def avoiding_scans(self) -> Iterator[None]:
        with transaction.atomic():
            execute("SET LOCAL enable_seqscan = off; SET LOCAL enable_indexscan = off")
            yield

    # Errors

    def is_past_a_limit(self, error: BaseException | None) -> bool:
        return (getattr(error, "sqlstate", None) or "").startswith(_PROGRAM_LIMIT_EXCEEDED)

    # Locks and time

    def limit_lock_wait(self, seconds: float) -> None:
        """Does nothing, since PostgreSQL locks rows and has no write lock on the whole database."""

    def lift_time_limits(self) -> None:
        # Our settings take a long pause in a transaction for a frozen worker, and end it.
        execute("SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL statement_timeout = 0")

    def lock_event_order(self) -> None:
        execute("SELECT pg_advisory_xact_lock(%s)", [_EVENT_ORDER_LOCK])

    def lock_budgets(self) -> None:
        execute("SELECT pg_advisory_xact_lock(%s)", [_BUDGET_LOCK])

    def require_own_sessions(self) -> None:
        # Two connections take turns. A pooler that lends by the transaction gives both one server process, or
        # gives one of them several.
        ask = "SELECT pg_backend_pid()"
        ours, others = set(), set()
        with connection.wrap_database_errors:
            driver = connection.Database  # type: ignore[attr-defined]
            with closing(driver.connect(**connection.get_connection_params(), autocommit=True)) as other:
                for _ in range(_SESSION_PROBES):
                    ours.add(fetch_value(ask))
                    others.add(other.execute(ask).fetchone()[0])
        if len(ours) > 1 or len(others) > 1 or ours == others:
            raise ImproperlyConfigured(
                "LONGWATCH_DATABASE_URL leads to a pooler in transaction or statement mode, where Longwatch would lose "
                "its locks and its time limits. Set pool_mode = session for this database, or connect directly."
            )

    def other_clients(self) -> list[str]:
        # A supervisor looks for alerts every few seconds. The sessions of a machine that has died can stay for hours.
        sql = """
            SELECT DISTINCT coalesce(host(client_addr), 'the database''s own machine') FROM pg_stat_activity
            WHERE datname = current_database() AND pid <> pg_backend_pid() AND application_name = %s
            AND state_change > now() - interval '1 minute'
        """
        return [address for (address,) in fetch_all(sql, [settings.POSTGRES_SESSION.get("application_name")])]

    @contextmanager
    def migration_lock(self) -> Iterator[None]:
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_lock(%s)", [_MIGRATION_LOCK])
            try:
                yield
            finally:
                cursor.execute("SELECT pg_advisory_unlock(%s)", [_MIGRATION_LOCK])

    def clock_correction(self, now: Callable[[], datetime]) -> timedelta:
        with connection.cursor() as cursor:
            asked_at = now()
            cursor.execute("SELECT clock_timestamp()")
            (theirs,) = cursor.fetchone()
        answered_at = now()
        # The database read its clock between our two readings, so only what falls outside them is an error of ours.
        nearest_of_ours = min(max(theirs, asked_at), answered_at)
        return theirs - nearest_of_ours


def _given_rows(table: str) -> str:
    """Returns the SQL that turns the parameter of `_execute_with_rows` into rows of the table's type."""
    return f"json_populate_recordset(NULL::{table}, %s) AS given"


def _insert_given_rows(model: type[models.Model], names: Sequence[str]) -> str:
    table, columns = model._meta.db_table, quoted(*names)
    return f"INSERT INTO {table} ({columns}) SELECT {columns} FROM {_given_rows(table)}"


def _as_json(names: Sequence[str], rows: Values) -> str:
    return to_json([dict(zip(names, row, strict=True)) for row in rows]).decode()


def _execute_with_rows(sql: str, names: Sequence[str], rows: Values) -> None:
    """Runs the statement with all rows as one JSON text, since PostgreSQL would parse and plan one for each."""
    text = _as_json(names, rows)
    if len(text) <= _LONGEST_JSON or len(rows) == 1:
        execute(sql, [text])
        return
    del text
    for row in rows:
        _execute_with_rows(sql, names, [row])
