"""The one folder that Longwatch writes to, and the key that is generated in it."""

import contextlib
import os
import secrets
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import platformdirs
from django.core.exceptions import ImproperlyConfigured

KEY = "secret.key"
DATABASE = "longwatch.sqlite3"
_SIDE_FILES = (f"{DATABASE}-wal", f"{DATABASE}-shm")
_RETIRED = f"{DATABASE}.moved"


def data_folder() -> Path:
    named = os.environ.get("LONGWATCH_DATA_DIR", "").strip()
    folder = Path(named or platformdirs.user_data_dir("longwatch")).expanduser().resolve()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def keep_temporary_files_in(folder: Path) -> None:
    """For this process and its children. They hold large requests, and all of the database while it is rewritten."""
    (scratch := folder / "tmp").mkdir(mode=0o700, exist_ok=True)
    tempfile.tempdir = os.environ["TMPDIR"] = os.environ["SQLITE_TMPDIR"] = str(scratch)


def secret_key(folder: Path) -> str:
    path = folder / KEY
    if not path.exists():
        # Linked into place whole, so that two first starts at once agree on one key.
        with tempfile.NamedTemporaryFile("w", dir=folder) as draft, contextlib.suppress(FileExistsError):
            draft.write(secrets.token_urlsafe(48))
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    return path.read_text().strip()


def private_file(path: Path) -> Path:
    """SQLite would create the file readable by everyone, and gives its side files the same mode."""
    if not path.exists():
        path.touch(mode=0o600)
    return path


def database_file(folder: Path) -> Path:
    if (folder / _RETIRED).exists():
        raise ImproperlyConfigured(
            "This installation has moved to PostgreSQL, so set LONGWATCH_DATABASE_URL. "
            f"Only if the move was cut short and that database is empty, rename {folder / _RETIRED} to {DATABASE}."
        )
    return private_file(folder / DATABASE)


def own_files(folder: Path) -> list[Path]:
    return [folder / KEY, folder / DATABASE, *(folder / name for name in _SIDE_FILES)]


def retire_database(folder: Path) -> Path:
    retired = (folder / DATABASE).rename(folder / _RETIRED)
    _sync(folder)
    return retired


def replace_database(folder: Path, draft: Path) -> None:
    for name in _SIDE_FILES:  # SQLite would apply the old database's log to the new one
        (folder / name).unlink(missing_ok=True)
    draft.replace(folder / DATABASE)
    _sync(folder)


def replace_key(folder: Path, key: str) -> None:
    """The old key is kept, since the restore could yet be cut short and leave the old database in place."""
    if (old := secret_key(folder)) != key:
        for name, text in ((f"{KEY}.replaced", old), (KEY, key)):
            with written_whole(folder / name) as file:
                file.write(text.encode())


@contextlib.contextmanager
def written_whole(path: Path) -> Iterator[IO[bytes]]:
    """A file that only its owner can read, and that appears under its name once all of it is on the disk."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name[:100]}-") as folder:
        draft = private_file(Path(folder) / "draft")
        with draft.open("wb") as file:
            yield file
        _sync(draft)
        draft.replace(path)
    _sync(path.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
