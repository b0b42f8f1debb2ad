"""The stored files in a backup. They are not compressed, since nearly all of them are already."""

import contextlib
import hashlib
import os
import zipfile
from collections.abc import Iterator, Sequence
from typing import IO, Annotated

from django.conf import settings
from pydantic import BaseModel, Field

from tasks_app.common.errors import Refused
from tasks_app.common.sizes import size_in_words
from tasks_app.models import Blob
from tasks_app.storage import backend, blobs, names, room

StoredPath = Annotated[str, Field(pattern=names.PATTERN)]


class Files(BaseModel):
    """What the manifest says of the files that its tables refer to."""

    checksums: dict[StoredPath, str] = {}  # of those that the backup holds
    size: int = 0
    left_out: int = 0
    deleted: list[StoredPath] = []  # by retention or an erasure, between the tables' instant and their turn
    missing: list[StoredPath] = []  # or damaged


def wanted() -> list[Blob]:
    """Lists the files to copy. Call it in the tables' snapshot, and copy them after, since that can take hours."""
    return list(blobs.referenced().filter(is_missing=False).only("place", "path", "size", "sha256").order_by("pk"))


def require_room(file: IO[bytes], size: int) -> None:
    """Refuses before a backup fills its disk, which may be the database's too."""
    disk = os.fstatvfs(file.fileno())
    is_beside_the_database = os.fstat(file.fileno()).st_dev == settings.DATA_DIR.stat().st_dev
    free = max(room.free_on_disk(), 0) if is_beside_the_database else disk.f_bavail * disk.f_frsize
    if size > free:
        raise Refused(
            "no_room",
            f"The stored files take {size_in_words(size)}, and that disk has room for {size_in_words(free)}. "
            "Write the backup to another, or add --without-files.",
        )


def write(archive: zipfile.ZipFile, to_copy: Sequence[Blob]) -> Files:
    files = Files()
    for blob in to_copy:
        if _copy(archive, blob):
            files.checksums[blob.path] = blob.sha256
            files.size += blob.size
        else:
            is_still_needed = blobs.referenced().filter(pk=blob.pk).exists()
            (files.missing if is_still_needed else files.deleted).append(blob.path)
    return files


def _copy(archive: zipfile.ZipFile, blob: Blob) -> bool:
    digest, entry = hashlib.sha256(), zipfile.ZipInfo(_member(blob.path))
    entry.compress_type = zipfile.ZIP_STORED
    try:
        with (
            backend.open_range(blob.place, blob.path, 0, blob.size) as source,
            archive.open(entry, "w", force_zip64=True) as member,
        ):
            for chunk in blobs.chunks_of(source):
                digest.update(chunk)
                member.write(chunk)
    except FileNotFoundError:
        return False
    return digest.hexdigest() == blob.sha256


def check(archive: zipfile.ZipFile, files: Files) -> None:
    for path, sha256 in files.checksums.items():
        with archive.open(_member(path)) as member:
            if blobs.sha256_of(member) != sha256:
                raise zipfile.BadZipFile


@contextlib.contextmanager
def putting_back(archive: zipfile.ZipFile, files: Files) -> Iterator[None]:
    """Stores the files that the storage lacks, and takes them away again if the block fails."""
    storage, added = backend.storage(), []
    present = dict(storage.sizes())
    try:
        for path, sha256 in files.checksums.items():
            if present.get(path) == (size := archive.getinfo(_member(path)).file_size):
                with storage.open_range(path, 0, size) as stored:
                    if blobs.sha256_of(stored) == sha256:
                        continue
            if path not in present:
                added.append(path)
            room.require_disk(size)
            with archive.open(_member(path)) as member:
                if not blobs.put_back(path, member):
                    raise zipfile.BadZipFile
        yield
    except BaseException:
        with contextlib.suppress(*backend.TROUBLE):
            for path in added:
                storage.discard(path, may_be_partial=True)
        raise


def _member(path: str) -> str:
    return f"files/{path}"
