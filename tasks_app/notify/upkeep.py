"""Keeps the tables of this package small."""

import asyncio
import contextlib
from datetime import timedelta

from django.db import DatabaseError, InterfaceError, connection

from tasks_app.engine import jobs
from tasks_app.models import Alert, Silence, clock
from tasks_app.notify import decisions
from tasks_app.notify.webhooks import queue

ALERTS_KEPT_FOR = timedelta(days=90)
_EVERY = 300


def tidy() -> float | None:
    """A job."""
    now = clock.now()
    Alert.objects.filter(resolved_at__lt=now - ALERTS_KEPT_FOR).delete()
    Silence.objects.filter(until__lt=now).delete()
    return 1 if any([queue.tidy(), decisions.fold()]) else None


async def keep_tidy(stopping: asyncio.Event) -> None:
    while not stopping.is_set():
        await asyncio.to_thread(_ask_for_a_tidy)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(stopping.wait(), _EVERY)


def _ask_for_a_tidy() -> None:
    with contextlib.suppress(DatabaseError, InterfaceError):
        jobs.enqueue(tidy, delay=30)  # not in the rush of a start
    connection.close()
