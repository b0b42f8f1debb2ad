"""The polling loop: calls run on one event loop, and one thread does all the database work in batches."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from dataclasses import replace
from functools import partial

from django.db import connection

from tasks_app.engine import dispatch, restores, setaside
from tasks_app.engine.dispatch import Claim, Room, Step
from tasks_app.engine.errands import Errand, Report, perform
from tasks_app.engine.outbound import Outbound
from tasks_app.models import DATABASE_TROUBLE

logger = logging.getLogger("longwatch")

_REST = 0.04  # between ticks, however busy: on SQLite this is when everyone else gets to write
_RIGHT_OF_WAY, _LARGE_BATCH = 0.2, 100  # seconds, and reports
_WAIT_FOR_DATABASE = 0.5
_LAST_MOMENT_FOR_READS = 1.0


class Poller:
    def __init__(self, holder: str, *, reads_only: bool = False) -> None:
        self.holder, self.reads_only = holder, reads_only
        self.ticked_at = time.monotonic()
        self.lag = 0.0  # the worst since the heartbeat last took it
        self._calls: dict[asyncio.Task[Report], Errand] = {}
        self._reports: list[Report] = []
        self._database = futures.ThreadPoolExecutor(1, "poller-database")
        self._database_is_down = False

    async def run(self, stopping: asyncio.Event, in_a_hurry: Callable[[], bool]) -> None:
        """After `stopping` is set, returns once every call has come back and is stored. A hurry cuts reads short."""
        async with Outbound() as outbound:
            while not stopping.is_set():
                for errand in await self._tick(self._room()):
                    call = asyncio.create_task(perform(errand, outbound))
                    call.add_done_callback(self._finish)
                    self._calls[call] = errand
                await self._pause()
            stopped_at = time.monotonic()
            while self._calls or self._reports:
                if in_a_hurry() and time.monotonic() - stopped_at > _LAST_MOMENT_FOR_READS:
                    self._interrupt_reads()
                await self._tick(None)
                await self._pause()
        await asyncio.wrap_future(self._database.submit(lambda: connection.close()))
        self._database.shutdown()

    def _room(self) -> Room:
        room = Room(self.holder)
        if self.reads_only:
            room.input_bytes = 0
        room.slots -= len(self._calls)
        room.input_bytes -= sum(len(errand.request.body) for errand in self._calls.values() if errand.request)
        return room

    def _finish(self, call: asyncio.Task[Report]) -> None:
        del self._calls[call]
        self._reports.append(call.result())

    def _interrupt_reads(self) -> None:
        for call, errand in self._calls.items():
            if not errand.costs_money:
                call.cancel()

    async def _pause(self) -> None:
        await asyncio.sleep(0)  # the calls just claimed go out first
        await asyncio.sleep(_WAIT_FOR_DATABASE if self._database_is_down else _REST)

    async def _tick(self, room: Room | None) -> list[Errand]:
        reports, self._reports = self._reports, []
        claim = Claim()
        try:
            await self._in_database(reports, room, claim)
        except DATABASE_TROUBLE as error:
            self._wait_for_database(reports, error)
        else:
            if self._database_is_down:
                logger.info("database_back")
            self._database_is_down, self.ticked_at = False, time.monotonic()
        self.lag = max(self.lag, claim.lag)
        return claim.errands

    def _wait_for_database(self, unstored: list[Report], error: Exception) -> None:
        """The reports are kept, however long it takes: one may hold the only copy of a paid job's id."""
        self._reports[:0] = unstored
        if not self._database_is_down:
            logger.error("database_unavailable", extra={"fields": {"error": str(error)}})
        self._database_is_down = True

    async def _in_database(self, reports: list[Report], room: Room | None, claim: Claim) -> None:
        """The loop stands still while a large batch has the lock, which taking turns would hold far longer."""
        loop, is_large = asyncio.get_running_loop(), len(reports) >= _LARGE_BATCH

        def give_way() -> None:
            futures.wait([storing], _RIGHT_OF_WAY)

        def on_lock() -> None:
            if is_large:
                loop.call_soon_threadsafe(give_way)

        storing = self._database.submit(_store_and_claim, reports, room, claim, on_lock)
        await asyncio.wrap_future(storing)


def _store_and_claim(
    reports: list[Report], room: Room | None, claim: Claim, on_lock: Callable[[], None] = lambda: None
) -> None:
    """Empties `reports` as they are stored and fills `claim`, so that both are right even if this raises."""

    def tick(some_reports: list[Report], provider_ids: set[int], steps: list[Step] | None = None) -> None:
        claimed = dispatch.tick(some_reports, provider_ids, room and replace(room), on_lock, steps)
        claim.errands += claimed.errands
        claim.lag = max(claim.lag, claimed.lag)

    try:
        provider_ids = dispatch.providers_with_work() if room else set()
        try:
            tick(reports, provider_ids)
            reports.clear()
        except DATABASE_TROUBLE:
            raise
        except Exception:
            # One bad row must not stop the rest, so each is tried alone. A dropped report's lease runs out.
            while reports:
                with _contained(partial(setaside.log_unstored, reports[0])):
                    tick(reports[:1], set())
                del reports[0]
            for provider_id in provider_ids:
                steps: list[Step] = []
                with _contained(partial(setaside.set_aside_the_faulty, provider_id, steps)):
                    tick([], {provider_id}, steps)
    except DATABASE_TROUBLE:
        connection.close()
        raise


@contextlib.contextmanager
def _contained(on_fault: Callable[[], None]) -> Iterator[None]:
    try:
        yield
    except DATABASE_TROUBLE:
        raise
    except restores.WentBack:
        restores.notice_an_older_copy()
    except Exception:
        on_fault()
