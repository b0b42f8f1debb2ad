"""The place where files are stored."""

import os
from pathlib import Path
from typing import IO, Any

from django.conf import settings
from django.core.files import File
from django.core.files.storage import FileSystemStorage, Storage

TROUBLE: tuple[type[Exception], ...] = (OSError,)  # what the storage raises when it cannot be used


def folder() -> Path:
    return Path(settings.DATA_DIR) / "files"


def storage() -> Storage:
    return FileSystemStorage(folder(), file_permissions_mode=0o600, directory_permissions_mode=0o700)


def save(path: str, content: "File[Any]") -> None:
    """Stores a file so that it outlasts a power cut, since the provider's copy may be gone by then."""
    storage().save(path, content)
    for directory in ((folder() / path).parent, folder()):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def open_at(path: str, position: int) -> IO[bytes]:
    """Opens a stored file for reading from this byte on. Raises FileNotFoundError if it is not there."""
    file = storage().open(path)
    file.seek(position)
    return file
