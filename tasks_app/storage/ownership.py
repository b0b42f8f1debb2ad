"""Which database a storage belongs to. Any other would delete files that only the owner knows to be needed.

The installation's uid cannot tell, since a restored copy has the same. So each database has a random *claim*, which a
restore does not take from the backup, and the storage has a note with its owner's.
"""

import secrets
from pathlib import Path

from django.conf import settings
from django.db import DatabaseError

from tasks_app.db import backend as database
from tasks_app.models import Installation
from tasks_app.storage import backend
from tasks_app.storage.backend import FileStorage

_NOTE = "machines/owner"
_CLAIM_LENGTH = 32


class NotOurs(OSError):
    """The storage belongs to another database. Like any trouble with a storage, it makes deletions wait."""

    def __init__(self, storage: FileStorage) -> None:
        super().__init__(
            f"{backend.name_of(storage.place)} belongs to another installation, whose files this one would delete. "
            "Give this one a storage of its own with LONGWATCH_FILES_URL. Only if the other will never use that "
            "storage again, run `longwatch files take-over` with the setting that names it, and then try again"
        )


def require() -> None:
    """Raises NotOurs unless this database may delete from the storage. One that has no owner becomes its own."""
    storage = backend.storage()
    if storage.place == backend.DATA_FOLDER:
        return
    if not _owner_of(storage):
        take_over()
    refuse_anothers(storage, present_claim())


def require_at_a_start() -> None:
    """A data folder goes with the database that is started in it. Its note only keeps out a restore into another."""
    if backend.storage().place == backend.DATA_FOLDER:
        take_over()
    require()


def refuse_anothers(storage: FileStorage, claim: str) -> None:
    if _owner_of(storage) not in ("", claim):
        raise NotOurs(storage)


def take_over() -> None:
    if not Installation.objects.exists():
        Installation.current().save()
    Installation.objects.filter(storage_claim="").update(storage_claim=present_claim())
    if _owner_of(backend.storage()) != (claim := present_claim()):
        backend.write_note(_NOTE, claim.encode())


def present_claim() -> str:
    """The claim of the database in use, or one for it if it has none yet."""
    return Installation.current().storage_claim or _first_claim()


def claim_to_keep() -> str:
    """The claim that a restore hands on from the database that it replaces, which may be empty, old or damaged."""
    try:
        return present_claim()
    except DatabaseError:
        return _first_claim()


def _first_claim() -> str:
    """SQLite's is also kept beside its file, so that it outlasts the loss of that file."""
    claim = secrets.token_hex(_CLAIM_LENGTH // 2)
    if not database().is_file:
        return claim
    path = Path(settings.DATA_DIR) / "storage.claim"
    path.touch(mode=0o600)
    if not path.read_text():
        path.write_text(claim)
    return path.read_text()


def _owner_of(storage: FileStorage) -> str:
    try:
        with storage.open_range(_NOTE, 0, _CLAIM_LENGTH) as note:
            return note.read(_CLAIM_LENGTH).decode(errors="replace")
    except FileNotFoundError:
        return ""
