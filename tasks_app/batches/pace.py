"""Keeps the work on a batch from holding up the poller and other callers, who wait for the same locks."""

import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tasks_app.common.limits import MIB
from tasks_app.tasks import create
from tasks_app.tasks.transaction import TaskTransaction, open_transaction

ROWS = 2000
TASKS = 250
_BYTES = MIB
_REST = 0.5  # times the length of a transaction
_LONGEST_REST = 0.5  # seconds


class _Turns:
    """Opens a batch's transactions, and leaves the lock free between them, since SQLite's has no queue.

    The batches of one process take turns, or each would fill the other's rests.
    """

    def __init__(self) -> None:
        self._one_at_a_time = threading.Lock()
        self._rest_until = 0.0

    @contextmanager
    def __call__(self, *provider_ids: int) -> Iterator[TaskTransaction]:
        with self._one_at_a_time:
            time.sleep(min(max(self._rest_until - time.monotonic(), 0), _LONGEST_REST))
            create.let_orders_go_first()
            with open_transaction(provider_ids) as tx:
                began = time.monotonic()
                yield tx
            ended = time.monotonic()
            self._rest_until = ended + min((ended - began) * _REST, _LONGEST_REST)


turn = _Turns()

_USUAL_SWITCH = sys.getswitchinterval()
_QUICK_SWITCH = 0.0003  # seconds
_giving_way: list[None] = []  # an entry for each block that is


@contextmanager
def giving_way() -> Iterator[None]:
    """Put it around seconds of computing, or the process's other threads wait 5 ms for Python after each query."""
    _giving_way.append(None)
    sys.setswitchinterval(_QUICK_SWITCH)
    try:
        yield
    finally:
        _giving_way.pop()
        if not _giving_way:
            sys.setswitchinterval(_USUAL_SWITCH)


def how_many_fit(sizes: Sequence[int]) -> int:
    """Counts the first inputs that one transaction can write quickly, and at least one if there is any."""
    total = 0
    for count, size in enumerate(sizes):
        total += size
        if count and total > _BYTES:
            return count
    return len(sizes)
