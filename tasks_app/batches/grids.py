"""A table's cells as text, and which of its rows names the columns."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tasks_app.common.errors import Invalid
from tasks_app.common.limits import MAX_BATCH_ROWS, MAX_INPUT_BYTES, MAX_TABLE_CELLS, MAX_TABLE_COLUMNS, MIB

TOP_ROWS = 30  # in which the header is looked for
_KEY = re.compile(r"[^\W\d][\w.$-]*")


class Record(NamedTuple):
    """A row that is not empty, with the number of the line on which it starts."""

    line: int
    cells: Sequence[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def has_only_keys(self) -> bool:
        """Whether each cell is spelled as the keys of an input usually are."""
        return all(_KEY.fullmatch(cell) for cell in self.filled)


@dataclass(frozen=True)
class Grid:
    records: list[Record]
    header: int  # its index. The records before it are titles
    delimiter: str = ""
    sheet: str = ""  # its name, where the workbook has others


def fault(line: int, cause: str) -> Invalid:
    return Invalid({f"line {line}": cause})


def too_many_rows() -> Invalid:
    return Invalid({"": f"A batch can have {MAX_BATCH_ROWS:,} rows at most. Split the file."})


def bounded(records: Iterable[Record]) -> list[Record]:
    """Gathers the records that are not empty, and stops as soon as they pass a limit."""
    kept: list[Record] = []
    cells = characters = 0
    for record in records:
        if not any(record.cells):
            continue
        if any(record.cells[MAX_TABLE_COLUMNS:]):
            raise fault(record.line, f"has more than {MAX_TABLE_COLUMNS} columns")
        kept.append(Record(record.line, record.cells[:MAX_TABLE_COLUMNS]))
        cells += len(kept[-1].cells)
        characters += sum(map(len, record.cells))
        if len(kept) > MAX_BATCH_ROWS + TOP_ROWS:
            raise too_many_rows()
        if cells > MAX_TABLE_CELLS or characters > MAX_INPUT_BYTES:
            limit = f"{MAX_TABLE_CELLS:,} cells and {MAX_INPUT_BYTES // MIB} MiB of text"
            raise fault(record.line, f"takes the table past its limit of {limit}. Split the file")
    return kept


def header_of_several_columns(top: Sequence[Record], *, cells_are_certain: bool) -> int | None:
    """Finds the header below any titles. None if the table seems to have one column.

    Cells are not certain in a typed file, where a comma may be part of a sentence.
    """
    first = next((index for index, record in enumerate(top) if len(record.filled) > 1), None)
    if first is None:
        return None
    if not top[first].has_only_keys:  # perhaps a title of several cells, such as a label and a date
        for index in range(first + 1, min(first + 5, len(top) - 1)):
            widest = max(len(record.filled) for record in top[:index])
            # One wide row alone is more likely to have a stray delimiter than to name the columns.
            is_wider = len(top[index].filled) > widest and any(len(it.cells) > widest for it in top[index + 1 :])
            if is_wider and top[index].has_only_keys and all(top[first].cells[:1]):
                first = index
                break
    titles, below = top[:first], top[first + 1 :]
    if not titles or (top[first].has_only_keys and not any(title.has_only_keys for title in titles)):
        return first
    most_are_wide = 2 * sum(len(record.filled) > 1 for record in below) > len(below)
    return first if cells_are_certain and most_are_wide else None


def header_of_one_column(top: Sequence[Record]) -> int:
    """A title counts as one only above an empty row, since it cannot otherwise be told from a prompt."""
    for index, record in enumerate(top[:5]):
        if record.has_only_keys:
            if index == 0 or record.line > top[index - 1].line + 1:
                return index
            break
    raise fault(
        top[0].line,
        "should name the columns, as in prompt or prompt,seconds. Add such a line, or delete the title above it",
    )
