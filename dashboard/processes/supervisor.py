"""Keeps each service running for as long as it is needed, until told to stop."""

import logging
import signal
import time
from collections.abc import Callable, Sequence

from django.db import connection

from dashboard import logs
from dashboard.processes.children import LOOK_EVERY, Child
from dashboard.processes.services import Service
from tasks_app.models import DATABASE_TROUBLE, Task, clock
from tasks_app.rules.phase import Phase
from tasks_app.rules.profile import LONGEST_CALL
from tasks_app.tasks.calls import LEASE_GRACE

logger = logging.getLogger("longwatch")

_TIME_TO_STOP = 4  # for all but submits in flight
_TIME_FOR_SUBMITS = LONGEST_CALL + LEASE_GRACE


class Supervisor:
    def __init__(self, services: Sequence[Service]) -> None:
        self._services = services
        self._retired: list[Child] = []
        self._stopping = self._in_a_hurry = False

    def run(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._stop_soon)
        try:
            while not self._stopping:
                for service in self._services:
                    self._tend(service)
                self._retired = [child for child in self._retired if child.living()]
                time.sleep(LOOK_EVERY)
        finally:
            self._close_listeners()
            running = [service.child for service in self._services if service.child]
            self._stop(running + self._retired)

    def _stop_soon(self, number: int, frame: object) -> None:
        self._in_a_hurry |= self._stopping and number == signal.SIGINT
        self._stopping = True

    def _tend(self, service: Service) -> None:
        """Retires the service's child if it is faulty or done, and starts one if one is needed."""
        child = service.child
        if child and (fault := child.fault()) and not self._stopping:
            if not service.is_done():
                logger.warning("restarting", extra={"fields": {"process": child.name, "because": fault}})
            # Retired, not killed: a poller that still lives may be waiting for the id of a job that has been paid for.
            child.retire()
            self._retired.append(child)
            service.child = None
        if not self._stopping:
            service.start_if_needed()

    def _close_listeners(self) -> None:
        """An open socket would take connections that nobody answers, and a submit to one would delay the stop."""
        for service in self._services:
            if service.listener:
                service.listener.close()

    def _stop(self, children: list[Child]) -> None:
        """Asks the children to leave, waits for the submits in flight, and kills what is left."""
        for child in children:
            child.retire()
        began = time.monotonic()
        _wait_while(children, lambda: time.monotonic() < began + _TIME_TO_STOP)
        if any(child.living() for child in children) and _submits_may_be_in_flight():
            logs.announce(
                "waiting_for_submits",
                "Waiting for the answers to the submits in flight. Another Ctrl-C stops now, and leaves them in doubt.",
            )
            limit = began + _TIME_FOR_SUBMITS
            _wait_while(
                children, lambda: not self._in_a_hurry and time.monotonic() < limit and _submits_may_be_in_flight()
            )
        for child in children:
            child.kill()
            child.process.wait()


def _wait_while(children: list[Child], worth_waiting: Callable[[], bool]) -> None:
    while any(child.living() for child in children) and worth_waiting():
        time.sleep(0.05)


def _submits_may_be_in_flight() -> bool:
    """While the database is away, a poller may hold the only copy of a paid job's id."""
    try:
        return Task.objects.filter(lease_until__gt=clock.now(), phase=Phase.SENDING).exists()
    except DATABASE_TROUBLE:
        connection.close()
        return True
