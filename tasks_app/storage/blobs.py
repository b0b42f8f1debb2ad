"""Writing, reading and deleting stored bytes, a chunk at a time."""

import contextlib
import fcntl
import hashlib
import io
import logging
import os
import secrets
import sys
import threading
import time
from collections.abc import Collection, Iterator
from datetime import timedelta
from pathlib import Path
from typing import IO, Any, Self

from django.db.models import Q, QuerySet

from tasks_app.background import jobs
from tasks_app.common.errors import NoRoom, Shortage, TooLarge
from tasks_app.common.limits import MAX_FILE_BYTES, MIB
from tasks_app.models import Blob, clock
from tasks_app.storage import backend, machines, names, ownership, room
from tasks_app.storage.names import Origin

logger = logging.getLogger("longwatch")

CHUNK = MIB
_TELLING_BYTES = 4096
_CHECK_THE_DISK_EVERY = 16 * MIB
_LONGEST_SAVE = timedelta(hours=6)  # from the spool to the storage
_SPOOL_IS_DEAD_AFTER = 600  # seconds without a write
_BATCH = 200
_WAIT_FOR_THE_STORAGE = 60


class Unwanted(Exception):
    """The file that is being written has been erased, or is another writer's now."""


class BlobWriter:
    """Takes a file's bytes into a spool on the local disk, and then moves them to the storage. Use it with `with`.

    Any step can raise NoRoom or TooLarge, and Unwanted once `unwanted` is set.
    """

    def __init__(self, origin: Origin | None = None, unwanted: threading.Event | None = None) -> None:
        self.size, self.start = 0, b""  # `start` is its first bytes, which may show its type
        self._origin, self._unwanted = origin, unwanted or threading.Event()
        self._digest = hashlib.sha256()
        self._path = _spool_folder() / f"{origin.task_uid if origin else ''}-{secrets.token_hex(16)}"
        self._next_check = _CHECK_THE_DISK_EVERY

    def __enter__(self) -> Self:
        with _as_no_room():
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._spool = self._path.open("w+b")
            fcntl.flock(self._spool, fcntl.LOCK_EX)  # which tells it from a dead writer's
        return self

    def __exit__(self, *error: object) -> None:
        with contextlib.suppress(OSError):
            self._spool.close()
        self._path.unlink(missing_ok=True)

    @property
    def sha256(self) -> str:
        return self._digest.hexdigest()

    def write(self, chunk: bytes) -> None:
        if self._unwanted.is_set():
            raise Unwanted
        self.start += chunk[: _TELLING_BYTES - len(self.start)]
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
        blob = Blob.objects.create(
            path=names.new_path(self.sha256, self._origin),
            place=backend.storage().place,
            task_uid=self._origin.task_uid if self._origin else "",
            size=self.size,
            sha256=self.sha256,
        )
        try:
            with _as_no_room():
                self.put(blob.path)
        except NoRoom:
            Blob.objects.filter(pk=blob.pk).update(is_settled=True, size=0)
            raise
        return blob

    def put(self, path: str) -> None:
        self._spool.flush()
        backend.storage().put(path, self._path)


def require_within_limit(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise TooLarge.file()


def require_working_storage() -> None:
    with _as_no_room():
        backend.try_out()


def settle(blob: Blob) -> None:
    Blob.objects.filter(pk=blob.pk).update(is_settled=True, spared_until=None)


def _spool_folder() -> Path:
    return backend.folder() / "incoming"


@contextlib.contextmanager
def _as_no_room() -> Iterator[None]:
    try:
        yield
    except backend.TROUBLE as error:
        log_trouble(error)
        raise NoRoom(Shortage.DISK if room.disk_is_nearly_full() else Shortage.STORAGE) from None


def log_trouble(error: Exception) -> None:
    logger.error("storage_unavailable", extra={"fields": {"error": str(error)}})


class BlobReader(io.RawIOBase):
    """A stored file, which is opened only when it is first read. So its size can be had, and a seek made, for free."""

    def __init__(self, place: str, path: str, size: int) -> None:
        self._place, self._path, self._size = place, path, size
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
        self._file = self._file or backend.open_range(self._place, self._path, self._position, self._size)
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


def reader_of(blob: Blob, stop: int | None = None) -> BlobReader:
    """With `stop`, the file seems to end there, and no more of it is asked of the storage."""
    return BlobReader(blob.place, blob.path, blob.size if stop is None else stop)


def chunks_of(file: IO[bytes] | io.RawIOBase) -> Iterator[bytes]:
    while chunk := file.read(CHUNK):
        yield chunk


def sha256_of(file: IO[bytes] | io.RawIOBase) -> str:
    digest = hashlib.sha256()
    for chunk in chunks_of(file):
        digest.update(chunk)
    return digest.hexdigest()


def put_back(path: str, source: IO[bytes]) -> bool:
    """Stores a file under the name that it has had before. Returns False if these are not that name's bytes."""
    with BlobWriter() as writer:
        for chunk in chunks_of(source):
            writer.write(chunk)
        if is_whole := names.fits(path, writer.sha256):
            writer.put(path)
    return is_whole


def take_stray(origin: Origin) -> Blob | None:
    """Finds this very file among those that were kept before the database went back. Then `settle` it."""
    spared = Blob.objects.filter(task_uid=origin.task_uid, spared_until__gt=clock.now(), is_erased=False)
    for blob in spared.filter(path__endswith=origin.suffix):
        try:
            with reader_of(blob) as file:
                blob.sha256 = sha256_of(file)
        except backend.TROUBLE as error:
            log_trouble(error)
            continue
        as_if_just_written = {"spared_until": None, "is_settled": False, "created_at": clock.now()}
        if names.fits(blob.path, blob.sha256) and spared.filter(pk=blob.pk).update(
            sha256=blob.sha256, **as_if_just_written
        ):
            return blob
    return None


def referenced() -> QuerySet[Blob]:
    return Blob.objects.filter(Q(upload__isnull=False) | Q(result_file__isnull=False))


def unreferenced() -> QuerySet[Blob]:
    """Finds the blobs that are to be deleted."""
    now = clock.now()
    is_left_by_its_writer = Q(is_settled=True) | Q(created_at__lt=now - _LONGEST_SAVE)
    is_not_spared = Q(spared_until=None) | Q(spared_until__lte=now)
    is_free = Q(is_erased=True) | (is_left_by_its_writer & is_not_spared)
    return Blob.objects.filter(is_free, upload=None, result_file=None)


def out_of_reach() -> QuerySet[Blob]:
    """Finds the blobs in a place that the setting no longer names."""
    return Blob.objects.exclude(place__in=backend.in_reach())


def delete_some(among: Q | None = None) -> bool:
    """Deletes a batch of the blobs that nothing refers to. Returns whether there may be more."""
    storages = backend.in_reach()
    batch = list(unreferenced().filter(among or Q(), place__in=storages)[:_BATCH])
    if batch:
        ownership.require()
    for blob in batch:
        for storage in storages.values():  # a move that was cut short leaves it in both
            storage.discard(blob.path, may_be_partial=not (blob.is_settled and blob.size))
    Blob.objects.filter(pk__in=[blob.pk for blob in batch]).delete()
    return len(batch) == _BATCH


def delete_dead_spools(of_tasks: Collection[str] = ()) -> None:
    """Deletes what a writer on this machine left behind when it was killed. That of these tasks need not be old."""
    for path in _spool_folder().glob("*"):
        with contextlib.suppress(FileNotFoundError, BlockingIOError), path.open("rb") as spool:
            if path.name.partition("-")[0] in of_tasks or time.time() - path.stat().st_mtime > _SPOOL_IS_DEAD_AFTER:
                fcntl.flock(spool, fcntl.LOCK_SH | fcntl.LOCK_NB)
                path.unlink()


@jobs.job("Deleting files", "/retention/")
def sweep() -> float | None:
    delete_dead_spools()
    try:
        return 0 if delete_some() else None
    except backend.TROUBLE as error:
        if not machines.are_worth_watching():  # otherwise the storage has an alert of its own
            raise
        log_trouble(error)
        return _WAIT_FOR_THE_STORAGE
