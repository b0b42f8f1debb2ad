"""Writing, reading and deleting stored bytes, a chunk at a time."""

import contextlib
import hashlib
import io
import logging
import os
import secrets
import sys
import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import IO, Any, Self

from django.core.files import File
from django.db.models import Q, QuerySet

from tasks_app.background import jobs
from tasks_app.common.errors import NoRoom, TooLarge
from tasks_app.common.limits import MAX_FILE_BYTES, MIB
from tasks_app.models import Blob, clock
from tasks_app.storage import backend, room

logger = logging.getLogger("longwatch")

CHUNK = MIB
_CHECK_THE_DISK_EVERY = 16 * MIB
_LONGEST_SAVE = timedelta(hours=6)  # from the spool to the storage
_SPOOL_IS_DEAD_AFTER = 600  # seconds without a write
_BATCH = 200


class BlobWriter:
    """Takes a file's bytes into a spool on the local disk, and then moves them to the storage. Use it with `with`.

    Any step can raise NoRoom or TooLarge.
    """

    def __init__(self) -> None:
        self.size = 0
        self._digest = hashlib.sha256()
        self._name = secrets.token_hex(16)
        self._path = _spool_folder() / self._name
        self._next_check = _CHECK_THE_DISK_EVERY

    def __enter__(self) -> Self:
        with _as_no_room():
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._spool = self._path.open("w+b")
        return self

    def __exit__(self, *error: object) -> None:
        with contextlib.suppress(OSError):
            self._spool.close()
        self._path.unlink(missing_ok=True)

    def write(self, chunk: bytes) -> None:
        self.size += len(chunk)
        require_within_limit(self.size)
        if self.size >= self._next_check:
            self._next_check = self.size + _CHECK_THE_DISK_EVERY
            room.require_disk(_CHECK_THE_DISK_EVERY, already_written=self.size)
            self._start_writing_back()
        self._digest.update(chunk)
        with _as_no_room():
            self._spool.write(chunk)

    def _start_writing_back(self) -> None:
        """Has the disk take the newest bytes now. Gigabytes in one sync would hold up the database's own syncs."""
        if sys.platform == "linux":
            with contextlib.suppress(OSError):
                start = max(self._spool.tell() - _CHECK_THE_DISK_EVERY, 0)
                os.posix_fadvise(self._spool.fileno(), start, 0, os.POSIX_FADV_DONTNEED)

    def store(self) -> Blob:
        """Makes the bytes durable in the storage. Then `settle` the blob, in the transaction that refers to it."""
        room.Space.now().require_under_cap(self.size)
        path = f"{self._name[:2]}/{self._name}"
        blob = Blob.objects.create(path=path, size=self.size, sha256=self._digest.hexdigest())
        try:
            with _as_no_room():
                self._spool.flush()
                os.fsync(self._spool.fileno())
                self._spool.seek(0)
                backend.save(path, _Spooled(self._spool))
        except NoRoom:
            Blob.objects.filter(pk=blob.pk).update(is_settled=True, size=0)
            raise
        return blob


class _Spooled(File):
    def temporary_file_path(self) -> str:
        """With this, Django's own storage moves the file rather than copies it."""
        return str(self.name)


def require_within_limit(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise TooLarge.file()


def settle(blob: Blob) -> None:
    Blob.objects.filter(pk=blob.pk).update(is_settled=True)


def _spool_folder() -> Path:
    return backend.folder() / "incoming"


@contextlib.contextmanager
def _as_no_room() -> Iterator[None]:
    try:
        yield
    except backend.TROUBLE as error:
        log_trouble(error)
        raise NoRoom("the file storage cannot be written to, as the log describes") from None


def log_trouble(error: Exception) -> None:
    logger.error("storage_unavailable", extra={"fields": {"error": str(error)}})


class BlobReader(io.RawIOBase):
    """A stored file, which is opened only when it is first read. So its size can be had, and a seek made, for free."""

    def __init__(self, path: str, size: int) -> None:
        self._path, self._size = path, size
        self._position = 0
        self._file: IO[bytes] | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        if position != self._position:
            self._let_go()
            self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        """Reads as many bytes as are asked for and left. Raises OSError if the stored file has fewer than it had."""
        left = max(self._size - self._position, 0)
        wanted = left if size < 0 else min(size, left)
        if not wanted:
            return b""
        self._file = self._file or backend.open_at(self._path, self._position)
        content = self._file.read(wanted)
        if len(content) < wanted:
            raise OSError(f"the stored file {self._path} is cut short")
        self._position += wanted
        return content

    def readinto(self, buffer: Any) -> int:
        content = self.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def close(self) -> None:
        self._let_go()
        super().close()

    def _let_go(self) -> None:
        if self._file:
            self._file.close()
            self._file = None


def reader_of(blob: Blob) -> BlobReader:
    return BlobReader(blob.path, blob.size)


def unreferenced() -> QuerySet[Blob]:
    is_left_by_its_writer = Q(is_settled=True) | Q(created_at__lt=clock.now() - _LONGEST_SAVE)
    return Blob.objects.filter(is_left_by_its_writer, upload=None, result_file=None)


def delete_some() -> bool:
    """Deletes a batch of the blobs that nothing refers to. Returns whether there may be more."""
    batch = list(unreferenced()[:_BATCH])
    for blob in batch:
        backend.storage().delete(blob.path)
    Blob.objects.filter(pk__in=[blob.pk for blob in batch]).delete()
    return len(batch) == _BATCH


def delete_dead_spools() -> None:
    """Deletes what a writer on this machine left behind when it was killed."""
    for path in _spool_folder().glob("*"):
        with contextlib.suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > _SPOOL_IS_DEAD_AFTER:
                path.unlink()


@jobs.job("Deleting files", "/retention/")
def sweep() -> float | None:
    delete_dead_spools()
    return 0 if delete_some() else None
