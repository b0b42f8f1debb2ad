"""Lets requests that come at the same time share one transaction, and so one wait for the lock and one sync.

No request waits for company. Those that come while a transaction is under way go together in the next, in order.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

from tasks_app.models import DATABASE_TROUBLE

Item = TypeVar("Item")
Result = TypeVar("Result")


class Together(Generic[Item, Result]):
    """Hands the items of many threads to `commit`, which stores all or none, and returns a result for each.

    If it raises, it is given each item again alone, so that one bad item fails no other.
    """

    def __init__(self, commit: Callable[[Sequence[Item]], list[Result]]) -> None:
        self._commit = commit
        self.waiting: list[tuple[Item, Future[Result]]] = []
        self._is_committing = False
        self._changed = threading.Condition()

    def commit(self, item: Item) -> Result:
        """Returns once the item is committed, by this thread or by another."""
        outcome = Future[Result]()
        with self._changed:
            self.waiting.append((item, outcome))
            self._changed.wait_for(lambda: outcome.done() or not self._is_committing)
            if outcome.done():
                return outcome.result()
            group, self.waiting, self._is_committing = self.waiting, [], True
        try:
            self._settle(group)
        finally:
            with self._changed:
                self._is_committing = False
                self._changed.notify_all()
        return outcome.result()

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
