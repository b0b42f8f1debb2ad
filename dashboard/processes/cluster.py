"""A django-q2 cluster with a queue of its own, and its first shift."""

import contextlib
import os
import resource
import signal
import socket
import sys
import time

import django
from django.conf import settings
from django.db import connections

from dashboard.processes import heap, lifeline

_OPEN_FILES = 8192  # a socket for each of the poller's slots, and to spare


def main(station: str) -> None:
    lifeline.hold()
    os.environ["Q_CLUSTER_NAME"] = station
    _allow_many_sockets()
    # Or django-q2 would open a new connection each time that it looks at its queue, five times a second.
    settings.DATABASES["default"] |= {"CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}
    with heap.importing():  # before the fork, so that the workers share the memory
        django.setup()
        from django_q.cluster import Cluster

        from dashboard.processes import shift
        from tasks_app.models import DATABASE_TROUBLE, Worker

    while True:
        try:
            Worker.objects.get_or_create(name=station, host=socket.gethostname())
            shift.enqueue(station)
            break
        except DATABASE_TROUBLE:
            time.sleep(0.5)
        finally:
            connections.close_all()
    cluster = Cluster()
    # django-q2's own way of stopping waits for a shift that only the lifeline ends.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    cluster.start()
    signal.pause()


def _allow_many_sockets() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


if __name__ == "__main__":
    main(sys.argv[1])
