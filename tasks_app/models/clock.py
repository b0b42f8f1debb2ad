"""The one clock that every process goes by: the database's.

Leases and due times are compared across machines, so a worker whose own clock is wrong would take over calls that are
still in flight. With SQLite there is one machine, and the offset stays zero.
"""

import time
from datetime import datetime, timedelta
from typing import Any

from django.db import connection
from django.utils import timezone

_CHECK_EVERY = 1.0

_offset = timedelta(0)
_checked_at = -_CHECK_EVERY


def now() -> datetime:
    return timezone.now() + _offset  # noqa: TID251


def synchronise(**signal: Any) -> None:
    """Called as a connection opens and as a `TaskTransaction` does."""
    global _offset, _checked_at
    if connection.vendor != "postgresql" or time.monotonic() - _checked_at < _CHECK_EVERY:
        return
    _checked_at = time.monotonic()
    with connection.cursor() as cursor:
        asked_at = now()
        cursor.execute("SELECT clock_timestamp()")
        (theirs,) = cursor.fetchone()
    # The database read its clock between our two readings, so only what falls outside them is an error of ours.
    _offset += theirs - min(max(theirs, asked_at), now())
