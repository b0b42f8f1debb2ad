"""A django-q2 cluster with a queue of its own, which runs the poller. This process is the cluster's sentinel."""

import multiprocessing
import os
import sys
import time
import uuid

import django
from django.conf import settings
from django.db import connections

from dashboard.processes import heap, lifeline


def main(worker_name: str) -> None:
    lifeline.hold()
    os.environ["Q_CLUSTER_NAME"] = worker_name
    # Or django-q2 would open a new connection each time that it looks at its queue.
    settings.DATABASES["default"] |= {"CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}
    with heap.importing():  # before the fork, so that the cluster's processes share the memory
        django.setup()
        from django_q.cluster import Sentinel

        from dashboard.processes import poller_task
        from tasks_app.models import DATABASE_TROUBLE

    while True:
        try:
            poller_task.enqueue(worker_name)
            break
        except DATABASE_TROUBLE:
            time.sleep(0.5)
        finally:
            connections.close_all()
    # django-q2's `Cluster` would add a parent that only waits for signals, and the lifeline does that here.
    Sentinel(stop_event=multiprocessing.Event(), start_event=multiprocessing.Event(), cluster_id=uuid.uuid4())


if __name__ == "__main__":
    main(sys.argv[1])
