"""The short transactions in which a batch is written. The poller and all other callers wait for the same lock."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tasks_app.common.limits import MIB

ROWS = 1000
TASKS = 200
_BYTES = MIB
_REST = 0.5  # times the length of a transaction
_LONGEST_REST = 0.1  # seconds

_one_at_a_time = threading.Lock()


@contextmanager
def turn() -> Iterator[None]:
    """Put it around a transaction. It rests afterwards, since SQLite's lock has no queue.

    The batches of one process take turns, or each would fill the other's rests.
    """
    with _one_at_a_time:
        began = time.monotonic()
        yield
        time.sleep(min((time.monotonic() - began) * _REST, _LONGEST_REST))


def how_many_fit(sizes: Sequence[int]) -> int:
    """Counts the first inputs that one transaction can write quickly, and at least one if there is any."""
    total = 0
    for count, size in enumerate(sizes):
        total += size
        if count and total > _BYTES:
            return count
    return len(sizes)
