"""The polling loop: calls run on one event loop, and one thread does all the database work, a tick at a time."""

import asyncio
import contextlib
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from django.db import connection

from tasks_app.db import write_lock
from tasks_app.models import DATABASE_TROUBLE
from tasks_app.net.client import HttpClient
from tasks_app.polling import dispatch, faulty_rows
from tasks_app.polling.dispatch import Capacity, Claim, Step
from tasks_app.rules.statuses import CallKind
from tasks_app.tasks import restores
from tasks_app.tasks.calls import CallResult, PlannedCall, perform

logger = logging.getLogger("longwatch")

_REST = 0.04  # between busy ticks: on SQLite this is when everyone else gets to write
_WAIT_FOR_DATABASE = 0.5
_LAST_MOMENT_FOR_READS = 1.0


class Poller:
    """Starts the calls that each tick claims, and hands their results to the next. `holder` names it on its leases."""

    def __init__(self, holder: str, *, reads_only: bool = False) -> None:
        self.holder, self.reads_only = holder, reads_only
        self.ticked_at = time.monotonic()
        self.lag = 0.0  # the worst since the heartbeat last took it
        self._in_flight: dict[asyncio.Task[CallResult], PlannedCall] = {}
        self._results: list[CallResult] = []
        self._database = ThreadPoolExecutor(1, "poller-database", initializer=write_lock.give_way)
        self._database_is_down = False
        self._last_tick_was_idle = False
        self._submit_returned = asyncio.Event()

    @property
    def has_calls(self) -> bool:
        return bool(self._in_flight or self._results)

    async def run(self, stopping: asyncio.Event) -> None:
        """Polls until `stopping` is set, and then waits for the calls that cost money. Reads get only a moment."""
        async with HttpClient() as client:
            while not stopping.is_set():
                for call in await self._tick(self._capacity()):
                    running = asyncio.create_task(perform(call, client))
                    running.add_done_callback(self._collect)
                    self._in_flight[running] = call
                await self._rest()
            await self._drain()
        await asyncio.wrap_future(self._database.submit(lambda: connection.close()))
        self._database.shutdown()

    async def _drain(self) -> None:
        stopped_at = time.monotonic()
        while self._in_flight or self._results:
            if time.monotonic() - stopped_at > _LAST_MOMENT_FOR_READS:
                self._interrupt_reads()
            await self._tick(None)
            await self._rest()

    def _capacity(self) -> Capacity:
        by_provider = Counter[int]()
        for call in self._in_flight.values():
            if call.input_size:
                by_provider[call.account.provider_id] += call.input_size
        capacity = Capacity(self.holder, may_send=not self.reads_only, bytes_in_flight=by_provider)
        capacity.calls -= len(self._in_flight)
        capacity.input_bytes -= by_provider.total()
        return capacity

    def _collect(self, running: asyncio.Task[CallResult]) -> None:
        if self._in_flight.pop(running).kind is CallKind.SUBMIT:
            self._submit_returned.set()
        self._results.append(running.result())

    def _interrupt_reads(self) -> None:
        for running, call in self._in_flight.items():
            if not call.costs_money:
                running.cancel()

    async def _rest(self) -> None:
        await asyncio.sleep(0)  # the calls just claimed go out first
        if self._database_is_down:
            await asyncio.sleep(_WAIT_FOR_DATABASE)
        elif self._last_tick_was_idle:  # the others have had their turn to write, and a caller may be waiting for an id
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._submit_returned.wait(), _REST)
        else:
            await asyncio.sleep(_REST)

    async def _tick(self, capacity: Capacity | None) -> list[PlannedCall]:
        results, self._results = self._results, []
        self._submit_returned.clear()
        claim, has_results = Claim(), bool(results)
        try:
            await asyncio.wrap_future(self._database.submit(store_and_claim, results, capacity, claim))
        except DATABASE_TROUBLE as error:
            self._wait_for_database(results, error)
        else:
            if self._database_is_down:
                logger.info("database_back")
            self._database_is_down, self.ticked_at = False, time.monotonic()
        self._last_tick_was_idle = not (has_results or claim.calls)
        self.lag = max(self.lag, claim.lag)
        return claim.calls

    def _wait_for_database(self, unstored: list[CallResult], error: Exception) -> None:
        """Keeps the results, however long it takes: one may hold the only copy of a paid job's id."""
        self._results[:0] = unstored
        if not self._database_is_down:
            logger.error("database_unavailable", extra={"fields": {"error": str(error)}})
        self._database_is_down = True


def store_and_claim(results: list[CallResult], capacity: Capacity | None, claim: Claim) -> None:
    """Runs one tick. It empties `results` as they are stored and fills `claim`, so both are right even if it raises."""

    def tick(some_results: list[CallResult], provider_ids: set[int], steps: list[Step] | None = None) -> None:
        claimed = dispatch.tick(some_results, provider_ids, capacity and replace(capacity), steps)
        claim.calls += claimed.calls
        claim.lag = max(claim.lag, claimed.lag)

    def tick_piece_by_piece(provider_ids: set[int]) -> None:
        while results:
            with _contained(partial(faulty_rows.log_unstored, results[0])):
                tick(results[:1], set())
            del results[0]  # if it was not stored, its lease runs out
        for provider_id in provider_ids:
            steps: list[Step] = []
            with _contained(partial(faulty_rows.set_aside_the_faulty, provider_id, steps)):
                tick([], {provider_id}, steps)

    try:
        provider_ids = dispatch.providers_with_work() if capacity else set()
        try:
            tick(results, provider_ids)
            results.clear()
        except DATABASE_TROUBLE:
            raise
        except Exception:  # one bad row must not stop the rest
            tick_piece_by_piece(provider_ids)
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
