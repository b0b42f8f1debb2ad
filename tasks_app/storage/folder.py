"""Files in a folder: the data folder's own, or one that several machines have mounted."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from django.core.files import File
from django.core.files.storage import FileSystemStorage


class Folder(FileSystemStorage):
    def __init__(self, root: Path, place: str) -> None:
        super().__init__(root, file_permissions_mode=0o600, directory_permissions_mode=0o700, allow_overwrite=True)
        self.root, self.place = root, place

    def put(self, path: str, spool: Path) -> None:
        """Stores a file so that it outlasts a power cut, since the provider's copy may be gone by then."""
        self._require_root()
        with spool.open("rb") as file:
            self.save(path, _Spooled(file))
        for written in (self.root / path, (self.root / path).parent, self.root):
            descriptor = os.open(written, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def open_range(self, path: str, start: int, stop: int) -> IO[bytes]:
        self._require_root()
        file = self.open(path)
        file.seek(start)
        return file

    def discard(self, path: str, *, may_be_partial: bool = False) -> None:
        self._require_root()
        self.delete(path)

    def sizes(self) -> Iterator[tuple[str, int]]:
        self._require_root()
        # Not `glob`, which would take a folder that it may not read for an empty one.
        for folder in self.listdir("")[0] if self.root.exists() else ():
            for name in self.listdir(folder)[1] if len(folder) == 2 else ():
                with contextlib.suppress(FileNotFoundError):
                    yield f"{folder}/{name}", self.size(f"{folder}/{name}")

    def keeps_deleted_files(self) -> bool:
        return False

    def _require_root(self) -> None:
        """A named folder is never made: if it is not mounted, its files are out of reach, and not gone."""
        if self.place and not self.root.is_dir():
            raise OSError(f"the folder {self.root} does not exist")


class _Spooled(File):
    def temporary_file_path(self) -> str:
        """With this, Django's own storage moves the file rather than copies it."""
        return str(self.name)
