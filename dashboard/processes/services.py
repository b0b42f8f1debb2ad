"""What the supervisor keeps running: some children always, and others only while there is work for them."""

import socket
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.db import connection
from django.db.models import QuerySet

from dashboard.processes.children import Child, ClusterChild
from tasks_app.background import runner
from tasks_app.models import DATABASE_TROUBLE, ResultFile


@dataclass
class Service:
    """The place of one child. With `is_needed`, it is started on demand, and leaves by itself when it is done."""

    start: Callable[[], Child]
    is_needed: Callable[[], bool] | None = None
    listener: socket.socket | None = None
    child: Child | None = None

    def start_if_needed(self) -> None:
        if self.child is None and (self.is_needed is None or self.is_needed()):
            self.child = self.start()

    def is_done(self) -> bool:
        return self.is_needed is not None and self.child is not None and self.child.has_finished()


def server(name: str, module: str, listener: socket.socket, *arguments: str) -> Service:
    """A child that serves on a socket which the supervisor holds, so that replacing it refuses no connection."""
    descriptor = listener.fileno()
    start = partial(Child, name, module, str(descriptor), *arguments, descriptors=[descriptor])
    return Service(start, listener=listener)


def of_a_worker() -> list[Service]:
    """The poller's cluster, and on demand the job runner, the downloader and an extra reader."""
    cluster = Service(ClusterChild)

    def poller_is_overloaded() -> bool:
        return isinstance(cluster.child, ClusterChild) and cluster.child.is_overloaded()

    return [
        cluster,
        Service(partial(Child, "job runner", "dashboard.processes.job_runner"), partial(_has_any, runner.due_jobs)),
        Service(
            partial(Child, "downloader", "dashboard.processes.downloader"), partial(_has_any, ResultFile.objects.due)
        ),
        Service(partial(Child, "extra reader", "dashboard.processes.extra_reader"), poller_is_overloaded),
    ]


def _has_any(due: Callable[[], QuerySet[Any]]) -> bool:
    try:
        return due().exists()
    except DATABASE_TROUBLE:
        connection.close()
        return False
