"""The one clock that every process goes by: the database's.

Leases and due times are compared across machines, so a worker whose own clock is wrong would take over calls that are
still in flight. With SQLite there is one machine, and the offset stays zero.
"""

import time
from datetime import datetime, timedelta
from typing import Any

from django.db import Error
from django.utils import timezone

from tasks_app.db import backend

_CHECK_EVERY = 1.0

_offset = timedelta(0)
_checked_at = -_CHECK_EVERY


def now() -> datetime:
    return timezone.now() + _offset  # noqa: TID251


def synchronise(**signal: Any) -> None:
    """Corrects our clock by the database's, at most once a second.

    It is called as a connection opens, and before a lease is compared with the time.
    """
    global _offset, _checked_at
    if time.monotonic() - _checked_at < _CHECK_EVERY:
        return
    _checked_at = time.monotonic()
    try:
        correction = backend().clock_correction(now)
    except Error:
        _checked_at -= _CHECK_EVERY  # so that the first use after an outage is corrected
        raise
    _offset += correction  # not in one line with the call, during which another thread may correct it
