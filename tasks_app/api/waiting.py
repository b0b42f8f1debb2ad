"""Long polls that hold no thread and no connection to the database.

Django gives a request a thread until it is answered. So a view with nothing to say yet calls `wait_for`, and returns.
The `LongPollMiddleware` in front of Django drops that answer, sleeps until an event concerns the request or its time is
up, and then puts the same request through again, token check and all.
"""

import asyncio
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Annotated, Any

from django.db import connection
from django.db.models import QuerySet
from pydantic import Field

from tasks_app.api.base import StrictQuery
from tasks_app.db.prepared import Prepared
from tasks_app.models import Event

logger = logging.getLogger("longwatch")

LONGEST_WAIT = 300
_TICK, _QUICK_TICK = 0.05, 0.01
_TIMER_ERROR = 0.002  # the event loop counts whole milliseconds, and may wake a wait that much early
_EVENTS_A_TICK = 5000


class Waiting(StrictQuery):
    wait: Annotated[
        float,
        Field(ge=0, allow_inf_nan=False, description=f"Seconds. More than {LONGEST_WAIT} counts as {LONGEST_WAIT}."),
    ] = 0


@dataclass(eq=False)
class Wait:
    until: float  # by `time.monotonic`
    after: int  # no event up to this one ends the wait
    topics: Collection[str]
    is_pressing: bool = False  # it is short, and a tick would be a large part of it


@dataclass
class LongPoll:
    """One request, over all its passes through Django."""

    stopping: Callable[[], bool]
    began: float = field(default_factory=time.monotonic)
    wait: Wait | None = None  # what this pass has asked for


current_poll: ContextVar[LongPoll | None] = ContextVar("current_poll", default=None)


def wait_for(seconds: float, after: int, topics: Collection[str], *, is_pressing: bool = False) -> bool:
    """Asks to be called again when an event of these topics comes, or the time is up. If so, the answer is dropped.

    Returns False if it is time to answer. The event id `after` must have been read before whatever the answer is made
    of, or an event could slip between the two.
    """
    if (poll := current_poll.get()) is None:
        return False
    until = poll.began + min(seconds, LONGEST_WAIT)
    if time.monotonic() + _TIMER_ERROR < until and not poll.stopping():
        poll.wait = Wait(until, after, topics, is_pressing)
    return poll.wait is not None


def task_topic(task_id: int) -> str:
    return f"task {task_id}"


def batch_topic(uid: str | None) -> str:
    return f"batch {uid}"


def feed_topic(owner_id: int | None, event_type: str) -> str:
    """Names the events of one type about an owner's tasks, or with no owner, about anyone's."""
    return f"feed {owner_id} {event_type}"


class EventWatcher:
    """Reads new events once a tick while this process has waits. A tick's cost follows the events, not the waits."""

    def __init__(self, stopping: Callable[[], bool]) -> None:
        self.stopping = stopping
        self.waits: dict[Wait, asyncio.Future[None]] = {}
        self._by_topic: dict[str, set[Wait]] = defaultdict(set)
        self._pressing = 0
        self._read_after = math.inf  # every wait has been told of the events up to this one
        self._running: asyncio.Task[None] | None = None
        self._database = ThreadPoolExecutor(1, "event-watcher")

    @contextmanager
    def watching(self, wait: Wait) -> Iterator[asyncio.Future[None]]:
        """Gives a future that is done once an event ends the wait."""
        self.waits[wait] = asyncio.get_running_loop().create_future()
        for topic in wait.topics:
            self._by_topic[topic].add(wait)
        self._pressing += wait.is_pressing
        self._read_after = min(self._read_after, wait.after)
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._run())
        try:
            yield self.waits[wait]
        finally:
            del self.waits[wait]
            self._pressing -= wait.is_pressing
            for topic in set(wait.topics):
                self._by_topic[topic].remove(wait)
                if not self._by_topic[topic]:
                    del self._by_topic[topic]

    async def _run(self) -> None:
        while self.waits:
            # A wait that begins during the query sets this back to its own place.
            after, self._read_after = int(self._read_after), math.inf
            news = await asyncio.get_running_loop().run_in_executor(self._database, _news_since, after)
            self._read_after = min(self._read_after, max((news or {}).values(), default=after))
            # With the database away, the second pass tells the caller so.
            for wait in self.waits if news is None or self.stopping() else self._ended_by(news):
                if not self.waits[wait].done():
                    self.waits[wait].set_result(None)
            tick = _QUICK_TICK if self._pressing else _TICK
            await asyncio.sleep(tick if news is not None else 1)
        self._read_after = math.inf
        self._database.submit(lambda: connection.close())

    def _ended_by(self, news: dict[str, int]) -> list[Wait]:
        return [wait for topic, newest in news.items() for wait in self._by_topic.get(topic, ()) if newest > wait.after]


@Prepared
def _events(*, after: int) -> QuerySet[Event, tuple[Any, ...]]:
    events = Event.objects.filter(id__gt=after).order_by("id")
    return events.values_list("id", "type", "task_id", "task__owner_id", "task__batch_id")[:_EVENTS_A_TICK]


def _news_since(after: int) -> dict[str, int] | None:
    """Finds the newest event of each topic. Gives None if the database cannot be read."""
    try:
        return {
            topic: event_id
            for event_id, kind, task_id, owner_id, batch_uid in _events(after=after)
            for topic in (
                task_topic(task_id),
                batch_topic(batch_uid),
                feed_topic(owner_id, kind),
                feed_topic(None, kind),
            )
        }
    except Exception as error:
        logger.error("event_watcher_failed", extra={"fields": {"error": str(error)}})
        connection.close()
        return None
