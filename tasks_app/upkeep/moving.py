"""Moves stored files to the place that the setting now names. Longwatch may be running, and a move can be repeated."""

import os
import secrets
import tempfile
from pathlib import Path

from tasks_app.common.errors import Refused
from tasks_app.models import Blob
from tasks_app.storage import backend, blobs, names
from tasks_app.storage.backend import FileStorage


def files_in(source: FileStorage) -> dict[str, int]:
    """Lists the paths and sizes to move, once it is sure that the source is not the present place by another name."""
    probe = f"probes/{secrets.token_hex(16)}"
    backend.write_note(probe, b"?")
    try:
        source.open_range(probe, 0, 1).close()
    except FileNotFoundError:
        return {path: size for path, size in source.sizes() if names.is_ours(path)}
    finally:
        backend.storage().discard(probe)
    raise Refused(
        "same_storage",
        "That is where files are stored now. Set LONGWATCH_FILES_URL to their new place, "
        "and give --from if their old one is not the data folder.",
    )


def move(source: FileStorage, path: str, size: int) -> bool:
    """Moves one file, and deletes the original once the copy has been read back. Returns False if it is damaged."""
    target, row = backend.storage(), Blob.objects.filter(path=path)
    was_on_record = row.exists()
    try:
        if not (size and _copy(source, path, size)):
            return False
    except FileNotFoundError:  # it has been deleted since the listing
        return True
    with target.open_range(path, 0, size) as copy:
        if not names.fits(path, blobs.sha256_of(copy)):
            raise OSError(f"{backend.name_of(target.place)} gave back other bytes than it was given")
    is_wanted = row.exclude(pk__in=blobs.unreferenced().filter(path=path)).update(place=target.place)
    if was_on_record and not is_wanted:  # a sweep may have passed while the copy was on its way
        target.discard(path)
    source.discard(path)
    return True


def _copy(source: FileStorage, path: str, size: int) -> bool:
    with source.open_range(path, 0, size) as file:
        if source.place != backend.DATA_FOLDER:
            return blobs.put_back(path, file)
        if not names.fits(path, blobs.sha256_of(file)):
            return False
    # Under a second name, and with no spool, since a full disk is the usual reason for the move.
    with tempfile.TemporaryDirectory(dir=backend.folder()) as scratch:
        os.link(backend.folder() / path, link := Path(scratch) / "file")
        backend.storage().put(path, link)
    return True


def forget_the_emptied(source: FileStorage) -> None:
    """Lets the sweep have the rows of files that were to be deleted there, and are gone."""
    left = {path for path, _ in source.sizes()}
    for blob in blobs.unreferenced().filter(place=source.place):
        if blob.path not in left:
            Blob.objects.filter(pk=blob.pk).update(place=backend.storage().place)
