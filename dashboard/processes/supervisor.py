"""Keeps one of each child running, until told to stop."""

import logging
import signal
import time
from collections.abc import Callable, Sequence

from dashboard.processes.children import Child

logger = logging.getLogger("longwatch")

_LOOK_EVERY = 0.2
_TIME_TO_STOP = 4  # a submit that is still unanswered then is settled by its key, or flagged, after the next start


class Supervisor:
    def __init__(self, starters: Sequence[Callable[[], Child]]) -> None:
        self._starters = starters
        self._retired: list[Child] = []
        self._stopping = False

    def run(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._stop_soon)
        children = [start() for start in self._starters]
        try:
            while not self._stopping:
                time.sleep(_LOOK_EVERY)
                children = [self._kept(child, start) for child, start in zip(children, self._starters, strict=True)]
                self._retired = [child for child in self._retired if child.living()]
        finally:
            _stop([*children, *self._retired])

    def _stop_soon(self, *signal_and_frame: object) -> None:
        self._stopping = True

    def _kept(self, child: Child, start: Callable[[], Child]) -> Child:
        if self._stopping or not (fault := child.fault()):
            return child
        logger.warning("restarting", extra={"fields": {"process": child.name, "because": fault}})
        # Retired, not killed: a shift that is still alive may be waiting for the id of a job that has been paid for.
        child.retire()
        self._retired.append(child)
        return start()


def _stop(children: list[Child]) -> None:
    for child in children:
        child.retire()
    deadline = time.monotonic() + _TIME_TO_STOP
    while any(child.living() for child in children) and time.monotonic() < deadline:
        time.sleep(0.05)
    for child in children:
        child.kill()
        child.process.wait()
