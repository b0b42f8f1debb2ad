"""Keeps the watch from a supervisor, the one process that outlives a poller."""

import logging
import threading
import time
from collections.abc import Callable

from django.db import connection

from tasks_app.models import DATABASE_TROUBLE
from tasks_app.notify.alerts import outbox
from tasks_app.notify.alerts.watch import Watch

logger = logging.getLogger("longwatch")

_LOOK_EVERY = 2
_LEAST_REST = 20  # times as long as a look took, so that a huge backlog does not make the watch a load itself
_LONGEST_REST = 10
_GAP = 20  # seconds without a look, as when a laptop sleeps; a clock that steps back is a gap too


def start() -> None:
    threading.Thread(target=_keep_watch, name="alerts", daemon=True).start()


def _keep_watch() -> None:
    watch, senders, looked_at = Watch(), dict[int, threading.Thread](), time.time()

    def look() -> None:
        nonlocal looked_at
        if not 0 <= time.time() - looked_at <= _GAP:
            watch.interrupt()
        watch.look()
        looked_at = time.time()

    def post() -> None:
        # A thread for each channel, so that a dead one delays no other.
        for channel_id in outbox.channels_with_mail():
            if channel_id not in senders or not senders[channel_id].is_alive():
                senders[channel_id] = threading.Thread(target=_send, args=[channel_id], daemon=True)
                senders[channel_id].start()

    while True:
        began = time.monotonic()
        _contained(look)
        _contained(post)
        time.sleep(min(max(_LOOK_EVERY, _LEAST_REST * (time.monotonic() - began)), _LONGEST_REST))


def _send(channel_id: int) -> None:
    _contained(lambda: outbox.send_due(channel_id))
    connection.close()


def _contained(work: Callable[[], None]) -> None:
    try:
        work()
    except DATABASE_TROUBLE:  # which the poller and the web server report
        connection.close()
    except Exception:
        logger.exception("alerts_failed")
