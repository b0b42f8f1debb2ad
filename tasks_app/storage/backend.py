"""The places where files are stored: the one that the setting names, and the data folder, which is always in reach."""

import secrets
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import IO, Protocol

from django.conf import settings

from tasks_app.storage.folder import Folder
from tasks_app.storage.locations import Location

TROUBLE: tuple[type[Exception], ...] = (OSError,)  # what any storage raises, in words that hold no key
DATA_FOLDER = ""  # as a `place`


class FileStorage(Protocol):
    """What Longwatch adds to a Django storage."""

    place: str  # its name, as a blob records it

    def put(self, path: str, spool: Path) -> None:
        """Stores a local file for good. It may be moved."""

    def open_range(self, path: str, start: int, stop: int) -> IO[bytes]:
        """Opens a file at byte `start`, to be read no further than `stop`. Raises FileNotFoundError if it is gone."""

    def discard(self, path: str, *, may_be_partial: bool = False) -> None:
        """Deletes a file if it is there. `may_be_partial` says that its `put` may have been cut short."""

    def sizes(self) -> Iterator[tuple[str, int]]:
        """Yields the path and the size of each file."""

    def keeps_deleted_files(self) -> bool:
        """Whether it is known to keep old versions, which no erasure reaches."""


def folder() -> Path:
    return Path(settings.DATA_DIR) / "files"


def storage() -> FileStorage:
    """Where new files go."""
    return storage_at(settings.FILES_LOCATION)


def storage_at(location: Location | None) -> FileStorage:
    if location is None or (isinstance(location, Path) and location.resolve() == folder().resolve()):
        return Folder(folder(), DATA_FOLDER)
    return Folder(location, str(location)) if isinstance(location, Path) else _bucket_at(location)


@cache
def _bucket_at(location: Location) -> FileStorage:
    from tasks_app.storage.bucket import Bucket

    assert not isinstance(location, Path)
    return Bucket(location)


def in_reach() -> dict[str, FileStorage]:
    """The storages by their places, with the data folder first."""
    return {it.place: it for it in (storage_at(None), storage())}


def name_of(place: str) -> str:
    return place or str(folder())


def open_range(place: str, path: str, start: int, stop: int) -> IO[bytes]:
    """Opens a file that is on record as being in this place. It may have been moved to the present one since."""
    storages = in_reach()
    if place == DATA_FOLDER and len(storages) > 1:
        try:
            return storages[place].open_range(path, start, stop)
        except FileNotFoundError:
            pass
    try:
        return storage().open_range(path, start, stop)
    except FileNotFoundError:
        if place in storages:
            raise
        raise OSError(f"the file is still in {place}. Run `longwatch files move`") from None


def write_note(path: str, content: bytes) -> None:
    """Stores a few bytes that are no task's file."""
    with tempfile.TemporaryDirectory() as scratch:
        (note := Path(scratch) / "note").write_bytes(content)
        storage().put(path, note)


def try_out() -> None:
    """Writes, reads and deletes a small file, and raises the storage's trouble if one of them fails."""
    content = secrets.token_bytes(16)
    path = f"probes/{content.hex()}"
    write_note(path, content)
    try:
        with storage().open_range(path, 4, 12) as file:
            if file.read(8) != content[4:12]:
                raise OSError(f"{name_of(storage().place)} gave back other bytes than it was given")
    finally:
        storage().discard(path, may_be_partial=True)
