"""Runs a polling loop in a process of its own, below the django-q2 worker that waits for it.

Python keeps a heap that has once grown, so a loop that ran in the worker would leave its 100 MB in each worker in turn.
"""

import gc
import logging
import os
import signal
from collections.abc import Callable

from django.db import connections

from dashboard.processes import lifeline

logger = logging.getLogger("longwatch")


def run_apart(loop: Callable[[], None]) -> None:
    """If the loop fails, the worker leaves: the supervisor sees that at once, unlike a task that is filed as failed."""
    connections.close_all()
    with lifeline.finishing_first():
        if (pid := os.fork()) == 0:
            os._exit(_run(loop))
        if os.waitpid(pid, 0)[1]:
            os._exit(1)


def _run(loop: Callable[[], None]) -> int:
    signal.signal(signal.SIGTERM, lambda *_: lifeline.cut.set())
    # Thousands of calls in flight live long enough to make Python's usual collections a sixth of all the work.
    gc.freeze()
    gc.set_threshold(250_000, 5, 10)
    try:
        loop()
    except BaseException:
        logger.exception("polling_failed")
        return 1
    return int(lifeline.cut.is_set())
