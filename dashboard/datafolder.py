"""The one folder that Longwatch writes to, and the key that is generated in it."""

import contextlib
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import platformdirs
from django.core.exceptions import ImproperlyConfigured

KEY = "secret.key"
OLD_KEYS = "secret.key.old"
DATABASE = "longwatch.sqlite3"
_SIDE_FILES = (f"{DATABASE}-wal", f"{DATABASE}-shm")
_RETIRED = f"{DATABASE}.moved"
_DRAFTS = ".restoring-"


def data_folder() -> Path:
    named = os.environ.get("LONGWATCH_DATA_DIR", "").strip()
    folder = Path(named or platformdirs.user_data_dir("longwatch")).expanduser().resolve()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def keep_temporary_files_in(folder: Path) -> None:
    """For this process and its children. They hold large requests, and all of the database while it is rewritten."""
    (scratch := folder / "tmp").mkdir(mode=0o700, exist_ok=True)
    tempfile.tempdir = os.environ["TMPDIR"] = os.environ["SQLITE_TMPDIR"] = str(scratch)


def folder_for_drafts(folder: Path) -> tempfile.TemporaryDirectory[str]:
    """For the copy of the data that a restore or a move works on, while it has the data folder to itself."""
    return tempfile.TemporaryDirectory(dir=folder, prefix=_DRAFTS)


def discard_drafts(folder: Path) -> None:
    """Deletes what a killed restore or move has left, since no erasure would reach it."""
    for drafts in folder.glob(f"{_DRAFTS}*"):
        shutil.rmtree(drafts, ignore_errors=True)


def new_key() -> str:
    return secrets.token_urlsafe(48)


def secret_key(folder: Path) -> str:
    path = folder / KEY
    if not path.exists():
        # Linked into place whole, so that two first starts at once agree on one key.
        with tempfile.NamedTemporaryFile("w", dir=folder) as draft, contextlib.suppress(FileExistsError):
            draft.write(new_key())
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    return path.read_text().strip()


def old_keys(folder: Path) -> list[str]:
    named = os.environ.get("LONGWATCH_OLD_SECRET_KEYS", "")
    candidates = [*named.split(","), named, *keys_in(folder / OLD_KEYS)]  # a key may have commas of its own
    return list(dict.fromkeys(key.strip() for key in candidates if key.strip()))


def keys_in(path: Path) -> list[str]:
    """Reads a file that has a key on each line, if there is one."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines() if path.exists() else []
    return [line.strip() for line in lines if line.strip()]


def private_file(path: Path) -> Path:
    """SQLite would create the file readable by everyone, and gives its side files the same mode."""
    if not path.exists():
        path.touch(mode=0o600)
    return path


def database_file(folder: Path) -> Path:
    if (folder / _RETIRED).exists():
        way_back = (
            f"Only if the move was cut short and that database is empty, rename {folder / _RETIRED} to {DATABASE}."
            if retired_database(folder)
            else f"To go back to SQLite, delete {folder / _RETIRED} and restore a new backup."
        )
        raise ImproperlyConfigured(
            f"This installation has moved to PostgreSQL, so set LONGWATCH_DATABASE_URL. {way_back}"
        )
    return private_file(folder / DATABASE)


def own_files(folder: Path) -> list[Path]:
    return [folder / KEY, folder / OLD_KEYS, folder / DATABASE, *(folder / name for name in _SIDE_FILES)]


def retire_database(folder: Path) -> Path:
    retired = (folder / DATABASE).rename(folder / _RETIRED)
    _sync(folder)
    return retired


def retired_database(folder: Path) -> Path | None:
    """The SQLite file from before a move to PostgreSQL, if it still holds anything."""
    return path if (path := folder / _RETIRED).exists() and path.stat().st_size else None


def empty_retired_database(folder: Path) -> None:
    """No erasure would reach its data. The name stays, so that nobody starts a new SQLite file here by mistake."""
    os.truncate(folder / _RETIRED, 0)
    for name in _SIDE_FILES:
        (folder / name).unlink(missing_ok=True)


def replace_database(folder: Path, draft: Path) -> None:
    for name in _SIDE_FILES:  # SQLite would apply the old database's log to the new one
        (folder / name).unlink(missing_ok=True)
    draft.replace(folder / DATABASE)
    _sync(folder)


def replace_key(folder: Path, key: str) -> None:
    """Adds the old key to the others first, so that every secret still opens wherever this is cut short."""
    if (old := secret_key(folder)) != key:
        for name, keys in ((OLD_KEYS, [old, *keys_in(folder / OLD_KEYS)]), (KEY, [key])):
            with written_whole(folder / name) as file:
                file.write("".join(f"{each}\n" for each in dict.fromkeys(keys)).encode())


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
