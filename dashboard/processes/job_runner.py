"""Runs the background jobs that are due. It leaves when none has been for a while, and its memory goes with it."""

import threading
import time

import django
from django.db import connection

from dashboard.processes import heap, lifeline

_AT_ONCE = 2  # so that a long review does not hold up a bulk action
_LOOK_EVERY = 0.2
_IDLE_SECONDS = 20


def main() -> None:
    lifeline.hold()
    with heap.importing():
        django.setup()
        from tasks_app.background import runner
        from tasks_app.models import DATABASE_TROUBLE

    threads: list[threading.Thread] = []
    busy_at = time.monotonic()
    while time.monotonic() - busy_at < _IDLE_SECONDS:
        threads = [thread for thread in threads if thread.is_alive()]
        try:
            if len(threads) < _AT_ONCE and (job := runner.claim()):
                threads.append(threading.Thread(target=runner.run_in_own_thread, args=[job]))
                threads[-1].start()
        except DATABASE_TROUBLE:
            connection.close()
        if threads:
            busy_at = time.monotonic()
        time.sleep(_LOOK_EVERY)


if __name__ == "__main__":
    main()
