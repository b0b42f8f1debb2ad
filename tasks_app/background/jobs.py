"""Background work for the cluster's further workers.

A job is a row until its function has returned, so a crash only delays it, and it may run twice: write it to be
repeatable. The function takes JSON arguments and does a few seconds' work. It returns None when it is finished, or the
seconds after which to call it again. The row holds the function's dotted path, so moving one takes a data migration.
"""

import asyncio
import contextlib
import logging
import secrets
import threading
from collections.abc import Callable, Coroutine
from datetime import datetime, timedelta
from typing import Any

from django.db import DatabaseError, InterfaceError, connection
from django.db.models import QuerySet
from django.utils.module_loading import import_string

from tasks_app.models import Job, clock

logger = logging.getLogger("longwatch")

AT_ONCE = 2  # in one cluster
_LEASE = 9
_MAX_FAILURES = 8
_AFTER_THE_RUSH_OF_A_START = 30


def enqueue(function: Callable[..., float | None], *arguments: Any, delay: float = 0) -> None:
    """Does nothing if the same job is already waiting. Inside a transaction, it is stored with that or not at all."""
    path, due_at = f"{function.__module__}.{function.__qualname__}", _in(delay)
    waiting = Job.objects.filter(function=path, arguments=list(arguments), lease="")
    if not waiting.exists():
        Job.objects.create(function=path, arguments=list(arguments), due_at=due_at)
    waiting.filter(due_at__gt=due_at).update(due_at=due_at)


def regularly(
    function: Callable[[], float | None], every: float
) -> Callable[[asyncio.Event], Coroutine[Any, Any, None]]:
    """A loop for a shift to run, which enqueues the job at its start and then every so many seconds."""

    def ask() -> None:
        with contextlib.suppress(DatabaseError, InterfaceError):
            enqueue(function, delay=_AFTER_THE_RUSH_OF_A_START)
        connection.close()

    async def loop(stopping: asyncio.Event) -> None:
        while not stopping.is_set():
            await asyncio.to_thread(ask)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), every)

    return loop


def claim(station: str) -> list[tuple[int, str]]:
    """Leases the jobs that this cluster has free workers for, and returns the arguments for `run`."""
    now = clock.now()
    due = list(Job.objects.filter(due_at__lte=now).order_by("due_at")[:AT_ONCE])
    running = Job.objects.filter(station=station, due_at__gt=now).exclude(lease="").count() if due else 0
    claimed = []
    for job in due[: max(AT_ONCE - running, 0)]:
        lease = secrets.token_hex(8)
        if Job.objects.filter(pk=job.pk, due_at=job.due_at).update(lease=lease, station=station, due_at=_in(_LEASE)):
            claimed.append((job.pk, lease))
    return claimed


def run(job_id: int, lease: str) -> None:
    mine = Job.objects.filter(pk=job_id, lease=lease)
    if (job := mine.first()) is None:
        return
    finished = threading.Event()
    renewer = threading.Thread(target=_renew, args=[mine, finished], daemon=True)
    renewer.start()
    failures = 0
    try:
        again = import_string(job.function)(*job.arguments)
    except Exception:
        logger.exception("job_failed", extra={"fields": {"function": job.function, "failures": job.failures + 1}})
        failures = job.failures + 1
        again = 2.0**failures if failures < _MAX_FAILURES else None
    finally:
        finished.set()
        renewer.join()
    if again is None:
        mine.delete()
    else:
        mine.update(lease="", due_at=_in(again), failures=failures)


def _renew(mine: QuerySet[Job], finished: threading.Event) -> None:
    while not finished.wait(_LEASE / 3):
        with contextlib.suppress(DatabaseError):
            mine.update(due_at=_in(_LEASE))
        connection.close()


def _in(seconds: float) -> datetime:
    return clock.now() + timedelta(seconds=seconds)
