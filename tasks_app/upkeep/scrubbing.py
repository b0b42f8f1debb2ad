"""Deleted data that lingers in SQLite's files.

`secure_delete` overwrites a deleted row. It misses the old pages in the write-ahead log, and the copies that SQLite
leaves in the unused middle of a page when it moves rows between pages. Only rewriting the file removes those.
"""

from django.db import connection

from tasks_app.common.limits import MIB

REWRITTEN_WHILE_RUNNING = 100 * MIB  # nothing else can write meanwhile, so a larger file waits for the next start
_PATIENCE_WITH_READERS = 200  # milliseconds, for which a checkpoint keeps writers out


def is_small() -> bool:
    with connection.cursor() as cursor:
        cursor.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        return bool(cursor.fetchone()[0] <= REWRITTEN_WHILE_RUNNING)


def rewrite() -> None:
    with connection.cursor() as cursor:
        cursor.execute("VACUUM")


def empty_the_log() -> bool:
    """False while a reader, such as a backup, still needs it."""
    try:
        with connection.cursor() as cursor:
            cursor.execute(f"PRAGMA busy_timeout = {_PATIENCE_WITH_READERS}")
            busy, *_ = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    finally:
        connection.close()  # the next one has the usual patience
    return not busy
