"""Hands each tick's changes to every browser, without ever waiting for one."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from django.db import connection

from tasks_app.web.live.changes import Changes, Login, changes_since, ended_logins, poller_is_alive

log = logging.getLogger("longwatch.live")
T = TypeVar("T")

TICK = 0.05  # seconds; the rest of the 250 ms from commit to page is left for rendering
CHECK_EVERY = 1.0  # for logins that have ended, and whether a poller is alive
HEARTBEAT_EVERY = 5.0  # a page takes three missing ones for a dead socket


class Subscriber:
    """What one browser has yet to be told. Changes merge here, so a slow browser has no queue to grow."""

    def __init__(self, login: Login) -> None:
        self.login = login
        self.open_tasks: set[str] = set()
        self.listed: set[str] = set()
        self.ended = False
        self._cursor: int | None = None
        self._marks: dict[str, object] = {}
        self._poller_alive: bool | None = None
        self._topics: set[str] = set()
        self._rows: dict[str, str] = {}
        self._due = asyncio.Event()
        self._sent_at = time.monotonic()

    def offer(self, changes: Changes, poller_alive: bool) -> None:
        if changes.cursor != self._cursor:
            self._topics.add("tasks")
        marks = {uid: changes.marks.get(uid) for uid in self.open_tasks}
        self._topics.update(f"task:{uid}" for uid, mark in marks.items() if mark != self._marks.get(uid))
        self._rows.update((uid, html) for uid, html in changes.rows.items() if uid in self.listed)
        quiet_too_long = time.monotonic() - self._sent_at > HEARTBEAT_EVERY
        if self._topics or self._rows or poller_alive != self._poller_alive or quiet_too_long:
            self._due.set()
        self._cursor, self._marks, self._poller_alive = changes.cursor, marks, poller_alive

    def end(self) -> None:
        self.ended = True
        self._due.set()

    async def next_frame(self) -> dict[str, Any] | None:
        """Waits until there is something to send, and returns it. Returns None once the login has ended."""
        await self._due.wait()
        self._due.clear()
        topics, rows = self._topics, self._rows
        self._topics, self._rows, self._sent_at = set(), {}, time.monotonic()
        frame = {"cursor": self._cursor, "poller": self._poller_alive, "topics": sorted(topics), "rows": rows}
        return None if self.ended else frame


class Tail:
    """The loop that reads the changes and offers them to the subscribers. It runs while there are any."""

    def __init__(self) -> None:
        self.subscribers: set[Subscriber] = set()
        self._running: asyncio.Task[None] | None = None
        self._database = ThreadPoolExecutor(1, "live")  # one thread, and so one connection

    def add(self, subscriber: Subscriber) -> None:
        self.subscribers.add(subscriber)
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._run())

    async def _ask(self, query: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._database, query, *arguments)

    async def _run(self) -> None:
        cursor, poller_alive, checked_at = None, True, 0.0
        while subscribers := list(self.subscribers):
            try:
                if time.monotonic() - checked_at > CHECK_EVERY:
                    poller_alive = await self._ask(poller_is_alive)
                    ended = await self._ask(ended_logins, {each.login for each in subscribers})
                    checked_at = time.monotonic()
                    for subscriber in subscribers:
                        if subscriber.login in ended:
                            subscriber.end()
                open_tasks = {uid for each in subscribers for uid in each.open_tasks}
                listed = {uid for each in subscribers for uid in each.listed}
                changes = await self._ask(changes_since, cursor, open_tasks, listed)
            except Exception:
                # The heartbeats stop, so pages say that they are out of date.
                log.exception("live_updates_failed")
                self._database.submit(_disconnect)
                await asyncio.sleep(CHECK_EVERY)
                continue
            cursor = changes.cursor
            for subscriber in subscribers:
                subscriber.offer(changes, poller_alive)
            await asyncio.sleep(TICK)
        self._database.submit(_disconnect)


def _disconnect() -> None:
    connection.close()  # looked up here, since each thread has its own


tail = Tail()
