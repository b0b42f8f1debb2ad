"""The processes that the supervisor starts, and how it knows that one needs replacing."""

import contextlib
import secrets
import subprocess
import sys
import time
from collections.abc import Sequence
from datetime import datetime

import psutil
from django.conf import settings
from django.db import connection
from django.db.models import F

from tasks_app.models import DATABASE_TROUBLE, Worker
from tasks_app.models.cluster import SILENCE_MEANS_DEAD

_PATIENCE = 45


class Child:
    """A module run as a process, on a lifeline."""

    def __init__(self, name: str, module: str, *arguments: str, descriptors: Sequence[int] = ()) -> None:
        self.name = name
        command = [sys.executable, "-P", "-m", module, *arguments]  # -P: nothing is imported from the working folder
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=descriptors)
        self.members = {psutil.Process(self.process.pid)}  # all that may be running
        self.needed = set(self.members)  # those whose death is a fault

    def fault(self) -> str:
        """Why it must be replaced, or ""."""
        return "" if self.living() >= self.needed else "a process died"

    def living(self) -> set[psutil.Process]:
        self.process.poll()
        return {member for member in self.members if _status(member) not in (None, psutil.STATUS_ZOMBIE)}

    def retire(self) -> None:
        """Its processes finish what must not be cut short, then leave."""
        self._find_members()
        if self.process.stdin:
            self.process.stdin.close()

    def kill(self) -> None:
        _kill(self.living())

    def _find_members(self) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            self.members = self.living() | set(psutil.Process(self.process.pid).children(recursive=True))


class ClusterChild(Child):
    """Any death replaces the whole cluster: killing even an idle django-q2 worker can wedge its queue."""

    def __init__(self) -> None:
        self.station = f"station-{secrets.token_hex(6)}"
        super().__init__("cluster", "dashboard.processes.cluster", self.station)
        self._row = Worker.objects.filter(name=self.station)
        self._last_beat: datetime | None = None
        self._shift_pid: int | None = None
        self._heard_at = time.monotonic()

    def fault(self) -> str:
        if len(self.needed) < settings.Q_CLUSTER["workers"] + 4:  # with the parent, sentinel, pusher and monitor
            self._find_needed()
        return super().fault() or ("the poller went silent" if self._is_silent() else "")

    def _find_needed(self) -> None:
        """Not the polling loops below the workers, which come and go."""
        with contextlib.suppress(psutil.NoSuchProcess):
            for sentinel in psutil.Process(self.process.pid).children():
                self.needed |= {sentinel, *sentinel.children()}
        self.members |= self.needed

    def _is_silent(self) -> bool:
        now = time.monotonic()
        try:
            beat, pid = self._row.values_list("beat_at", "pid").first() or (None, None)
            if pid != self._shift_pid:  # now, since a shift whose worker has died can no longer be found
                self._shift_pid = pid
                self._find_members()
            if beat == self._last_beat:
                if now - self._heard_at < SILENCE_MEANS_DEAD.total_seconds():
                    return False
                if frozen := self._frozen():
                    _kill(frozen)  # it may hold the database's lock
                elif now - self._heard_at < _PATIENCE:
                    return False  # on an overloaded machine a restart only adds to the load
                else:
                    self._try_a_write()
                return True
            self._last_beat = beat
        except DATABASE_TROUBLE:
            connection.close()
        self._heard_at = now
        return False

    def _try_a_write(self) -> None:
        """It fails in an outage, where a new cluster would do no better."""
        if connection.vendor == "sqlite":
            with connection.cursor() as cursor:
                cursor.execute("PRAGMA busy_timeout=1000")  # Ctrl-C waits for this
        self._row.update(lag=F("lag") + 1)

    def _frozen(self) -> set[psutil.Process]:
        self._find_members()  # an assistant may have started since
        return {member for member in self.members if _status(member) == psutil.STATUS_STOPPED}


def _kill(processes: set[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def _status(process: psutil.Process) -> str | None:
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() if process.is_running() else None
    return None
