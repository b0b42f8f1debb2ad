"""Removing what PostgreSQL's own files keep of deleted rows.

A deleted or changed row stays readable in its table's files, its TOAST table and its indexes, even after a plain
VACUUM. The planner's statistics hold samples of values too. VACUUM FULL writes a table anew without them, but it
locks the table meanwhile, and it copies each old row that some open transaction could still see.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto

from django.db import OperationalError, connection, transaction

from tasks_app.db.statements import execute, fetch_all, fetch_value, quoted

# Seconds. While Longwatch runs, no table is held for longer than LONGEST_LOCK, with the wait for it included.
LONGEST_LOCK = 3.0
LONGEST_WAIT_FOR_READERS = 10.0
_LONGEST_WAIT_FOR_A_LOCK = 1.2  # autovacuum gives way after one second
_TRIES = 3
_REWRITE_LOCK = 0x4C57_5257  # an advisory lock's number
_STATISTICS = "pg_statistic"
_LOCK_NOT_AVAILABLE, _DEADLOCK, _TIMED_OUT = "55P03", "40P01", "57014"


class Rewrite(Enum):
    DONE = auto()
    IN_USE = auto()  # by an older transaction, such as a backup's, or by another rewrite
    TOO_SLOW = auto()
    NOT_PERMITTED = auto()  # the role does not own the database


def largest_table(prefix: str) -> int:
    """Returns the bytes of the largest table whose name starts so, with its TOAST table and its indexes."""
    return max(fetch_value("SELECT pg_total_relation_size(%s::regclass)", [quoted(name)]) for name in _tables(prefix))


def rewrite(prefix: str, *, while_running: bool) -> Rewrite:
    """Writes each table whose name starts so anew, one at a time, and then the statistics."""
    if not fetch_value("SELECT pg_try_advisory_lock(%s)", [_REWRITE_LOCK]):  # or their locks could add up
        return Rewrite.IN_USE
    try:
        return _rewrite(prefix, while_running=while_running)
    finally:
        execute("SELECT pg_advisory_unlock(%s)", [_REWRITE_LOCK])


def _rewrite(prefix: str, *, while_running: bool) -> Rewrite:
    if not _older_transactions_have_ended():
        return Rewrite.IN_USE
    try:
        for table in _tables(prefix):
            if not _rewrite_table(table, while_running=while_running):
                return Rewrite.NOT_PERMITTED
        if not _older_transactions_have_ended():  # which could see the statistics that have just been replaced
            return Rewrite.IN_USE
        return Rewrite.DONE if _rewrite_table(_STATISTICS, while_running=while_running) else Rewrite.NOT_PERMITTED
    except OperationalError as error:
        if _code_of(error) == _TIMED_OUT:
            return Rewrite.TOO_SLOW
        if _code_of(error) in (_LOCK_NOT_AVAILABLE, _DEADLOCK):
            return Rewrite.IN_USE
        raise


def _tables(prefix: str) -> list[str]:
    return sorted(name for name in connection.introspection.table_names() if name.startswith(prefix))


def _older_transactions_have_ended() -> bool:
    """Waits a little for everything that can still see a row which is deleted by now, a standby's queries included."""
    now = fetch_value("SELECT pg_current_xact_id()::xid::text")
    oldest_needed = """
        SELECT backend_xmin AS id FROM pg_stat_activity WHERE datname = current_database() OR datname IS NULL
        UNION ALL SELECT xmin FROM pg_replication_slots
    """
    sql = f"SELECT count(*) FROM ({oldest_needed}) AS needed WHERE age(id) >= age(%s::xid)"
    until = time.monotonic() + LONGEST_WAIT_FOR_READERS
    while fetch_value(sql, [now]):
        if time.monotonic() > until:
            return False
        time.sleep(0.05)
    return True


def _rewrite_table(table: str, *, while_running: bool) -> bool:
    """Returns whether the table has a new file. PostgreSQL passes over one that is not ours with only a warning."""
    file = "SELECT pg_relation_filenode(%s::regclass)"
    before = fetch_value(file, [quoted(table)])
    for tries_left in reversed(range(_TRIES)):
        try:
            with _holding_briefly(while_running=while_running):
                execute(f"VACUUM FULL {quoted(table)}")
            if fetch_value(file, [quoted(table)]) == before:
                return False
            if table != _STATISTICS:
                _replace_statistics(table, while_running=while_running)
            break
        except OperationalError as error:
            if not tries_left or _code_of(error) not in (_LOCK_NOT_AVAILABLE, _DEADLOCK):
                raise
    return True


def _replace_statistics(table: str, *, while_running: bool) -> None:
    """ANALYZE leaves the old samples where it finds no rows: in an empty table, and in an empty partial index."""
    partial_indexes = """
        SELECT format('DROP INDEX %%s; %%s', indexrelid::regclass, pg_get_indexdef(indexrelid))
        FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
        WHERE indrelid = %s::regclass AND indexprs IS NOT NULL AND indpred IS NOT NULL AND reltuples <= 0
    """
    sampled_columns = """
        SELECT format('ALTER TABLE %%s ALTER %%I TYPE %%s',
            attrelid::regclass, attname, format_type(atttypid, atttypmod))
        FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid
        WHERE attrelid = %s::regclass AND reltuples <= 0 AND attlen = -1
        AND attname IN (SELECT attname FROM pg_stats WHERE tablename = relname AND schemaname = current_schema())
    """
    # Making an index again, or giving a column the type that it has, drops its statistics.
    for (statement,) in fetch_all(f"{partial_indexes} UNION ALL {sampled_columns}", [quoted(table)] * 2):
        with _holding_briefly(while_running=while_running), transaction.atomic():
            execute(statement)
    execute(f"ANALYZE {quoted(table)}")  # which keeps nobody out


@contextmanager
def _holding_briefly(*, while_running: bool) -> Iterator[None]:
    """Has the server end a statement that keeps others out for too long. Afterwards they get as long to catch up."""
    if not while_running:
        yield
        return
    started = time.monotonic()
    execute(
        f"SET lock_timeout = {_LONGEST_WAIT_FOR_A_LOCK * 1000:.0f}; SET statement_timeout = {LONGEST_LOCK * 1000:.0f}"
    )
    try:
        yield
    finally:
        execute("RESET lock_timeout; RESET statement_timeout")
        time.sleep(time.monotonic() - started)


def _code_of(error: OperationalError) -> str | None:
    return getattr(error.__cause__, "sqlstate", None)
