"""Prepares a process for a polling loop, and runs one in it."""

import asyncio
import gc
import logging
import os
import signal
from collections.abc import Callable, Coroutine
from typing import Any, NoReturn

import uvloop

from dashboard.processes import lifeline, open_files

logger = logging.getLogger("longwatch")


def run_then_exit(loop: Callable[[], Coroutine[Any, Any, None]]) -> NoReturn:
    """Runs the loop, which must watch the lifeline, and ends the process with it.

    The supervisor notices a dead process at once, whereas django-q2 would only file a failed task.
    """
    signal.signal(signal.SIGTERM, lambda *_: lifeline.cut.set())
    open_files.allow_many()
    # Thousands of calls in flight live long enough to make Python's usual collections a sixth of all the work.
    gc.freeze()
    gc.set_threshold(250_000, 5, 10)
    with lifeline.finishing_first(), asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        try:
            runner.run(loop())
        except BaseException:
            logger.exception("polling_failed")
            os._exit(1)  # without waiting for threads that only the lifeline ends
        os._exit(0)
