"""A column's type: which one its cells suggest, and what each cell is sent as."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any

from tasks_app.common.jsontext import parse_typed


class ColumnType(StrEnum):
    TEXT = auto()
    NUMBER = auto()
    DECIMAL_COMMA = auto()  # a number, written as 1,5
    BOOLEAN = auto()
    JSON = auto()
    REFERENCE = auto()  # the task's reference, and no part of its input
    SKIP = auto()  # not sent, but in the download


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType


def _number_pattern(point: str, separators: str) -> re.Pattern[str]:
    whole = rf"[0-9]{{1,20}}|[1-9][0-9]{{0,2}}(?:[{separators} '’\xa0\u202f][0-9]{{3}}){{1,6}}"
    fraction = rf"[{point}](?P<fraction>[0-9]+)"
    return re.compile(
        rf"(?P<sign>[-+−]?)(?=[{point}]?[0-9])(?P<whole>{whole})?(?:{fraction})?(?P<exponent>[eE][-+]?[0-9]{{1,3}})?"
    )


_SPELLINGS = {ColumnType.NUMBER: _number_pattern(".", ","), ColumnType.DECIMAL_COMMA: _number_pattern(",", ".")}
# Not 007, +4420 or 12e3, which are more likely to be codes.
_PLAIN = re.compile(r"-?(0|[1-9][0-9]{0,19})(\.[0-9]+)?([eE][-+][0-9]{1,2})?")
_CODE = re.compile(r"\+|-?0[0-9]|.*[eE][0-9]")
_SEPARATOR = re.compile(r"[,'’\s]")
_THOUSANDS_WITH_A_POINT = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．，－", "0123456789.,-")
_BOOLEANS = {"true": True, "false": False}
_TYPED_BOOLEANS = _BOOLEANS | {"yes": True, "no": False, "1": True, "0": False}


def suggested_type(cells: Collection[str], delimiter: str) -> ColumnType | None:
    """The type of a column with these cells, none of them empty. None for numbers that may mean something else."""
    if not cells:
        return ColumnType.TEXT
    if all(cell.lower() in _BOOLEANS for cell in cells):
        return ColumnType.BOOLEAN
    if all(map(is_plain_number, cells)):
        return ColumnType.NUMBER
    fitting = [kind for kind, spelling in _SPELLINGS.items() if all(spelling.fullmatch(_narrow(it)) for it in cells)]
    if not fitting or any(map(_CODE.match, cells)):
        return ColumnType.TEXT
    if ColumnType.NUMBER in fitting and not any(_SEPARATOR.search(_narrow(cell)) for cell in cells):  # such as .5
        return ColumnType.NUMBER
    if fitting == [ColumnType.DECIMAL_COMMA] and delimiter in (";", "\t") and any("," in cell for cell in cells):
        return ColumnType.DECIMAL_COMMA
    return None


def may_be_thousands(cells: Collection[str]) -> bool:
    """Whether these numbers have points, and only as 1.500 has, which is 1500 where the decimal mark is a comma."""
    pointed = [cell for cell in cells if "." in cell]
    return bool(pointed) and all(map(_THOUSANDS_WITH_A_POINT.fullmatch, pointed))


def is_plain_number(cell: str) -> bool:
    return bool(_PLAIN.fullmatch(cell))


def value_of(cell: str, column_type: ColumnType) -> Any:
    """What a cell is sent as. Raises ValueError with the cause."""
    if column_type in _SPELLINGS:
        return _number(cell, column_type)
    if column_type is ColumnType.BOOLEAN:
        if cell.lower() not in _TYPED_BOOLEANS:
            raise ValueError("is neither true nor false")
        return _TYPED_BOOLEANS[cell.lower()]
    return parse_typed(cell) if column_type is ColumnType.JSON else cell


def _number(cell: str, column_type: ColumnType) -> int | float:
    if not (match := _SPELLINGS[column_type].fullmatch(_narrow(cell))):
        raise ValueError(f"is not a number such as {'1.5' if column_type is ColumnType.NUMBER else '1,5'}")
    whole = match["sign"].replace("−", "-") + re.sub("[^0-9]", "", match["whole"] or "0")
    if not (match["fraction"] or match["exponent"]):
        return int(whole)
    if not math.isfinite(number := float(f"{whole}.{match['fraction'] or 0}{match['exponent'] or ''}")):
        raise ValueError("is too large a number")
    return int(number) if number.is_integer() and abs(number) < 2**53 else number  # many APIs refuse 8.0 for 8


def _narrow(cell: str) -> str:
    """East Asian keyboards give digits and marks at full width."""
    return cell.translate(_FULL_WIDTH)
