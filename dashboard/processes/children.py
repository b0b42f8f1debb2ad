"""The processes that the supervisor starts, and how it knows that one needs replacing."""

import contextlib
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Sequence
from datetime import datetime

import psutil
from django.db import connection
from django.db.models import F

from tasks_app.db import backend
from tasks_app.models import DATABASE_TROUBLE, Worker

LOOK_EVERY = 0.2
_FROZEN_AFTER_LOOKS = 25  # counted, not timed, since Ctrl-Z stops the supervisor too
_SILENT_AFTER = 45  # on an overloaded machine, an earlier restart only adds to the load
_CLUSTER_SIZE = 4  # django-q2's sentinel, pusher, monitor and one worker
_OVERLOADED_PERCENT = 60  # of a core; on PostgreSQL even a saturated loop spends time waiting
_MEASURE_LOAD_OVER = 1


class Child:
    """A module run as a process, on a lifeline, with the processes that it starts in turn."""

    def __init__(self, name: str, module: str, *arguments: str, descriptors: Sequence[int] = ()) -> None:
        self.name = name
        command = [sys.executable, "-P", "-m", module, *arguments]  # -P: nothing is imported from the working folder
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=descriptors)
        self.members = {psutil.Process(self.process.pid)}
        self._frozen_looks = 0

    def fault(self) -> str:
        """Why it must be replaced, or "". A frozen process is killed here, since it may hold the database's lock."""
        if self.living() != self.members:
            return "a process died"
        frozen = {member for member in self.members if _status(member) == psutil.STATUS_STOPPED}
        self._frozen_looks = self._frozen_looks + 1 if frozen else 0
        if self._frozen_looks < _FROZEN_AFTER_LOOKS:
            return ""
        _kill(frozen)
        return "a process froze"

    def has_finished(self) -> bool:
        return self.process.poll() == 0

    def living(self) -> set[psutil.Process]:
        """The child itself counts until its exit code is known, which can be a moment after it looks dead."""
        unreaped = self.process.pid if self.process.poll() is None else None
        dead = (None, psutil.STATUS_ZOMBIE)
        return {member for member in self.members if member.pid == unreaped or _status(member) not in dead}

    def retire(self) -> None:
        """Cuts the lifeline. Its processes finish what must not be cut short, then leave."""
        self._find_members()
        if self.process.stdin:
            self.process.stdin.close()

    def kill(self) -> None:
        _kill(self.living())

    def _find_members(self) -> None:
        if self.process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                self.members |= set(psutil.Process(self.process.pid).children())


class ClusterChild(Child):
    """The django-q2 cluster. Any death replaces all of it, because a killed process can wedge its queues."""

    def __init__(self) -> None:
        worker_name = secrets.token_hex(8)
        super().__init__("cluster", "dashboard.processes.cluster", worker_name)
        self._row = Worker.objects.filter(name=worker_name)
        self._poller: psutil.Process | None = None
        self._last_beat: datetime | None = None
        self._heard_at = self._measured_at = time.monotonic()

    def fault(self) -> str:
        if len(self.members) < _CLUSTER_SIZE:
            self._find_members()
        return super().fault() or ("the poller went silent" if self._is_silent() else "")

    def is_overloaded(self) -> bool:
        """Whether the poller has kept most of a core busy since this was last asked, with another core to be had."""
        if self._poller is None or time.monotonic() - self._measured_at < _MEASURE_LOAD_OVER:
            return False
        self._measured_at = time.monotonic()
        with contextlib.suppress(psutil.NoSuchProcess):
            return self._poller.cpu_percent() > _OVERLOADED_PERCENT and (os.cpu_count() or 1) > 1
        return False

    def _is_silent(self) -> bool:
        """Whether the heartbeat has stopped although the database works. In an outage a new cluster does no better."""
        try:
            self._listen()
            if time.monotonic() - self._heard_at < _SILENT_AFTER:
                return False
            self._try_a_write()
        except DATABASE_TROUBLE:
            connection.close()
            self._heard_at = time.monotonic()
            return False
        return True

    def _listen(self) -> None:
        beat, pid = self._row.values_list("beat_at", "pid").first() or (None, None)
        if beat != self._last_beat:
            self._last_beat, self._heard_at = beat, time.monotonic()
        self._poller = self._poller or next((member for member in self.members if member.pid == pid), None)

    def _try_a_write(self) -> None:
        backend().limit_lock_wait(1)  # Ctrl-C waits for this
        self._row.update(lag=F("lag") + 1)


def _kill(processes: set[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def _status(process: psutil.Process) -> str | None:
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() if process.is_running() else None
    return None
