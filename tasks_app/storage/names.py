"""The names of stored files. Each says enough for a database that has no record of the file to know it again."""

import hashlib
import re
import secrets
from dataclasses import dataclass

from tasks_app.models import ResultFile, Task

PATTERN = r"^[0-9a-f]{2}/[0-9a-f]{16}-([0-9a-f]{16})(?:-([a-z]+_[0-9a-z]+)-[0-9a-f]{16})?$"
_PATH = re.compile(PATTERN)


@dataclass(frozen=True)
class Origin:
    """Which file of which job some bytes are."""

    task_uid: str
    digest: str

    @classmethod
    def of(cls, task: Task, file: ResultFile) -> "Origin":
        which = (task.provider_task_id, file.attempt, file.position, file.source, file.url.partition("?")[0])
        return cls(task.uid, hashlib.sha256(repr(which).encode(errors="replace")).hexdigest()[:16])

    @property
    def suffix(self) -> str:
        return f"-{self.task_uid}-{self.digest}"


def new_path(sha256: str, origin: Origin | None) -> str:
    unique = secrets.token_hex(8)
    return f"{unique[:2]}/{unique}-{sha256[:16]}{origin.suffix if origin else ''}"


def is_ours(path: str) -> bool:
    return bool(_PATH.fullmatch(path))


def task_uid_in(path: str) -> str:
    match = _PATH.fullmatch(path)
    return (match and match[2]) or ""


def fits(path: str, sha256: str) -> bool:
    """Whether bytes with this checksum are those that were given this name."""
    match = _PATH.fullmatch(path)
    return bool(match and sha256.startswith(match[1]))
