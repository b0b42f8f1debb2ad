"""The loop of a process that runs only while there is leased work for it."""

import contextlib
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from django.db import connection

Work = TypeVar("Work")

_LOOK_EVERY = 0.2


def work_until_idle(
    claim: Callable[[], Work | None], run: Callable[[Work], None], at_once: int, idle_seconds: float
) -> None:
    """Runs each piece of work that it can claim in a thread, and returns when there has been none for a while."""
    from tasks_app.models import DATABASE_TROUBLE

    running: set[threading.Thread] = set()
    one_has_ended = threading.Event()

    def in_own_thread(work: Work) -> None:
        try:
            with contextlib.suppress(*DATABASE_TROUBLE):  # the lease runs out, and the work is claimed again
                run(work)
        finally:
            connection.close()
            running.discard(threading.current_thread())
            one_has_ended.set()

    busy_at = time.monotonic()
    while time.monotonic() - busy_at < idle_seconds:
        one_has_ended.clear()
        try:
            while len(running) < at_once and (work := claim()):
                running.add(thread := threading.Thread(target=in_own_thread, args=[work]))
                thread.start()
                busy_at = time.monotonic()
        except DATABASE_TROUBLE:
            connection.close()
        if running:
            busy_at = time.monotonic()
        one_has_ended.wait(_LOOK_EVERY)
