"""Saving a result's files. One has its final name only once it is whole, and it never replaces another."""

import hashlib
import os
import re
import secrets
import unicodedata
from contextlib import suppress
from dataclasses import replace
from http import HTTPStatus
from pathlib import Path

from longwatch_client.api import Api, TryAgain, task_path
from longwatch_client.errors import Refused
from longwatch_client.task import File, Task

_LONGEST_STEM, _LONGEST_EXTENSION = 180, 20  # bytes, which leaves room for a checksum within the usual 255
_FORBIDDEN = re.compile(r'[<>:"/\\|?*]')
_DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|com\w|lpt\w) *(\..*)?", re.IGNORECASE)  # on Windows
_MOST_DAMAGED_COPIES = 3


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def writable_folder(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"Files cannot be saved in {folder}.")
    return folder


def safe_name(name: str) -> str:
    """Makes of a provider's name one that is a plain, visible file in its folder, on any system."""
    visible = "".join(it for it in name if not unicodedata.category(it).startswith("C"))
    name = _FORBIDDEN.sub("_", visible).lstrip(". -").rstrip(". ") or "file"
    if _DEVICE.fullmatch(name):
        name = f"_{name}"
    extension = Path(name).suffix if len(Path(name).suffix.encode()) <= _LONGEST_EXTENSION else ""
    return name.removesuffix(extension).encode()[:_LONGEST_STEM].decode(errors="ignore") + extension


async def save_files(api: Api, task: Task, folder: Path, prefix: str = "") -> Task:
    """Returns the task with a `path` on each file that is now in the folder, and a `problem` on any that was lost."""
    return replace(task, files=tuple([await _save(api, task, file, folder, prefix) for file in task.files]))


async def _save(api: Api, task: Task, file: File, folder: Path, prefix: str) -> File:
    if not file.sha256:
        return file
    target = _Target(folder / safe_name(prefix + file.name), file.sha256, file.size or 0)
    if path := await api.runtime.on_disk(target.existing_copy):
        return replace(file, path=path)
    if file.state != "kept":
        return file
    try:
        for _ in range(_MOST_DAMAGED_COPIES):
            if path := await _download(api, f"{task_path(task.id)}/files/{file.number}", target):
                return replace(file, path=path)
    except Refused as refusal:
        if refusal.http_status != HTTPStatus.GONE:
            raise
        return replace(file, problem=refusal.message)
    return replace(file, problem="the bytes that arrive do not match its checksum")


async def _download(api: Api, url_path: str, target: "_Target") -> Path | None:
    """Returns where the file now is, or None if it came damaged. After a break, only the rest is asked for."""
    draft = await api.runtime.on_disk(target.new_draft)

    async def fetch_more() -> None:
        had = draft.size
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={had}-"} if had else {})
        try:
            await api.send_once("GET", url_path, headers=headers, sink=draft.write)
        except TryAgain:
            if draft.size == had:  # a break after some progress uses up no patience
                raise
        if draft.size == had:
            raise TryAgain("the file's answer was empty")

    try:
        while draft.size < target.size:
            await api.persist(fetch_more)
        if draft.checksum.hexdigest() != target.checksum:
            return None
        return await api.runtime.on_disk(lambda: target.adopt(draft))
    finally:
        draft.discard()


class _Draft:
    """A download on its way, under a hidden name."""

    def __init__(self, path: Path) -> None:
        self.path, self.size, self.checksum = path, 0, hashlib.sha256()
        self._file = path.open("xb")

    def write(self, chunk: bytes) -> None:
        self._file.write(chunk)
        self.checksum.update(chunk)
        self.size += len(chunk)

    def finish(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())
        self._file.close()

    def discard(self) -> None:
        with suppress(OSError):  # on a full disk, closing fails too
            self._file.close()
        self.path.unlink(missing_ok=True)


class _Target:
    """Where a file belongs: under its own name, or if another file has that, with its checksum's start added."""

    def __init__(self, path: Path, checksum: str, size: int) -> None:
        self.checksum, self.size, self._folder = checksum, size, path.parent
        self._choices = (path, path.with_name(safe_name(f"{path.stem[:40]}-{checksum[:12]}{path.suffix}")))
        self._draft_prefix = "." + hashlib.sha256(f"{path.name} {checksum}".encode()).hexdigest()[:16]

    def existing_copy(self) -> Path | None:
        return next(filter(self._is_a_copy, self._choices), None)

    def new_draft(self) -> _Draft:
        return _Draft(self._folder / f"{self._draft_prefix}-{secrets.token_hex(4)}.part")

    def adopt(self, draft: _Draft) -> Path:
        """Gives a whole draft its name, and removes the drafts of this file that crashes have left."""
        draft.finish()
        for path in self._choices:
            # The draft is gone if another process has just saved the same file.
            with suppress(FileExistsError, FileNotFoundError):
                _name_without_replacing(draft.path, path)
                break
            if self._is_a_copy(path):
                break
        else:
            raise FileExistsError(f"Other files are at both {self._choices[0]} and {self._choices[1]}.")
        for leftover in self._folder.glob(f"{self._draft_prefix}-*.part"):
            with suppress(OSError):
                leftover.unlink()
        return path

    def _is_a_copy(self, path: Path) -> bool:
        return path.is_file() and path.stat().st_size == self.size and sha256_of(path) == self.checksum


def _name_without_replacing(draft: Path, path: Path) -> None:
    try:
        path.hardlink_to(draft)
    except OSError:
        if os.path.lexists(path):
            raise FileExistsError(path) from None
        draft.rename(path)  # this file system has no links
