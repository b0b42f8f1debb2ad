"""A second polling loop, on another core, while the shift's own is close to all that one process can do.

It makes reads only, so its death costs nothing but the wait for its leases.
"""

import asyncio
import multiprocessing
import os
import secrets
import time
from collections.abc import Callable

import uvloop

from dashboard.processes import lifeline, polling
from tasks_app.polling.poller import Poller

_BUSY, _IDLE = 0.6, 0.15  # of a core; on PostgreSQL even a saturated loop spends time waiting
_BUSY_FOR, _IDLE_FOR = 1, 20  # seconds

# Made before the cluster forks. The shift takes it, and the assistant gives it back.
_post = multiprocessing.get_context("fork").Lock()


class Load:
    def __init__(self) -> None:
        self._start_over()

    def over(self, seconds: float) -> float | None:
        """The share of a core that this process has used, once in every so many seconds."""
        elapsed, used = time.monotonic() - self._since, time.process_time() - self._used
        if elapsed < seconds:
            return None
        self._start_over()
        return used / elapsed

    def _start_over(self) -> None:
        self._since, self._used = time.monotonic(), time.process_time()


def call_if_needed(load: Load, enqueue: Callable[[Callable[[], None]], object]) -> None:
    if (load.over(_BUSY_FOR) or 0) > _BUSY and (os.cpu_count() or 1) > 1 and _post.acquire(block=False):
        try:
            enqueue(run)
        except BaseException:
            _post.release()
            raise


def run() -> None:
    try:
        polling.run_apart(lambda: uvloop.run(_assist()))
    finally:
        _post.release()


async def _assist() -> None:
    stopping, load = asyncio.Event(), Load()
    reading = asyncio.create_task(Poller(secrets.token_hex(8), reads_only=True).run(stopping, lifeline.cut.is_set))
    while not (reading.done() or lifeline.cut.is_set() or (load.over(_IDLE_FOR) or 1) < _IDLE):
        await asyncio.wait([reading], timeout=0.1)
    stopping.set()
    await reading
