"""How a connection waits for SQLite's one write lock.

The lock has no queue, and SQLite's own waiting soon tries only ten times a second. Busy pollers leave it free for
moments, so a request that waited in that way would miss several of them in a row.
"""

import sqlite3
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from django.db import OperationalError
from django.db.backends.base.base import BaseDatabaseWrapper

from tasks_app.db.statements import wrap_statements

_WRITES = ("BEGIN IMMEDIATE", "INSERT", "UPDATE", "DELETE")
# Seconds between tries.
_FIRST_GAP = 0.001
_LONGEST_GAP = 0.004
_LONGEST_GAP_WHEN_GIVING_WAY = 0.025

_longest_gap = ContextVar("longest_gap", default=_LONGEST_GAP)


def is_taken_by(sql: str, connection: BaseDatabaseWrapper) -> bool:
    """Whether this statement takes the lock, which the connection does not hold yet."""
    return not connection.connection.in_transaction and sql.startswith(_WRITES)


def try_often(connection: BaseDatabaseWrapper, **signal: Any) -> None:
    """Has a new connection try for the lock every few milliseconds, for as long as its `busy_timeout` says."""
    if connection.vendor == "sqlite":
        wrap_statements(connection, _execute)


def give_way() -> None:
    """Has this thread try less often, so that others who wait go first. It is for one that holds the lock for long."""
    _longest_gap.set(_LONGEST_GAP_WHEN_GIVING_WAY)


def _execute(run: Callable[..., Any], sql: str, parameters: Any, many: bool, context: dict[str, Any]) -> Any:
    database = context["connection"]
    if many or not is_taken_by(sql, database):  # of many, some may have been written already
        return run(sql, parameters, many, context)
    (milliseconds,) = database.connection.execute("PRAGMA busy_timeout").fetchone()
    gap, give_up_at = _FIRST_GAP, time.monotonic() + milliseconds / 1000
    database.connection.execute("PRAGMA busy_timeout = 0")
    try:
        while True:
            try:
                return run(sql, parameters, many, context)
            except OperationalError as error:
                if not _says_busy(error) or time.monotonic() >= give_up_at:
                    raise
            time.sleep(gap)
            gap = min(gap * 2, _longest_gap.get())
    finally:
        database.connection.execute(f"PRAGMA busy_timeout = {milliseconds}")


def _says_busy(error: OperationalError) -> bool:
    code = getattr(error.__cause__, "sqlite_errorcode", None)
    return code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_BUSY_RECOVERY)
