"""Reads the sheet that was open when a workbook was saved."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import datetime, time, timedelta
from typing import Any

import openpyxl
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import get_column_letter

from tasks_app.batches.grids import (
    TOP_ROWS,
    Grid,
    Record,
    bounded,
    fault,
    header_of_one_column,
    header_of_several_columns,
)
from tasks_app.common.errors import Invalid
from tasks_app.common.limits import MAX_TABLE_CELLS, MAX_WORKBOOK_BYTES, MIB
from tasks_app.common.text import trimmed

_MOST_CELLS_SEEN = 5 * MAX_TABLE_CELLS  # with those that have only a format
_HIDDEN_ROW = re.compile(rb"""<(?:\w+:)?row(?=[^<>]*\shidden=["'](?:1|true)["'])[^<>]*\sr=["']([0-9]{1,9})""")
_HIDDEN_COLUMNS = re.compile(
    rb"""<(?:\w+:)?col(?=[^<>]*\shidden=["'](?:1|true)["'])"""
    rb"""(?=[^<>]*\smin=["']([0-9]{1,9}))[^<>]*\smax=["']([0-9]{1,9})"""
)
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-F])_")


def read_workbook(content: bytes) -> Grid:
    try:
        _check_unpacked_size(content)
        names = _visible_sheets(content)
        sheets = ((name, bounded(_records(content, name))) for name in names)
        name, records = next((sheet for sheet in sheets if sheet[1]), ("", []))
        markup = _markup_of(content, name) if records else b""
    except Invalid:
        raise
    except Exception as error:  # openpyxl lets through whatever a damaged file causes in it
        cause = "The file cannot be read as a workbook. Save it as .xlsx without a password, or as CSV."
        raise Invalid({"": cause}) from error
    header = header_of_several_columns(records[:TOP_ROWS], cells_are_certain=True)
    if header is None and len(names) > 1 and records and not (records[1:] and records[0].has_only_keys):
        raise Invalid({"": f'The open sheet, "{name}", has no table. Save the workbook with the right sheet open.'})
    if header is None:
        header = header_of_one_column(records) if records else 0
    _refuse_what_is_hidden(markup, records[header + 1 :])
    return Grid(records, header, sheet=name if len(names) > 1 else "")


def _refuse_what_is_hidden(markup: bytes, records: Sequence[Record]) -> None:
    """Sending it could be a waste or a leak, and leaving it out could lose an order or a part of one."""
    lines = frozenset(map(int, _HIDDEN_ROW.findall(markup)))  # those of a filter too
    if hidden := next((record for record in records if record.line in lines), None):
        remedy = "Show all the rows to send them all, or copy those that you see to a new workbook"
        raise fault(hidden.line, f"is hidden or filtered out. {remedy}")
    spans = [(int(first), int(last)) for first, last in _HIDDEN_COLUMNS.findall(markup)]
    if not spans:
        return
    filled = {number for record in records for number, cell in enumerate(record.cells, start=1) if cell}
    for number in sorted(filled):
        if any(first <= number <= last for first, last in spans):
            remedy = "Show it or delete it. Once it is shown, the type “skip” leaves it out"
            raise Invalid({"": f"Column {get_column_letter(number)} is hidden. {remedy}."})


def _check_unpacked_size(content: bytes) -> None:
    """The sizes that the archive states can be trusted, since `zipfile` reads no further."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            limit = f"{MAX_WORKBOOK_BYTES // MIB} MiB"
            raise Invalid({"": f"The workbook unpacks to more than {limit}. Save the sheet alone, or as CSV."})


def _opened(content: bytes, *, computed: bool) -> closing[openpyxl.Workbook]:
    return closing(openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=computed, keep_links=False))


def _visible_sheets(content: bytes) -> list[str]:
    """Their names, with the open one first."""
    with _opened(content, computed=False) as book:
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        return [sheet.title for sheet in sorted(visible, key=lambda sheet: sheet is not book.active)]


def _markup_of(content: bytes, name: str) -> bytes:
    """The sheet's XML. openpyxl tells what is hidden only if it holds the whole sheet as objects."""
    reader: Any = ExcelReader(io.BytesIO(content), read_only=True)
    with reader.archive:
        reader.read_manifest()
        reader.read_workbook()
        path = next(part.target for sheet, part in reader.parser.find_sheets() if sheet.name == name)
        return bytes(reader.archive.read(path))


def _rows(content: bytes, name: str, *, computed: bool) -> Iterator[tuple[int, Any]]:
    with _opened(content, computed=computed) as book:
        sheet: Any = book[name]
        sheet.reset_dimensions()  # some programs state them wrongly, which would cut the table short
        yield from enumerate(sheet.iter_rows(), start=1)


def _records(content: bytes, name: str) -> Iterator[Record]:
    # openpyxl gives either formulas or their values, and a formula that has no value looks like an empty cell.
    computed_rows = _rows(content, name, computed=True)
    seen = 0
    for line, cells in _rows(content, name, computed=False):
        seen += len(cells) or 1
        if seen > _MOST_CELLS_SEEN:
            raise fault(line, "is past a great many empty cells. Copy the table to a new workbook, or save it as CSV")
        if formulas := [index for index, cell in enumerate(cells) if cell.data_type == "f"]:
            cells = next(computed for number, computed in computed_rows if number == line)
            for cell in (cells[index] for index in formulas):
                if cell.value is None and cell.data_type != "str":
                    cause = "has a formula that was never worked out. Open the workbook in a spreadsheet, and save it"
                    raise fault(line, f"cell {cell.coordinate} {cause}")
        texts = [_text_of(cell) for cell in cells]
        while texts and not texts[-1]:
            texts.pop()
        yield Record(line, texts)


def _text_of(cell: Any) -> str:
    value = cell.value
    match value:
        case None:
            return ""
        case str() if cell.data_type == "e":
            raise fault(cell.row, f"cell {cell.coordinate} has the error {value}")
        case str():
            unescaped = _ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), value)
            return trimmed(re.sub(r"\r\n?", "\n", unescaped))
        case bool():
            return str(value).lower()
        case int() if re.fullmatch("00+", cell.number_format):  # shown with leading zeros, as 007
            return str(value).zfill(len(cell.number_format))
        case float():
            return f"{value:.15g}"  # as a spreadsheet shows it: 0.1 + 0.2 is 0.3
        case datetime() if value.time() == time():
            return value.date().isoformat()
        case timedelta():
            minutes, seconds = divmod(round(value.total_seconds()), 60)
            return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return str(value.isoformat() if hasattr(value, "isoformat") else value)
