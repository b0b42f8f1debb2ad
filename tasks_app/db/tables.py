"""Any table's rows as JSON lines that mean the same on SQLite and on PostgreSQL. One row is in memory at a time."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import connection, models, transaction

from tasks_app.db import backend
from tasks_app.db.base import Convert
from tasks_app.db.statements import execute, quoted, stored_type

_line = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode

# From what either driver gives to what both databases take. Times are UTC, as Django's connections are.
_ENCODE: dict[str, Convert] = {
    "DateTimeField": lambda value: value.replace(tzinfo=None).isoformat(" "),
    "UUIDField": lambda value: value if isinstance(value, str) else value.hex,
    "BooleanField": bool,
    "FloatField": lambda value: value + 0.0,  # SQLite has no negative zero
    "JSONField": lambda value: value if isinstance(value, str) else json.dumps(value),
}


class Tally:
    """The count and the digest of a table's rows, whatever their order."""

    def __init__(self, as_counted: Callable[[bytes], bytes] = bytes) -> None:
        self.rows = 0
        self._as_counted = as_counted
        self._sum = 0

    def add(self, line: bytes) -> None:
        self.rows += 1
        self._sum += int.from_bytes(hashlib.blake2b(self._as_counted(line), digest_size=16).digest())

    @property
    def digest(self) -> str:
        return f"{self._sum % 2**128:032x}"


class Table:
    def __init__(self, model: type[models.Model]) -> None:
        fields = sorted(model._meta.local_concrete_fields, key=lambda field: str(field.column))
        self.name = model._meta.db_table
        self.columns = [str(field.column) for field in fields]
        self._types = [stored_type(field) for field in fields]
        self._id_column = model._meta.auto_field.column if model._meta.auto_field else None

    def read(self, tally: Tally) -> Iterator[bytes]:
        """Yields each row as a line, and adds it to the tally."""
        encode = self._converter(_ENCODE)
        make_comparable = self._converter({"JSONField": _comparable_json})
        has_json = "JSONField" in self._types
        for stored in backend().stream_rows(f"SELECT {quoted(*self.columns)} FROM {quoted(self.name)}"):
            row = encode(stored)
            line = _line(row).encode()
            tally.add(_line(make_comparable(row)).encode() if has_json else line)
            yield line + b"\n"

    def tally(self, as_counted: Callable[[bytes], bytes] = bytes) -> Tally:
        tally = Tally(as_counted)
        for _ in self.read(tally):
            pass
        return tally

    def write(self, lines: Iterable[bytes]) -> None:
        """Inserts the rows that `read` gave, on this database or on the other."""
        backend().fill_table(self.name, self.columns, map(json.loads, lines))

    def last_id(self) -> int | None:
        """Returns the last id given out, which is past the highest in use once rows have been deleted."""
        return backend().last_id(self.name, self._id_column) if self._id_column else None

    def continue_after(self, last_id: int) -> None:
        """Has the next id follow this one."""
        if self._id_column:
            backend().set_last_id(self.name, self._id_column, last_id)

    def _converter(self, by_type: dict[str, Convert]) -> Callable[[Iterable[Any]], list[Any]]:
        """Returns a function that converts each value of a row by its column's type."""
        steps = [(place, by_type[name]) for place, name in enumerate(self._types) if name in by_type]

        def convert(values: Iterable[Any]) -> list[Any]:
            row = list(values)
            for place, step in steps:
                if row[place] is not None:
                    row[place] = step(row[place])
            return row

        return convert


@contextmanager
def snapshot() -> Iterator[None]:
    """Has every read inside see one instant, while no writer waits. `atomic` would take SQLite's write lock."""
    execute(backend().begin_snapshot)
    try:
        backend().lift_time_limits()
        yield
    finally:
        connection.close()


@contextmanager
def filling() -> Iterator[None]:
    """Opens a transaction in which tables can be written in any order. Foreign keys are checked at its end."""
    with transaction.atomic():
        connection.check_constraints()  # which also defers again those that migrations have made immediate
        yield
        connection.check_constraints()


def _comparable_json(text: str) -> str:
    """Spells a JSON value one way, since PostgreSQL keeps neither the order of keys nor the spelling of numbers."""

    def number(spelled: str) -> float:
        return float(spelled) + 0.0

    return json.dumps(json.loads(text, parse_int=number, parse_float=number), sort_keys=True)
