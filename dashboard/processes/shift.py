"""A shift: the django-q2 task that runs the polling loop for a while, then hands over to its successor.

It polls on until the successor has really started, so a handover leaves no gap.
"""

import asyncio
import contextlib
import os
import secrets
import socket
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from typing import Any

import psutil
import uvloop
from django.db import connection, transaction
from django_q.brokers import get_broker
from django_q.models import OrmQ
from django_q.tasks import async_task

from dashboard.processes import assistant, lifeline, polling
from tasks_app.background import jobs
from tasks_app.models import DATABASE_TROUBLE, Worker, clock
from tasks_app.models.cluster import SILENCE_MEANS_DEAD
from tasks_app.notify.upkeep import keep_tidy
from tasks_app.notify.webhooks.sender import deliver
from tasks_app.polling.poller import Poller
from tasks_app.tasks import controls
from tasks_app.upkeep.retention import keep_pruned

SHIFT_SECONDS = 900  # longer than the longest call, so that at most one earlier shift is still draining
_BEAT = 0.5
_FORGET_STATIONS_AFTER = timedelta(hours=1)

# Loops that run beside the poller. Each returns soon after its event is set, and outlives a database outage.
LOOPS: list[Callable[[asyncio.Event], Coroutine[Any, Any, None]]] = [deliver, keep_tidy, keep_pruned]


@transaction.atomic
def enqueue(station: str) -> None:
    ticket = secrets.token_hex(8)
    Worker.objects.filter(name=station).update(ticket=ticket)
    async_task(run, station, ticket, broker=get_broker(station))


def run(station: str, ticket: str) -> None:
    polling.run_apart(partial(_work, station, ticket))


def _work(station: str, ticket: str) -> None:
    # The ticket admits one shift, so a redelivered one leaves at once.
    if Worker.objects.filter(name=station, ticket=ticket).update(ticket="", shift=ticket, pid=os.getpid()):
        connection.close()
        uvloop.run(Shift(station, ticket).work())


class Shift:
    def __init__(self, station: str, ticket: str) -> None:
        self.station, self.poller = station, Poller(ticket)
        self.row = Worker.objects.filter(name=station, shift=ticket)
        self.load = assistant.Load()
        self.hand_over_at: float | None = time.monotonic() + SHIFT_SECONDS

    async def work(self) -> None:
        stopping = asyncio.Event()
        with ThreadPoolExecutor(1, "shift") as thread:
            async with asyncio.TaskGroup() as group:
                group.create_task(self.poller.run(stopping, lifeline.cut.is_set))
                for loop in LOOPS:
                    group.create_task(loop(stopping))
                beating = asyncio.wrap_future(thread.submit(self._beat_until_relieved, stopping.is_set))
                try:
                    while not beating.done() and not lifeline.cut.is_set():
                        await asyncio.wait([beating], timeout=0.1)
                finally:
                    stopping.set()
            await beating

    def _beat_until_relieved(self, stopping: Callable[[], bool]) -> None:
        on_duty = True
        while on_duty and not stopping() and not lifeline.cut.is_set():
            try:
                on_duty = self._beat()
            except DATABASE_TROUBLE:
                connection.close()
            lifeline.cut.wait(_BEAT)
        with contextlib.suppress(*DATABASE_TROUBLE):
            self.row.update(beat_at=None)
        connection.close()

    def _beat(self) -> bool:
        """Returns False once a successor has taken over."""
        if time.monotonic() - self.poller.ticked_at > SILENCE_MEANS_DEAD.total_seconds():
            return True  # a heartbeat must not vouch for a loop that is stuck
        lag, self.poller.lag = self.poller.lag, 0
        if not self.row.update(beat_at=clock.now(), lag=lag):
            return False
        _clear_away_dead_stations()
        in_this_cluster = partial(async_task, broker=get_broker(self.station))
        for job in jobs.claim(self.station):
            in_this_cluster(jobs.run, *job)
        assistant.call_if_needed(self.load, in_this_cluster)
        if self.hand_over_at and time.monotonic() > self.hand_over_at:
            enqueue(self.station)
            self.hand_over_at = None
        return True


def _clear_away_dead_stations() -> None:
    now = clock.now()
    for station in Worker.objects.exclude(
        beat_at__range=(now - timedelta(seconds=2 * _BEAT), now + SILENCE_MEANS_DEAD)
    ):
        died_here = station.host == socket.gethostname() and station.pid and not is_running(station.pid)
        if died_here:
            controls.take_over_from(station.shift)
        if died_here or (station.beat_at or station.started_at) < now - _FORGET_STATIONS_AFTER:
            OrmQ.objects.filter(key=station.name).delete()
            station.delete()


def is_running(pid: int) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False
