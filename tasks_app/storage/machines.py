"""Whether each machine can use the file storage, and whether they all have the same one.

Equal settings prove nothing, since a folder may not be mounted. So each machine leaves a marker in its storage, and
looks there for those of the others.
"""

import contextlib
import hashlib
import socket
from collections.abc import Iterable
from datetime import timedelta

from django.conf import settings

from tasks_app.db import backend as database
from tasks_app.models import Machine, clock
from tasks_app.storage import backend, ownership, room

REPORT_EVERY = 30  # seconds
_FORGET_AFTER = timedelta(days=1)


def are_worth_watching() -> bool:
    """With SQLite and the data folder there is one machine and one disk, and the alerts look at that themselves."""
    return settings.FILES_LOCATION is not None or not database().is_file


def _own_key() -> str:
    return hashlib.sha256(f"{socket.gethostname()} {settings.DATA_DIR}".encode()).hexdigest()[:32]


def _marker(key: str) -> str:
    return f"machines/{key}"


def others() -> list[Machine]:
    return list(Machine.objects.alive().exclude(key=_own_key()).order_by("host"))


def unseen(machines: Iterable[Machine]) -> list[Machine]:
    """Finds those whose marker is not in this machine's storage. One that cannot write to its own has left none."""
    return [machine for machine in machines if not machine.trouble and not _has_marker(machine.key)]


def _has_marker(key: str) -> bool:
    try:
        backend.storage().open_range(_marker(key), 0, 1).close()
    except FileNotFoundError:
        return False
    return True


def report() -> None:
    """Tries the storage, and puts on record what this machine has found."""
    trouble, apart = "", []
    try:
        backend.try_out()
        ownership.require()
        if not _has_marker(_own_key()):
            backend.write_note(_marker(_own_key()), b"A machine that uses this storage.\n")
        apart = unseen(others())
    except backend.TROUBLE as error:
        trouble = str(error)
    found = {
        "host": socket.gethostname(),
        "place": backend.name_of(backend.storage().place),
        "seen_at": clock.now(),
        "trouble": trouble,
        "lacks_disk": room.disk_is_nearly_full(),
        "apart_from": [machine.key for machine in apart],
    }
    Machine.objects.update_or_create(key=_own_key(), defaults=found)
    for gone in Machine.objects.filter(seen_at__lt=clock.now() - _FORGET_AFTER):
        with contextlib.suppress(*backend.TROUBLE):
            backend.storage().discard(_marker(gone.key))
            gone.delete()


def not_sharing() -> list[Machine]:
    """Finds the running machines that have missed another's marker, and those others."""
    alive = {machine.key: machine for machine in Machine.objects.alive().order_by("host", "key")}
    pairs = [(key, other) for key, machine in alive.items() for other in machine.apart_from if other in alive]
    return [machine for key, machine in alive.items() if any(key in pair for pair in pairs)]


def describe(machines: Iterable[Machine]) -> str:
    return ", ".join(f"{machine.host} has {machine.place}" for machine in machines)
