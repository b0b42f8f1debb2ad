"""Evaluates alerts and sends their messages. It runs in the supervisor, the one process that outlives a poller."""

import logging
import threading
import time
from collections.abc import Callable

from django.db import connection

from tasks_app.models import DATABASE_TROUBLE, clock
from tasks_app.notify.alerts import outbox
from tasks_app.notify.alerts.evaluator import Evaluator
from tasks_app.storage import machines

logger = logging.getLogger("longwatch")

_EVALUATE_EVERY = 2
_LEAST_REST = 20  # times as long as an evaluation took, so that a huge backlog does not make this a load itself
_LONGEST_REST = 10
_GAP = 20  # seconds without an evaluation, as when a laptop sleeps; a clock that steps back is a gap too


def start() -> None:
    threading.Thread(target=_run, name="alerts", daemon=True).start()
    if machines.are_worth_watching():  # in a thread of its own, since a storage can hang
        threading.Thread(target=_watch_the_storage, name="storage", daemon=True).start()


def _watch_the_storage() -> None:
    while True:
        _run_safely(machines.report)
        connection.close()
        time.sleep(machines.REPORT_EVERY)


def _run() -> None:
    evaluator = Evaluator()
    evaluated_at = time.time()
    senders: dict[int, threading.Thread] = {}

    def evaluate() -> None:
        nonlocal evaluated_at
        if not 0 <= time.time() - evaluated_at <= _GAP:
            evaluator.reset()
        clock.synchronise()
        evaluator.evaluate()
        evaluated_at = time.time()

    def start_senders() -> None:
        # A thread for each channel, so that a dead one delays no other.
        for channel_id in outbox.channels_with_due_messages():
            if channel_id not in senders or not senders[channel_id].is_alive():
                senders[channel_id] = threading.Thread(target=_send, args=[channel_id], daemon=True)
                senders[channel_id].start()

    while True:
        began = time.monotonic()
        _run_safely(evaluate)
        _run_safely(start_senders)
        took = time.monotonic() - began
        rest = max(_EVALUATE_EVERY, _LEAST_REST * took)
        time.sleep(min(rest, _LONGEST_REST))


def _send(channel_id: int) -> None:
    _run_safely(lambda: outbox.send_due(channel_id))
    connection.close()


def _run_safely(work: Callable[[], None]) -> None:
    """Runs `work`, and lets no error end the loop."""
    try:
        work()
    except DATABASE_TROUBLE:  # which the poller and the web server report
        connection.close()
    except Exception:
        logger.exception("alerts_failed")
