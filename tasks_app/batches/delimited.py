"""Reads a CSV file, whether it has commas, semicolons or tabs."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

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
from tasks_app.common.limits import MAX_REQUEST_BYTES
from tasks_app.common.text import trimmed

_DELIMITERS = "\t;,"  # of two that fit equally, the one that is rarer in prose wins
_NO_DELIMITER = "\x1f"

csv.field_size_limit(MAX_REQUEST_BYTES)


def read_csv(text: str) -> Grid:
    """The delimiter is the one that gives the best header. `csv.Sniffer` would split prompts at their commas."""
    tops = {delimiter: _top(text, delimiter) for delimiter in _DELIMITERS}
    headers = {
        delimiter: header
        for delimiter, top in tops.items()
        if (header := header_of_several_columns(top, cells_are_certain=_is_padded(top))) is not None
    }
    if headers:
        delimiter = max(headers, key=lambda it: _fit(tops[it][headers[it] :]))
        return Grid(bounded(_records(text, delimiter)), headers[delimiter], delimiter)

    for top in tops.values():
        _refuse_if_ambiguous(top)
    delimiter = next((it for it, top in tops.items() if _is_padded(top)), _NO_DELIMITER)
    records = bounded(_records(text, delimiter))
    return Grid(records, header_of_one_column(records) if records else 0)


def _records(text: str, delimiter: str) -> Iterator[Record]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield Record(line, [trimmed(cell) for cell in cells])
            line = reader.line_num + 1
    except csv.Error:
        cause = 'has a cell that starts with a quote and does not end with one. Write a quote within a cell as ""'
        raise fault(line, cause) from None


def _top(text: str, delimiter: str) -> list[Record]:
    top: list[Record] = []
    with suppress(Invalid):  # under the wrong delimiter, quotes are in the wrong places
        top.extend(islice((record for record in _records(text, delimiter) if any(record.cells)), TOP_ROWS))
    return top


def _is_padded(top: list[Record]) -> bool:
    """Whether the first row has empty cells, as a spreadsheet gives a title to make it as wide as the table."""
    return bool(top) and not all(top[0].cells)


def _fit(records: list[Record]) -> tuple[bool, int]:
    header = records[0]
    return header.has_only_keys, sum(len(record.cells) == len(header.cells) for record in records)


def _refuse_if_ambiguous(top: list[Record]) -> None:
    """One word above an even table is either its title, or the name of one column whose cells have delimiters."""
    if len(top) < 3 or len(top[1].filled) < 2 or not top[1].has_only_keys:
        return
    if all(len(record.cells) == len(top[1].cells) for record in top[2:]):
        raise fault(
            top[0].line,
            f"may be a title, or the name of the only column. Delete it if line {top[1].line} names the columns, "
            "and otherwise put each line below it in quotes",
        )
