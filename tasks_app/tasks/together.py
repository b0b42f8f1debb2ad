"""Lets requests that come at the same time share one transaction, and so one wait for the lock and one sync.

A lone request waits for nothing. Those that come while a transaction is under way go together in the next, in order.
"""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

from tasks_app.models import DATABASE_TROUBLE

Item = TypeVar("Item")
Result = TypeVar("Result")

_LONGEST_REST = 0.05  # seconds


class Together(Generic[Item, Result]):
    """Hands the items of many threads to `commit`, which stores all or none, and returns a result for each.

    If it raises, it is given each item again alone, so that one bad item fails no other.
    """

    def __init__(self, commit: Callable[[Sequence[Item]], list[Result]]) -> None:
        self._commit = commit
        self.waiting: list[tuple[Item, Future[Result]]] = []
        self._is_committing = False
        self._rest_until = 0.0
        self._changed = threading.Condition()

    def commit(self, item: Item) -> Result:
        """Returns once the item is committed, by this thread or by another."""
        outcome = Future[Result]()
        with self._changed:
            self.waiting.append((item, outcome))
            self._changed.wait_for(lambda: outcome.done() or not self._is_committing)
            if outcome.done():
                return outcome.result()
            self._is_committing = True
        try:
            self._commit_those_waiting()
        finally:
            with self._changed:
                self._is_committing = False
                self._changed.notify_all()
        return outcome.result()

    def wait_for_the_present_commit(self) -> None:
        with self._changed:
            if self._is_committing:
                self._changed.wait()

    def _commit_those_waiting(self) -> None:
        """After a shared commit, leaves the lock free for as long as that took.

        SQLite's lock has no queue, so a crowd whose commits followed without a gap would keep the poller out.
        """
        if (rest := self._rest_until - time.monotonic()) > 0:
            time.sleep(rest)
        with self._changed:
            group, self.waiting = self.waiting, []
        began = time.monotonic()
        self._settle(group)
        if len(group) > 1:
            ended = time.monotonic()
            self._rest_until = ended + min(ended - began, _LONGEST_REST)

    def _settle(self, group: list[tuple[Item, Future[Result]]]) -> None:
        try:
            results = self._commit([item for item, _ in group])
        except BaseException as error:
            # Trouble with the database is nobody's fault, and the commit may even have been made.
            if len(group) == 1 or isinstance(error, DATABASE_TROUBLE):
                for _, outcome in group:
                    outcome.set_exception(error)
            else:
                for one in group:
                    self._settle([one])
        else:
            for (_, outcome), result in zip(group, results, strict=True):
                outcome.set_result(result)
