"""The loop that delivers, beside the poller. It has a thread and connections of its own, and so delays no read."""

import asyncio
import contextlib
import logging
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus

from django.db import connection

from tasks_app.common.limits import MIB
from tasks_app.models import DATABASE_TROUBLE, clock
from tasks_app.net.client import HttpClient
from tasks_app.notify.webhooks import message, queue
from tasks_app.notify.webhooks.message import Answer
from tasks_app.notify.webhooks.queue import LeasedDelivery

logger = logging.getLogger("longwatch")

_TICK = 0.25
_BUSY_TICK = 0.03  # after a success, since the task's next event may be waiting for it
_STOP_GRACE = 1.0  # seconds that calls in flight get when the sender stops
_SHORTEST_CALL = 5
_BYTES_IN_FLIGHT = 16 * MIB  # for one webhook

Answers = list[tuple[LeasedDelivery, Answer | None]]


async def deliver(stopping: asyncio.Event) -> None:
    with ThreadPoolExecutor(1, "sender-database") as database:
        async with HttpClient() as client:
            await Sender(database, client).run(stopping)
        database.submit(lambda: connection.close())


async def send(client: HttpClient, leased: LeasedDelivery) -> Answer | None:
    """Posts the event whole, and at once again without its large values if the receiver refuses it for its size.

    A receiver that takes large events must never get less, so no other failure leads to that.
    """
    whole = await _post(client, leased, leased.body)
    if whole is None or leased.reduced_body is None:
        return whole
    # Some servers hang up on a large request. Once may be a restart, and one that is down drops the small one too.
    is_too_large = whole.tried.http_status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE
    if not (is_too_large or (whole.tried.dropped and leased.was_dropped)):
        return whole
    if (reduced := await _post(client, leased, leased.reduced_body)) is None:
        return whole
    return Answer(reduced.tried.model_copy(update={"reduced": True}), reduced.retry_after, whole.tried)


async def _post(client: HttpClient, leased: LeasedDelivery, body: bytes) -> Answer | None:
    # It must be over before another worker could take it over.
    limit = min(message.TIMEOUT, int((leased.lease - clock.now()).total_seconds()) - 1)
    if limit < _SHORTEST_CALL:
        return None
    try:
        return await message.post(client, leased.webhook, leased.message_id, body, limit)
    except Exception:
        logger.exception("delivery_failed", extra={"fields": {"webhook": leased.webhook.name}})
        return Answer(message.Try(at=clock.now(), seconds=0, error="Longwatch has a fault: see its log"))


class Sender:
    def __init__(self, database: ThreadPoolExecutor, client: HttpClient) -> None:
        self._database, self._client = database, client
        self._calls: dict[asyncio.Task[Answer | None], LeasedDelivery] = {}
        self._answers: Answers = []
        self._delivered = asyncio.Event()

    async def run(self, stopping: asyncio.Event) -> None:
        while not stopping.is_set():
            for leased in await self._tick(collect=True):
                call = asyncio.create_task(send(self._client, leased))
                call.add_done_callback(self._finish)
                self._calls[call] = leased
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._delivered.wait(), _TICK - _BUSY_TICK)
            await asyncio.sleep(_BUSY_TICK)
        if calls := list(self._calls):
            _, unfinished = await asyncio.wait(calls, timeout=_STOP_GRACE)
            for call in unfinished:
                call.cancel()
            await asyncio.wait(calls)
        await self._tick(collect=False)

    def _finish(self, call: asyncio.Task[Answer | None]) -> None:
        answer = None if call.cancelled() else call.result()
        self._answers.append((self._calls.pop(call), answer))
        if answer and not answer.tried.error:
            self._delivered.set()

    async def _tick(self, *, collect: bool) -> list[LeasedDelivery]:
        """Stores the answers that have come in. With `collect`, it also leases and returns what is due."""
        answers, self._answers = self._answers, []
        self._delivered.clear()
        in_flight = Counter[int]()
        for leased in self._calls.values():
            in_flight[leased.webhook.pk] += len(leased.body)
        full = [webhook_id for webhook_id, size in in_flight.items() if size > _BYTES_IN_FLIGHT]

        messages: list[LeasedDelivery] = []

        def work() -> None:
            try:
                queue.record_answers(answers)
                answers.clear()
                messages.extend(queue.collect(full) if collect else ())
            except DATABASE_TROUBLE:  # which the poller reports
                connection.close()
            except Exception:  # the leases run out, and the deliveries are made again
                logger.exception("deliveries_failed")
                answers.clear()

        await asyncio.get_running_loop().run_in_executor(self._database, work)
        self._answers = answers + self._answers  # any that could not be stored are tried again
        return messages
