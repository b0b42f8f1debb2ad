"""CSV for people to open in a spreadsheet."""

import io
from collections.abc import Iterable, Iterator

from defusedcsv import csv

CSV = "text/csv; charset=utf-8"
Rows = Iterable[Iterable[object]]


def csv_text(header: Iterable[str], portions: Iterable[Rows]) -> Iterator[str]:
    """Writes rows as CSV, a portion at a time. No cell of it is run as a formula by a spreadsheet."""
    yield "\ufeff" + _csv_lines([header])  # without the mark, Excel does not take it for UTF-8
    yield from map(_csv_lines, portions)


def _csv_lines(rows: Rows) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows([_guarded(cell) for cell in row] for row in rows)
    return text.getvalue()


def _guarded(cell: object) -> object:
    # defusedcsv looks at the first character only, and some spreadsheets skip spaces before a formula.
    return f"'{cell}" if isinstance(cell, str) and cell[:1].isspace() else cell
