"""A pipe from the supervisor to every process below it.

It closes when the supervisor stops, replaces a cluster or is killed. Each process then leaves by itself, so none is
ever an orphan, whichever of its parents has died.
"""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

cut = threading.Event()
_busy = threading.Lock()


def hold() -> None:
    """Call first thing in a process that the supervisor has started."""
    pipe = os.dup(0)  # multiprocessing closes standard input in its children
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, but is the supervisor's to act on

    def watch() -> None:
        threading.Thread(target=_leave_when_cut, args=[pipe], name="lifeline", daemon=True).start()

    watch()
    os.register_at_fork(after_in_child=watch)


@contextmanager
def finishing_first() -> Iterator[None]:
    """The process stays until this block ends. The block must watch `cut`."""
    with _busy:
        yield


def _leave_when_cut(pipe: int) -> None:
    os.read(pipe, 1)
    cut.set()
    _busy.acquire()
    os._exit(0)
