"""Leases on work of any length. They are short and are renewed, so that a dead holder's work is soon taken over."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from datetime import datetime

from django.db import connection

from tasks_app.common.durations import after
from tasks_app.models import DATABASE_TROUBLE, clock

LEASE_SECONDS = 9


@contextlib.contextmanager
def renewing(renew_until: Callable[[datetime], object]) -> Iterator[None]:
    """Renews a lease from another thread for as long as the block runs."""
    finished = threading.Event()

    def renew() -> None:
        while not finished.wait(LEASE_SECONDS / 3):
            with contextlib.suppress(*DATABASE_TROUBLE):
                renew_until(after(clock.now(), LEASE_SECONDS))
            connection.close()

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        finished.set()
        renewer.join()
