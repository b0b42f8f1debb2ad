"""What the command has submitted from a file, kept in the results' folder so that a later run can go on."""

import json
import os
import secrets
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self, TypedDict

JOURNAL = "journal.json"


class Item(TypedDict):
    input: Any
    reference: str | None


@dataclass
class Submission:
    """One call of `POST /batches`. It is written down before it is sent."""

    key: str
    row_ids: list[str]
    order: dict[str, Any] | None  # kept until Longwatch has answered
    batch_id: str | None = None


@dataclass
class Table:
    """A version of the file, as Longwatch read it."""

    version: str = ""
    items: list[Item] = field(default_factory=list)
    column_types: dict[str, str] = field(default_factory=dict)


@dataclass
class Journal:
    folder: Path
    submissions: list[Submission] = field(default_factory=list)
    table: Table = field(default_factory=Table)

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / JOURNAL
        try:
            stored = json.loads(path.read_bytes())
            submissions = [Submission(**it) for it in stored["submissions"]]
            return cls(folder, submissions, Table(**stored["table"]))
        except FileNotFoundError:
            return cls(folder)
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"{path} is damaged, so it is not known which rows have been paid for.") from None

    def save(self) -> None:
        stored = {name: value for name, value in asdict(self).items() if name != "folder"}
        write_whole(self.folder / JOURNAL, json.dumps(stored).encode())


def write_whole(path: Path, content: bytes) -> None:
    """Leaves the old content or the new, whenever the machine stops."""
    draft = path.with_name(f".{path.name}-{secrets.token_hex(4)}.part")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
