"""SQLite's write-ahead log, and its checkpoints, which Longwatch makes itself.

SQLite before 3.51.3, but for 3.44.6 and 3.50.7, has the WAL-reset bug (sqlite.org/wal.html#walresetbug). A checkpoint
starts on a log that an earlier one has wholly copied, and at that moment another connection commits, which starts the
log afresh. The checkpoint then marks the new pages as copied, and they never reach the database.

So no checkpoint here can overlap such a commit. That is so on every version, since it costs next to nothing:

- Automatic checkpoints are off, because they run after the write lock is released.
- `_copy_log` holds the write lock throughout.
- `empty_log` starts on a log that is not wholly copied.
- SQLite's own checkpoint on closing is safe. It runs only under an exclusive lock, when no other connection is open.
"""

import fcntl
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from django.db import connection
from django.db.backends.base.base import BaseDatabaseWrapper

from tasks_app.common.limits import MIB
from tasks_app.db import write_lock
from tasks_app.db.statements import execute, fetch_value, wrap_statements

_LONG_LOG = 32 * MIB  # a busy poller rewrites the same pages at each tick, so rarer checkpoints copy far fewer
_SHORTEST_GAP = 0.1  # seconds between a process's tries, while a reader such as a backup keeps the log long
_WAIT_FOR_READERS = 200  # milliseconds, during which `empty_log` keeps writers out

_next_try = 0.0


def take_over_checkpoints(connection: BaseDatabaseWrapper, **signal: Any) -> None:
    """Has a new connection copy a long log into the database before it writes, and never after."""
    if connection.vendor != "sqlite":
        return
    connection.connection.execute("PRAGMA wal_autocheckpoint = 0")
    # The file is cut back to this whenever the log starts afresh, so a longer file means a long log.
    connection.connection.execute(f"PRAGMA journal_size_limit = {_LONG_LOG}")
    wrap_statements(connection, _execute)


def _execute(run: Callable[..., Any], sql: str, parameters: Any, many: bool, context: dict[str, Any]) -> Any:
    global _next_try
    database = context["connection"]
    if write_lock.is_taken_by(sql, database) and time.monotonic() >= _next_try:
        file = Path(database.settings_dict["NAME"])
        if _size_of_log(file) > _LONG_LOG:
            with database.wrap_database_errors:
                _copy_log(database.connection, file)
            _next_try = time.monotonic() + _SHORTEST_GAP
    return run(sql, parameters, many, context)


def _size_of_log(file: Path) -> int:
    try:
        return Path(f"{file}-wal").stat().st_size
    except FileNotFoundError:
        return 0


def _copy_log(writer: sqlite3.Connection, file: Path) -> None:
    """Makes a checkpoint on a second connection, while `writer` holds the write lock and writes nothing."""
    writer.execute("BEGIN IMMEDIATE")
    try:
        # As with SQLite's own, a checkpoint that fails is no reason for the write to fail.
        with suppress(sqlite3.OperationalError, OSError), _turn_to_checkpoint(file) as is_ours:
            if is_ours:
                with closing(sqlite3.connect(file)) as copier:
                    copier.execute("PRAGMA synchronous = FULL")
                    copier.execute("PRAGMA wal_checkpoint(PASSIVE)")
    finally:
        writer.execute("COMMIT")


def empty_log() -> bool:
    """Empties the log. Returns False while a reader, such as a backup, still needs it."""
    try:
        with _turn_to_checkpoint(Path(connection.settings_dict["NAME"])) as is_ours:
            if not is_ours:
                return False
            # TRUNCATE goes on without the write lock if it cannot get it. This write leaves a page that only the
            # checkpoint below can copy, and until then no commit can start the log afresh.
            execute(f"PRAGMA user_version = {fetch_value('PRAGMA user_version')}")
            execute(f"PRAGMA busy_timeout = {_WAIT_FOR_READERS}")
            is_busy = fetch_value("PRAGMA wal_checkpoint(TRUNCATE)")
            return not is_busy
    finally:
        connection.close()  # so that the next connection waits as long as usual


@contextmanager
def _turn_to_checkpoint(file: Path) -> Iterator[bool]:
    """Keeps every other thread and process from a checkpoint. Gives False, at once, if one of them has the turn."""
    with file.with_name("checkpoint.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
        else:
            yield True
