"""Turns a file that a person has saved into inputs: a CSV file, a workbook or JSON Lines."""

import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from pathlib import PurePosixPath
from typing import Any

from tasks_app.batches.columns import Column, ColumnType, may_be_thousands, suggested_type, value_of
from tasks_app.batches.delimited import read_csv
from tasks_app.batches.grids import Grid, Record, fault, too_many_rows
from tasks_app.batches.pace import giving_way
from tasks_app.common.charsets import decoded
from tasks_app.common.errors import Invalid
from tasks_app.common.jsontext import parse_typed
from tasks_app.common.limits import MAX_BATCH_ROWS, MAX_LABEL_LENGTH
from tasks_app.common.lookalikes import lookalike_in
from tasks_app.common.text import trimmed


class Kind(StrEnum):
    CSV = auto()
    WORKBOOK = auto()
    JSON_LINES = auto()


MEDIA_TYPES = {
    "text/csv": Kind.CSV,
    "text/tab-separated-values": Kind.CSV,
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": Kind.WORKBOOK,
    "application/jsonl": Kind.JSON_LINES,
    "application/x-ndjson": Kind.JSON_LINES,
    "application/x-jsonlines": Kind.JSON_LINES,
}
SUFFIXES = {
    ".csv": Kind.CSV,
    ".tsv": Kind.CSV,
    ".txt": Kind.CSV,
    ".xlsx": Kind.WORKBOOK,
    ".xlsm": Kind.WORKBOOK,
    ".jsonl": Kind.JSON_LINES,
    ".ndjson": Kind.JSON_LINES,
}
_SPREADSHEET_ERRORS = {"#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#SPILL!", "#VALUE!"}
_RULE = re.compile("[-–—=]+")
_TOTAL = re.compile("((grand )?totals?|sum|summe|gesamt|合计):?", re.IGNORECASE)
_NOT_SENT = (ColumnType.REFERENCE, ColumnType.SKIP)


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: Sequence[str]  # as written, one for each column
    input: Any
    reference: str = ""


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]  # JSON Lines has one, named input
    rows: Sequence[Row]
    header_line: int = 0
    titles: int = 0  # how many rows above the header were passed over
    delimiter: str = ""
    sheet: str = ""  # its name, where the workbook has others


class ColumnFault(Invalid):
    """A fault that another type for one of the `columns` may mend."""

    def __init__(self, line: int, cause: str, columns: Sequence[Column], undecided: Sequence[str] = ()) -> None:
        super().__init__(fault(line, cause).faults)
        self.columns = columns
        self.undecided = undecided  # the names of those whose type somebody must choose


def kind_of(media_type: str, file_name: str = "") -> Kind:
    """The name counts first, since Windows gives a CSV file the media type of a workbook."""
    by_name = SUFFIXES.get(PurePosixPath(file_name).suffix.lower())
    if kind := by_name or MEDIA_TYPES.get(media_type.partition(";")[0].strip().lower()):
        return kind
    raise Invalid({"": "The file must be CSV (.csv, text/csv), a workbook (.xlsx) or JSON Lines (.jsonl)."})


@giving_way()
def read_table(
    content: bytes,
    kind: Kind,
    types: Mapping[str, str] | None = None,
    content_type: str = "",
    *,
    ignore_other_types: bool = False,
) -> Table:
    """Reads every row, or raises `Invalid` with the line and the cause of the first fault.

    `types` overrides the type of the columns that it names. A name that the file lacks is a fault, unless
    `ignore_other_types` is set. `content_type` may declare a charset.
    """
    if kind is Kind.JSON_LINES:
        table = _json_lines(_text_of(content, content_type))
    else:
        grid, types = _grid_of(content, kind, content_type), types or {}
        if ignore_other_types and grid.records:
            types = {name: it for name, it in types.items() if name in grid.records[grid.header].cells}
        table = _table_of(grid, types)
    if not table.rows:
        raise Invalid({"": "The file has no rows to send."})
    return table


def _grid_of(content: bytes, kind: Kind, content_type: str) -> Grid:
    if kind is Kind.CSV:
        return read_csv(_text_of(content, content_type))
    from tasks_app.batches.workbooks import read_workbook  # openpyxl is slow to import

    return read_workbook(content)


def _text_of(content: bytes, content_type: str) -> str:
    cause = 'is not UTF-8 text. Save the file as UTF-8, which a spreadsheet calls "CSV UTF-8", or as .xlsx'
    try:
        text = decoded(content, content_type, "strict")
    except UnicodeDecodeError as error:
        raise fault(error.object.count(b"\n", 0, error.start) + 1, cause) from None
    if "\0" in text:
        raise fault(text.count("\n", 0, text.index("\0")) + 1, cause)
    return text


def _json_lines(text: str) -> Table:
    rows: list[Row] = []
    for line, written in enumerate(map(trimmed, io.StringIO(text, newline=None)), start=1):
        if not written:
            continue
        if len(rows) == MAX_BATCH_ROWS:
            raise too_many_rows()
        try:
            value = parse_typed(written)
        except ValueError as error:
            hint = f". It has {what}" if (what := lookalike_in(written)) else ""
            cause = str(error).partition(" at line 1, ")[0]
            raise fault(line, f"{cause}{hint}. Each line must hold one whole input") from None
        rows.append(Row(line, (written,), value))
    if len(rows) == 1 and isinstance(rows[0].input, list):
        raise fault(rows[0].line, "is a list. Put each input on a line of its own, with no brackets around them")
    return Table([Column("input", ColumnType.JSON)], rows)


def _table_of(grid: Grid, types: Mapping[str, str]) -> Table:
    if not grid.records:
        return Table([], [])
    header, records = grid.records[grid.header], grid.records[grid.header + 1 :]
    if len(records) > MAX_BATCH_ROWS:
        raise too_many_rows()
    places = _named_places(header, records, grid.delimiter)
    records = [Record(line, [cells[at] if at < len(cells) else "" for at in places]) for line, cells in records]
    _check_rows(records)
    columns = _columns(header.filled, records, types, grid.delimiter)
    _check_keys(header.line, columns)
    rows = [_row(record, columns) for record in records]
    return Table(columns, rows, header.line, grid.header, grid.delimiter, grid.sheet)


def _named_places(header: Record, records: Sequence[Record], delimiter: str) -> list[int]:
    """Where the named columns are, once it is clear that the names are sound and that each cell has one."""
    names = header.filled
    for name in names:
        if len(name) > MAX_LABEL_LENGTH or not any(map(str.isalpha, name)):
            raise fault(header.line, f"should name the columns, and {_quoted(name)} is no name. Add a line that does")
        if names.count(name) > 1:
            raise fault(header.line, f"has two columns named {_quoted(name)}. Rename or delete one")
    places = [at for at, name in enumerate(header.cells) if name]
    named = set(places)
    for record in records:
        if record.cells == header.cells:
            raise fault(record.line, "repeats the names of the columns. Delete it")
        for at, cell in enumerate(record.cells):
            if cell and at not in named:
                is_split = delimiter.strip() and at >= len(header.cells)
                remedy = f', or put quotes around a cell that has a "{delimiter}"' if is_split else ", or delete it"
                cause = f"has {_quoted(cell)} in column {at + 1}, which has no name in line {header.line}"
                raise fault(record.line, f"{cause}. Name the column{remedy}")
    return places


def _check_rows(records: Sequence[Record]) -> None:
    """Refuses what a spreadsheet holds besides its data, which would otherwise be paid for as an input."""
    for record in records:
        if error := next((cell for cell in record.cells if cell in _SPREADSHEET_ERRORS), None):
            raise fault(record.line, f"has the spreadsheet's error {error}")
        if all(_RULE.fullmatch(cell) for cell in record.filled):
            raise fault(record.line, "has only dashes. Delete it")
    if len(records) > 2 and _has_totals(records[-1]):
        raise fault(records[-1].line, "looks like a row of totals. Delete it")


def _has_totals(record: Record) -> bool:
    label, *figures = record.filled
    return bool(figures and not all(record.cells) and _TOTAL.fullmatch(label))


def _columns(names: list[str], records: list[Record], types: Mapping[str, str], delimiter: str) -> list[Column]:
    for name, chosen in types.items():
        if name not in names:
            raise Invalid({"types": f"the file has no column named {_quoted(name)}"})
        if chosen not in set(ColumnType):
            raise Invalid({"types": f"{_quoted(chosen)} is not one of {', '.join(ColumnType)}"})
    found = _types_of(names, records, types, delimiter)
    columns = [Column(name, kind or ColumnType.TEXT) for name, kind in zip(names, found, strict=True)]
    if None in found:
        at = found.index(None)
        line, cells = max(records, key=lambda it: (bool(it.cells[at].strip("-0123456789")), "," in it.cells[at]))
        cause = f"{_quoted(cells[at])} in the column {_quoted(names[at])} can be read in more than one way"
        undecided = [name for name, kind in zip(names, found, strict=True) if kind is None]
        raise ColumnFault(line, f"{cause}. Choose the column's type: number, decimal_comma or text", columns, undecided)
    return columns


def _types_of(
    names: list[str], records: list[Record], chosen: Mapping[str, str], delimiter: str
) -> list[ColumnType | None]:
    """None for a column whose type somebody must choose."""
    found = {name: ColumnType.REFERENCE for name in names if name.lower() == "reference"}
    found |= {name: ColumnType(kind) for name, kind in chosen.items()}
    cells = {name: {it.cells[at] for it in records} - {""} for at, name in enumerate(names) if name not in found}
    suggested = {name: suggested_type(filled, delimiter) for name, filled in cells.items()}
    if ColumnType.DECIMAL_COMMA in (found | suggested).values():
        numbers = [name for name, kind in suggested.items() if kind is ColumnType.NUMBER]
        suggested |= {name: None for name in numbers if may_be_thousands(cells[name])}
    return [found.get(name) or suggested[name] for name in names]


def _check_keys(line: int, columns: Sequence[Column]) -> None:
    references = [_quoted(column.name) for column in columns if column.type is ColumnType.REFERENCE]
    if len(references) > 1:
        raise ColumnFault(line, f"only one of {' and '.join(references)} can be the reference", columns)
    keys = [column.name for column in columns if column.type not in _NOT_SENT]
    for key in keys:
        if not all(key.split(".")):
            raise ColumnFault(line, f"the column {_quoted(key)} needs a name on each side of a dot", columns)
        if inner := next((other for other in keys if other.startswith(f"{key}.")), None):
            cause = f"the columns {_quoted(key)} and {_quoted(inner)} clash, since a dot puts one key inside another"
            raise ColumnFault(line, cause, columns)


def _row(record: Record, columns: Sequence[Column]) -> Row:
    """An empty cell leaves its key out, so that the provider's default applies."""
    task_input: dict[str, Any] = {}
    reference = ""
    for column, cell in zip(columns, record.cells, strict=True):
        if column.type is ColumnType.REFERENCE:
            reference = cell
        elif cell and column.type is not ColumnType.SKIP:
            *parents, key = column.name.split(".")
            holder = task_input
            for parent in parents:
                holder = holder.setdefault(parent, {})
            try:
                holder[key] = value_of(cell, column.type)
            except ValueError as error:
                cause = f"{_quoted(cell)} in the column {_quoted(column.name)} {error}"
                raise ColumnFault(record.line, cause, columns) from None
    if not task_input:
        raise ColumnFault(record.line, "has nothing to send. Fill it in, or delete it", columns)
    return Row(record.line, record.cells, task_input, reference)


def _quoted(text: str) -> str:
    return f'"{text}"' if len(text) <= 40 else f'"{text[:39]}…"'
