"""What the supervisor keeps running: some children always, and others only while there is work for them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from django.db import connection

from dashboard.processes.children import Child, ClusterChild
from tasks_app.background import runner
from tasks_app.models import DATABASE_TROUBLE


@dataclass
class Service:
    """The place of one child. With `is_needed`, it is started on demand, and leaves by itself when it is done."""

    start: Callable[[], Child]
    is_needed: Callable[[], bool] | None = None
    child: Child | None = None

    def start_if_needed(self) -> None:
        if self.child is None and (self.is_needed is None or self.is_needed()):
            self.child = self.start()

    def is_done(self) -> bool:
        return self.is_needed is not None and self.child is not None and self.child.has_finished()


def of_a_worker() -> list[Service]:
    """The poller's cluster, and on demand the job runner and an extra reader."""
    cluster = Service(ClusterChild)

    def poller_is_overloaded() -> bool:
        return isinstance(cluster.child, ClusterChild) and cluster.child.is_overloaded()

    return [
        cluster,
        Service(partial(Child, "job runner", "dashboard.processes.job_runner"), _a_job_is_due),
        Service(partial(Child, "extra reader", "dashboard.processes.extra_reader"), poller_is_overloaded),
    ]


def _a_job_is_due() -> bool:
    try:
        return runner.due_jobs().exists()
    except DATABASE_TROUBLE:
        connection.close()
        return False
