"""What has come of each row, as `results.jsonl` for programs and `results.csv` for people."""

import csv
import io
import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from longwatch_client.batch.journal import write_whole
from longwatch_client.errors import Incomplete, StillRunning, TaskError, require_success
from longwatch_client.task import Outcome, Task

Place = tuple[str, int]  # a batch's id and a row of it, which a resubmit keeps

LINES, TABLE = "results.jsonl", "results.csv"
_LONGEST_CELL = 32_000  # which spreadsheets can hold
_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n")


@dataclass
class RowResult:
    row: int  # counting the file's prompts from 1
    reference: str | None
    input: Any
    batch: str
    batch_row: int
    task_id: str | None = None
    outcome: str = Outcome.RUNNING
    status: str | None = None
    message: str = ""
    files: list[str] = field(default_factory=list)  # within the results' folder
    cost: str | None = None
    result: Any = None
    error: Any = None

    def take(self, task: Task, folder: Path) -> None:
        """Records how the task stands, once such files as it has are saved."""
        self.task_id, self.status, self.result, self.error = task.id, task.status, task.result, task.error
        self.cost = None if task.cost is None else f"{task.cost:f}"
        self.files = [path.relative_to(folder).as_posix() for path in task.paths]
        self.outcome, self.message = task.outcome, task.message
        try:
            require_success(task, with_files=True)
        except TaskError as error:
            lacks = {StillRunning: Outcome.RUNNING, Incomplete: Outcome.INCOMPLETE}
            self.outcome, self.message = lacks.get(type(error), task.outcome), error.message


def collected_before(folder: Path) -> dict[Place, RowResult]:
    """The successes of earlier runs whose files are still here, by their places."""
    found = {}
    with suppress(FileNotFoundError):
        for line in (folder / LINES).read_bytes().splitlines():
            with suppress(ValueError, TypeError):  # a line that someone has edited is collected again
                result = RowResult(**json.loads(line))
                if result.outcome == Outcome.SUCCEEDED and all((folder / name).is_file() for name in result.files):
                    found[result.batch, result.batch_row] = result
    return found


def write_lines(folder: Path, results: list[RowResult]) -> None:
    text = "".join(f"{json.dumps(asdict(result), ensure_ascii=False)}\n" for result in results)
    write_whole(folder / LINES, text.encode(errors="backslashreplace"))


def write_table(folder: Path, results: list[RowResult]) -> None:
    names, text = [it.name for it in fields(RowResult)], io.StringIO()
    csv.writer(text).writerows([names, *([_cell(name, getattr(it, name)) for name in names] for it in results)])
    write_whole(folder / TABLE, text.getvalue().encode("utf-8-sig", errors="backslashreplace"))


def _cell(name: str, value: Any) -> str:
    if value is None:
        return ""
    if name == "files":
        value = "\n".join(value)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    text = f"'{text}" if text.lstrip(" ").startswith(_STARTS_A_FORMULA) else text
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"
