"""Any table's rows as JSON lines that mean the same on SQLite and on PostgreSQL. One row is in memory at a time."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import connection, models

_line = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode

# From what either driver gives to what both databases take. Times are UTC, as Django's connections are.
_ENCODE: dict[str, Callable[[Any], Any]] = {
    "DateTimeField": lambda value: value.replace(tzinfo=None).isoformat(" "),
    "UUIDField": lambda value: value if isinstance(value, str) else value.hex,
    "BooleanField": bool,
    "FloatField": lambda value: value + 0.0,  # SQLite has no negative zero
    "JSONField": lambda value: value if isinstance(value, str) else json.dumps(value),
}


class Tally:
    """Of a table's content, whatever the order of its rows."""

    def __init__(self) -> None:
        self.rows = self._sum = 0

    def add(self, line: bytes) -> None:
        self.rows += 1
        self._sum += int.from_bytes(hashlib.blake2b(line, digest_size=16).digest())

    @property
    def digest(self) -> str:
        return f"{self._sum % 2**128:032x}"


class Table:
    def __init__(self, model: type[models.Model]) -> None:
        fields = sorted(model._meta.local_concrete_fields, key=lambda field: str(field.column))
        self.name, self.columns = model._meta.db_table, [str(field.column) for field in fields]
        self._serial = model._meta.auto_field.column if model._meta.auto_field else None
        self._kinds = [_kind(field) for field in fields]
        self._quoted = connection.ops.quote_name(self.name)
        self._listed = ", ".join(map(connection.ops.quote_name, self.columns))

    def read(self, tally: Tally) -> Iterator[bytes]:
        encode = self._converter(_ENCODE)
        make_comparable = self._converter({"JSONField": _plain_json}) if "JSONField" in self._kinds else None
        for stored in _stream(f"SELECT {self._listed} FROM {self._quoted}"):
            line = _line(row := encode(stored)).encode()
            tally.add(_line(make_comparable(row)).encode() if make_comparable else line)
            yield line + b"\n"

    def tally(self) -> Tally:
        tally = Tally()
        for _ in self.read(tally):
            pass
        return tally

    def write(self, lines: Iterable[bytes]) -> None:
        rows = map(json.loads, lines)
        with connection.wrap_database_errors, connection.cursor() as cursor:
            if connection.vendor == "sqlite":
                places = ", ".join(["?"] * len(self.columns))
                # Django's cursor would keep every row in memory.
                connection.connection.executemany(
                    f"INSERT INTO {self._quoted} ({self._listed}) VALUES ({places})", rows
                )
                return
            with cursor.copy(f"COPY {self._quoted} ({self._listed}) FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
            cursor.execute(f"ANALYZE {self._quoted}")

    def last_id(self) -> int | None:
        """The last id given out, which is past the highest in use once rows have been deleted."""
        if not self._serial:
            return None
        with connection.cursor() as cursor:
            if connection.vendor == "sqlite":
                cursor.execute("SELECT max(seq) FROM sqlite_sequence WHERE name = %s", [self.name])
            else:
                cursor.execute(
                    "SELECT pg_sequence_last_value(pg_get_serial_sequence(%s, %s))", [self._quoted, self._serial]
                )
            return cursor.fetchone()[0] or None

    def continue_after(self, last_id: int) -> None:
        with connection.cursor() as cursor:
            if connection.vendor == "sqlite":
                cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", [self.name])
                cursor.execute("INSERT INTO sqlite_sequence (name, seq) VALUES (%s, %s)", [self.name, last_id])
            else:
                cursor.execute(
                    "SELECT setval(pg_get_serial_sequence(%s, %s), %s)", [self._quoted, self._serial, last_id]
                )

    def _converter(self, by_kind: dict[str, Callable[[Any], Any]]) -> Callable[[Iterable[Any]], list[Any]]:
        steps = [(place, by_kind[kind]) for place, kind in enumerate(self._kinds) if kind in by_kind]

        def convert(values: Iterable[Any]) -> list[Any]:
            row = list(values)
            for place, step in steps:
                if row[place] is not None:
                    row[place] = step(row[place])
            return row

        return convert


@contextmanager
def snapshot() -> Iterator[None]:
    """Every read inside sees one instant, and no writer waits. `atomic` would take SQLite's write lock."""
    with connection.cursor() as cursor:
        cursor.execute("BEGIN" if connection.vendor == "sqlite" else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
    try:
        take_any_time()
        yield
    finally:
        connection.close()


def take_any_time() -> None:
    """For the rest of the transaction. PostgreSQL would take a long pause in it for a frozen worker."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL statement_timeout = 0")


def _kind(field: "models.Field[Any, Any]") -> str:
    return _kind(field.target_field) if isinstance(field, models.ForeignKey) else field.get_internal_type()


def _plain_json(text: str) -> str:
    """PostgreSQL keeps a JSON value, but not the order of its keys or the spelling of its numbers."""

    def number(spelled: str) -> float:
        return float(spelled) + 0.0

    return json.dumps(json.loads(text, parse_int=number, parse_float=number), sort_keys=True)


def _stream(sql: str) -> Iterator[tuple[Any, ...]]:
    """Django's own iterators fetch thousands of rows at once, and one row can hold 64 MiB."""
    with connection.wrap_database_errors, connection.cursor() as cursor:
        yield from cursor.cursor.execute(sql) if connection.vendor == "sqlite" else cursor.cursor.stream(sql)
