"""The one task of the django-q2 cluster: the polling loop, webhook delivery, and a heartbeat that vouches for them."""

import asyncio
import contextlib
import os
import socket
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

import psutil
from django.db import connection, transaction
from django_q.brokers import get_broker
from django_q.models import OrmQ
from django_q.tasks import async_task

from dashboard.processes import lifeline, polling
from tasks_app.background import jobs
from tasks_app.models import DATABASE_TROUBLE, Worker, clock
from tasks_app.models.cluster import IDLE_BEAT, SILENCE_MEANS_DEAD
from tasks_app.notify.upkeep import tidy
from tasks_app.notify.webhooks.sender import deliver
from tasks_app.polling.poller import Poller
from tasks_app.storage.blobs import sweep
from tasks_app.tasks import controls
from tasks_app.upkeep.retention import prune

_BEAT = 0.5
_STUCK_AFTER = 5  # seconds without a tick
_FORGET_WORKERS_AFTER = timedelta(hours=1)
_CHORES = {tidy: 300, prune: 900, sweep: 900}  # the seconds from one run to the next
_SCHEDULE_CHORES_EVERY = 60
_FIRST_CHORES_AFTER = 30  # the rush of a start


@transaction.atomic
def enqueue(worker_name: str) -> None:
    """Registers a worker, and puts the task in that worker's own django-q2 queue."""
    Worker.objects.get_or_create(name=worker_name, host=socket.gethostname())
    async_task(run, worker_name, broker=get_broker(worker_name))


def run(worker_name: str) -> None:
    polling.run_then_exit(partial(_poll_until_cut, worker_name))


async def _poll_until_cut(worker_name: str) -> None:
    """The heartbeat is outside the task group, so that even after a fault in it the calls in flight are stored."""
    poller, stopping = Poller(worker_name), asyncio.Event()
    beating = asyncio.wrap_future(ThreadPoolExecutor(1, "heartbeat").submit(Heartbeat(poller).beat_until_cut))
    async with asyncio.TaskGroup() as group:
        group.create_task(poller.run(stopping))
        group.create_task(deliver(stopping))
        while not (beating.done() or lifeline.cut.is_set()):
            await asyncio.wait([beating], timeout=0.1)
        stopping.set()
    await beating


class Heartbeat:
    """Says in the worker's row that the poller is ticking, and does a worker's other regular duties.

    It looks twice a second, but while there is nothing to say it writes only every `IDLE_BEAT`.
    """

    def __init__(self, poller: Poller) -> None:
        self._poller = poller
        self._row = Worker.objects.filter(name=poller.holder)
        self._chores_scheduled_at: float | None = None

    def beat_until_cut(self) -> None:
        while not lifeline.cut.is_set():
            try:
                self.beat()
            except DATABASE_TROUBLE:
                connection.close()
            lifeline.cut.wait(_BEAT)
        with contextlib.suppress(*DATABASE_TROUBLE):
            self._row.update(beat_at=None)
        connection.close()

    def beat(self) -> None:
        if time.monotonic() - self._poller.ticked_at > _STUCK_AFTER:
            return  # a heartbeat must not vouch for a loop that is stuck
        workers = {worker.name: worker for worker in Worker.objects.all()}
        own = workers.pop(self._poller.holder, None)
        lag, self._poller.lag = self._poller.lag, 0
        if lag or self._poller.has_calls or not _may_rest(own, workers.values()):
            news = {"beat_at": clock.now(), "lag": lag, "pid": os.getpid()}
            if not self._row.update(**news):  # it was forgotten during a long silence, or the database was put back
                Worker.objects.create(name=self._poller.holder, host=socket.gethostname(), **news)
        _clear_away_dead_workers(workers.values())
        self._schedule_chores()

    def _schedule_chores(self) -> None:
        """Keeps the next run of each chore in the queue. A job that already waits is not added again."""
        last = self._chores_scheduled_at
        if last is None or time.monotonic() - last > _SCHEDULE_CHORES_EVERY:
            for chore, interval in _CHORES.items():
                jobs.enqueue(chore, delay=_FIRST_CHORES_AFTER if last is None else interval)
            self._chores_scheduled_at = time.monotonic()


def _may_rest(own: Worker | None, others: Iterable[Worker]) -> bool:
    """Says whether an idle worker's row will do as it is.

    Beside another worker of the same host name it never does. That one may be in a container from which our process
    cannot be seen, and then only a fresh heartbeat keeps it from taking us for dead.
    """
    if own is None or own.lag or not _has_beaten_within(own, IDLE_BEAT):
        return False
    lately = clock.now() - SILENCE_MEANS_DEAD
    return not any(other.host == own.host and (other.beat_at or other.started_at) > lately for other in others)


def _has_beaten_within(worker: Worker, span: timedelta) -> bool:
    """A heartbeat from well in the future was before the clock stepped back, and does not count."""
    return worker.beat_at is not None and -SILENCE_MEANS_DEAD < clock.now() - worker.beat_at < span


def _clear_away_dead_workers(workers: Iterable[Worker]) -> None:
    """Forgets workers that are long silent, and takes over at once from one whose process here has died."""
    now = clock.now()
    for worker in workers:
        if _has_beaten_within(worker, timedelta(seconds=2 * _BEAT)):
            continue
        died_here = worker.host == socket.gethostname() and worker.pid and not is_running(worker.pid)
        if died_here:
            controls.take_over_from(worker.name)
        last_heard_at = worker.beat_at or worker.started_at
        if died_here or last_heard_at < now - _FORGET_WORKERS_AFTER:
            OrmQ.objects.filter(key=worker.name).delete()
            worker.delete()


def is_running(pid: int) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False
