"""Rows in bulk, without the ORM's work on each value, which was over half the cost of recording a read.

Queries are still built by the ORM. Values must already have their field's Python type.
"""

import json
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from functools import cache, lru_cache, partial
from operator import attrgetter, itemgetter
from typing import Any

from django.core.exceptions import EmptyResultSet
from django.db import connection, models
from django.db.models.expressions import RawSQL
from pydantic_core import to_json

from tasks_app.common.limits import MIB
from tasks_app.models.rows import Row, row_of

Convert = Callable[[Any], Any]

_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)
_LONGEST_JSON = 16 * MIB  # a batch of large replies could pass PostgreSQL's limit of 1 GB on a statement


def load_rows(query: models.QuerySet[Row]) -> list[Row]:
    """As `list(query)`, with the model's own columns."""
    try:
        sql, parameters = query.values_list(_all_columns(query.model)).query.sql_with_params()
    except EmptyResultSet:
        return []
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            _load_times_in_c(cursor)
        cursor.execute(sql, parameters)
        records = cursor.fetchall()
    model = query.model
    names, readers = list(_fields(model)), _converters(model, _reader).items()
    rows = []
    for record in records:
        columns = dict(zip(names, record, strict=True))
        for name, read in readers:
            if columns[name] is not None:
                columns[name] = read(columns[name])
        rows.append(row_of(model, columns, stored=True))
    return rows


def columns_of(row: models.Model) -> dict[str, Any]:
    """A copy of what the row holds, to compare it with later."""
    return row.__dict__.copy()


def differs(row: models.Model, before: dict[str, Any]) -> bool:
    return row.__dict__ != before


def changes(row: models.Model, before: dict[str, Any]) -> dict[str, Any]:
    """The columns that have changed. A JSON field must have been replaced, not changed in place."""
    current = row.__dict__
    return {name: current[name] for name, was in before.items() if current[name] is not was and current[name] != was}


def set_related(row: models.Model, field: str, related: models.Model | None) -> None:
    """Gives the row its related object without touching the column that refers to it."""
    row._state.fields_cache[field] = related


def compiled_once(build: Callable[[datetime], models.QuerySet[Any, Any]]) -> Callable[[datetime], list[Any]]:
    """For a query of which only the time changes, since building it costs many times what running it does."""
    compiled = cache(lambda: build(_ANY_TIME).query.sql_with_params())

    def records(now: datetime) -> list[Any]:
        sql, parameters = compiled()
        placeholder, actual = map(connection.ops.adapt_datetimefield_value, (_ANY_TIME, now))
        with connection.cursor() as cursor:
            cursor.execute(sql, [actual if parameter == placeholder else parameter for parameter in parameters])
            return cursor.fetchall()

    return records


def among(ids: Iterable[int]) -> RawSQL:
    """For `pk__in`, where the ORM would prepare each id by itself."""
    return RawSQL(",".join(f"{pk:d}" for pk in ids) or "NULL", [])


def insert_rows(model: type[Row], rows: Sequence[Row], *, unless_there: bool = False) -> None:
    """The rows do not learn their new ids."""
    names = tuple(name for name, field in _fields(model).items() if field is not model._meta.auto_field)
    pick, conflict = itemgetter(*names), " ON CONFLICT DO NOTHING" if unless_there else ""
    values = [list(pick(row.__dict__)) for row in rows]
    if connection.vendor == "postgresql":
        table, columns = model._meta.db_table, _quoted(names)
        _execute_once(f"INSERT INTO {table} ({columns}) SELECT {columns} FROM {_given(model)}{conflict}", names, values)
    else:
        _execute(_insert(model, names) + conflict, model, names, values)


def update_rows(
    model: type[models.Model], by: Sequence[str], rows: Iterable[tuple[Sequence[Any], dict[str, Any]]]
) -> None:
    """Each row is the values of the `by` columns, and the new values by field."""
    table, alike = model._meta.db_table, defaultdict(list)
    for identity, changes in rows:
        if changes:
            alike[tuple(changes)].append([*changes.values(), *identity])
    for names, values in alike.items():
        if connection.vendor == "postgresql":
            assignments = ", ".join(f'"{name}" = given."{name}"' for name in names)
            conditions = " AND ".join(f'{table}."{name}" = given."{name}"' for name in by)
            sql = f"UPDATE {table} SET {assignments} FROM {_given(model)} WHERE {conditions}"
            _execute_once(sql, (*names, *by), values)
        else:
            assignments = ", ".join(f'"{name}" = %s' for name in names)
            conditions = " AND ".join(f'"{name}" = %s' for name in by)
            _execute(f"UPDATE {table} SET {assignments} WHERE {conditions}", model, names, values)


def add_to_rows(model: type[models.Model], by: Sequence[str], sums: Sequence[str], rows: Sequence[Any]) -> None:
    """Insert each row, or add its `sums` to those of the row that has the same `by` columns."""
    additions = ", ".join(f'"{name}" = {model._meta.db_table}."{name}" + excluded."{name}"' for name in sums)
    sql = f"{_insert(model, (*by, *sums))} ON CONFLICT ({_quoted(by)}) DO UPDATE SET {additions}"
    _execute(sql, model, (*by, *sums), [list(row) for row in rows])


def _insert(model: type[models.Model], names: Sequence[str]) -> str:
    return f"INSERT INTO {model._meta.db_table} ({_quoted(names)}) VALUES ({', '.join(['%s'] * len(names))})"


def _quoted(names: Sequence[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def _execute(sql: str, model: type[models.Model], names: Sequence[str], rows: list[list[Any]]) -> None:
    writers = _converters(model, _writer)
    for place, name in enumerate(names):
        if write := writers.get(name):
            for row in rows:
                if row[place] is not None:
                    row[place] = write(row[place])
    if rows:
        with connection.cursor() as cursor:
            cursor.executemany(sql, rows)


def _given(model: type[models.Model]) -> str:
    return f"json_populate_recordset(NULL::{model._meta.db_table}, %s) AS given"


def _execute_once(sql: str, names: Sequence[str], rows: list[list[Any]]) -> None:
    """All rows as one JSON text, since PostgreSQL would parse and plan a statement for each."""
    text = to_json([dict(zip(names, row, strict=True)) for row in rows]).decode()
    if len(text) > _LONGEST_JSON and len(rows) > 1:
        del text
        for row in rows:
            _execute_once(sql, names, [row])
    elif rows:
        with connection.cursor() as cursor:
            cursor.execute(sql, [text])


def _load_times_in_c(cursor: Any) -> None:
    """Django puts a loader written in Python in the place of psycopg's own."""
    standard = connection.Database.adapters  # type: ignore[attr-defined]
    cursor.adapters.register_loader("timestamptz", standard.get_loader(standard.types["timestamptz"].oid, 0))


@cache
def _fields(model: type[models.Model]) -> dict[str, Any]:
    return {field.attname: field for field in model._meta.concrete_fields}


@cache
def _all_columns(model: type[models.Model]) -> models.Func:
    """As one ready piece of SQL. SQLite's times come as text with their zone, which is the quickest to parse."""
    zone = " || '+00:00'" if connection.vendor == "sqlite" else ""
    columns = (
        f'"{model._meta.db_table}"."{name}"{zone if isinstance(field, models.DateTimeField) else ""}'
        for name, field in _fields(model).items()
    )
    return models.Func(template=", ".join(columns), output_field=models.TextField())


@cache
def _converters(model: type[models.Model], choose: Callable[[Any], Convert | None]) -> dict[str, Convert]:
    stored_as = {name: field.target_field if field.is_relation else field for name, field in _fields(model).items()}
    return {name: convert for name, field in stored_as.items() if (convert := choose(field))}


def _reader(field: Any) -> Convert | None:
    if isinstance(field, models.JSONField):
        return json.loads
    return _SQLITE_READERS.get(field.get_internal_type()) if connection.vendor == "sqlite" else None


def _writer(field: Any) -> Convert | None:
    if isinstance(field, models.JSONField):
        return partial(field.get_db_prep_save, connection=connection)
    return _SQLITE_WRITERS.get(field.get_internal_type()) if connection.vendor == "sqlite" else None


@lru_cache(maxsize=2048)  # a batch has each of its times in several columns
def _as_sqlite_time(moment: datetime) -> str:
    return str(moment.astimezone(UTC))[: -len("+00:00")]


# SQLite has no such types, so Django keeps them as text and numbers. PostgreSQL's driver needs no help.
_SQLITE_READERS: dict[str, Convert] = {
    "DateTimeField": datetime.fromisoformat,
    "UUIDField": uuid.UUID,
    "BooleanField": bool,
}
_SQLITE_WRITERS: dict[str, Convert] = {"DateTimeField": _as_sqlite_time, "UUIDField": attrgetter("hex")}
