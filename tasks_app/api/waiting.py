"""Long polls that hold no thread and no connection to the database.

Django gives a request a thread until it is answered. So a view with nothing to say yet answers at once, and calls
`wait_for`. The `LongPollMiddleware` in front of Django keeps that answer back, sleeps until an event concerns the
request, and then puts the same request through again, token check and all.
"""

import asyncio
import logging
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Annotated

from django.db import connection
from django.http import HttpRequest
from pydantic import Field

from tasks_app.api.base import StrictQuery
from tasks_app.models import Event

logger = logging.getLogger("longwatch")

LONGEST_WAIT = 300
SCOPE_KEY = "longwatch.wait"
_TICK = 0.05
_EVENTS_A_TICK = 5000


class Waiting(StrictQuery):
    wait: Annotated[
        float,
        Field(ge=0, allow_inf_nan=False, description=f"Seconds. More than {LONGEST_WAIT} counts as {LONGEST_WAIT}."),
    ] = 0


@dataclass(eq=False)
class Wait:
    seconds: float
    after: int  # no event up to this one ends the wait
    topics: Collection[str]
    over: asyncio.Event = field(default_factory=asyncio.Event)


def wait_for(request: HttpRequest, seconds: float, after: int, topics: Collection[str]) -> None:
    """Asks for the answer to be kept back until an event of these topics comes, or the time is up.

    The event id `after` must have been read before whatever the answer is made of, or an event could slip between the
    two.
    """
    if seconds and (scope := getattr(request, "scope", None)):
        scope[SCOPE_KEY] = Wait(min(seconds, LONGEST_WAIT), after, topics)


def task_topic(task_id: int) -> str:
    return f"task {task_id}"


def feed_topic(owner_id: int | None, event_type: str) -> str:
    """Names the events of one type about an owner's tasks, or with no owner, about anyone's."""
    return f"feed {owner_id} {event_type}"


class EventWatcher:
    """Reads new events once a tick for all the waits of this process, while there are any."""

    def __init__(self, stopping: Callable[[], bool]) -> None:
        self.stopping = stopping
        self._waits: set[Wait] = set()
        self._running: asyncio.Task[None] | None = None
        self._database = ThreadPoolExecutor(1, "event-watcher")

    async def until_over(self, wait: Wait) -> None:
        self._waits.add(wait)
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._run())
        try:
            await wait.over.wait()
        finally:
            self._waits.discard(wait)

    async def _run(self) -> None:
        while waits := list(self._waits):
            after = min(wait.after for wait in waits)
            news = await asyncio.get_running_loop().run_in_executor(self._database, _news_since, after)
            through = max(news.values(), default=0) if news else 0
            for wait in waits:
                # With the database away, the second pass tells the caller so.
                if news is None or self.stopping() or any(news.get(topic, 0) > wait.after for topic in wait.topics):
                    wait.over.set()
                wait.after = max(wait.after, through)
            await asyncio.sleep(_TICK if news is not None else 1)
        self._database.submit(lambda: connection.close())


def _news_since(after: int) -> dict[str, int] | None:
    """Finds the newest event of each topic. Gives None if the database cannot be read."""
    events = Event.objects.filter(id__gt=after).order_by("id").values_list("id", "type", "task_id", "task__owner_id")
    try:
        return {
            topic: event_id
            for event_id, kind, task_id, owner_id in events[:_EVENTS_A_TICK]
            for topic in (task_topic(task_id), feed_topic(owner_id, kind), feed_topic(None, kind))
        }
    except Exception as error:
        logger.error("event_watcher_failed", extra={"fields": {"error": str(error)}})
        connection.close()
        return None
