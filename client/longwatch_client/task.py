"""A task as the caller sees it."""

from dataclasses import dataclass, field
from decimal import Decimal
from enum import StrEnum, auto
from pathlib import Path
from typing import Any, Self

# Under these flags nobody knows whether the job runs. Under any other, it is only late or waiting.
_DOUBTS = frozenset({"submit_uncertain", "unknown_status", "not_found", "read_failing"})
_LACKS = frozenset({"result_missing", "result_partial"})


class Outcome(StrEnum):
    """What a task's status and flags mean for its caller."""

    SUCCEEDED = auto()
    INCOMPLETE = auto()
    FAILED = auto()
    RUNNING = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class File:
    """A file that Longwatch keeps of a result."""

    number: int
    name: str
    state: str  # pending, kept, failed or deleted
    content_type: str | None
    size: int | None
    sha256: str | None
    problem: str | None
    path: Path | None = None  # where it has been saved on this machine


@dataclass(frozen=True)
class Task:
    """A task at one moment. `raw` is the API's whole object, with the fields that have no attribute here."""

    id: str
    status: str
    flags: tuple[str, ...]
    message: str
    terminal: bool = field(repr=False)
    attempt: int = field(repr=False)
    reference: str | None = field(repr=False)
    result: Any = field(repr=False)
    error: Any = field(repr=False)  # the provider's own, whole
    error_code: str | None = field(repr=False)
    cost: Decimal | None = field(repr=False)
    files: tuple[File, ...] = field(repr=False)
    raw: dict[str, Any] = field(repr=False)

    @classmethod
    def from_api(cls, body: dict[str, Any]) -> Self:
        """Reads the API's task. After a resubmit, this gives the task that now stands for it."""
        raw = body.get("latest") or body
        return cls(
            id=raw["id"],
            status=raw["status"],
            flags=tuple(raw["flags"]),
            message=raw["message"],
            terminal=raw["terminal"],
            attempt=raw["attempt"],
            reference=raw["reference"],
            result=raw["result"],
            error=raw["error"]["detail"] if raw["error"] else None,
            error_code=raw["error_code"],
            cost=Decimal(raw["cost"]["amount"]) if raw.get("cost") else None,
            files=tuple(
                File(number, it["name"], it["state"], it["content_type"], it["size"], it["sha256"], it["problem"])
                for number, it in enumerate(raw["files"])
            ),
            raw=raw,
        )

    @property
    def outcome(self) -> Outcome:
        if not self.terminal:
            return Outcome.UNKNOWN if _DOUBTS.intersection(self.flags) else Outcome.RUNNING
        if self.status != "succeeded":
            return Outcome.FAILED
        return Outcome.INCOMPLETE if _LACKS.intersection(self.flags) else Outcome.SUCCEEDED

    @property
    def paths(self) -> list[Path]:
        """Where its files have been saved, in order."""
        return [file.path for file in self.files if file.path]

    @property
    def has_pending_files(self) -> bool:
        return any(file.state == "pending" for file in self.files)

    def is_followed_by(self, later: "Task") -> bool:
        """Says whether a retry or a resubmit has come between this and a later look at the same task."""
        return (later.id, later.attempt) != (self.id, self.attempt)
