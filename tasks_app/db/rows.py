"""Loads and writes rows in bulk, without the ORM's work on each value, which is over half the cost of a read.

Queries are still built by the ORM. Values must already have their field's Python type.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import compress
from operator import itemgetter
from typing import Any

from django.core.exceptions import EmptyResultSet
from django.db import models

from tasks_app.db import backend
from tasks_app.db.base import Backend, Convert, Values
from tasks_app.db.instances import Row, row_of
from tasks_app.db.statements import execute_for_each, field_types, insert_sql, quoted

_SKIP = "ON CONFLICT DO NOTHING"
_MANY = 50  # rows


def load_rows(query: models.QuerySet[Row]) -> list[Row]:
    """Returns what `list(query)` would, with only the model's own columns."""
    database, model = backend(), query.model
    try:
        sql, parameters = query.values_list(_all_columns(database, model)).query.sql_with_params()
    except EmptyResultSet:
        return []
    names = list(field_types(model))
    readers = _readers(database, model)
    rows = []
    for record in database.fetch_rows(sql, parameters):
        columns = dict(zip(names, record, strict=True))
        for name, read in readers:
            if columns[name] is not None:
                columns[name] = read(columns[name])
        rows.append(row_of(model, columns, stored=True))
    return rows


def insert_rows(model: type[Row], rows: Sequence[Row], *, unless_there: bool = False) -> None:
    """Inserts the rows, which do not learn their new ids. `unless_there` skips those that are stored already."""
    if not rows:
        return
    names = _inserted_columns(model)
    pick = itemgetter(*names)
    values = [list(pick(row.__dict__)) for row in rows]
    if len(rows) >= _MANY:  # SQLite's driver takes longer over a null than over any value
        is_used = [column.count(None) < len(rows) for column in zip(*values, strict=True)]
        names, values = list(compress(names, is_used)), [list(compress(row, is_used)) for row in values]
    backend().insert_rows(model, names, values, _SKIP if unless_there else "")


def insert_row(row: models.Model, *, unless_there: bool = False) -> bool:
    """Inserts one row, which learns its new id. Returns False if `unless_there` has skipped it."""
    names = _inserted_columns(type(row))
    values = list(itemgetter(*names)(row.__dict__))
    row.pk = backend().insert_row(type(row), names, values, _SKIP if unless_there else "")
    row._state.adding, row._state.db = False, "default"
    return row.pk is not None


def insert_learning_ids(rows: Sequence[Row], unique: str) -> None:
    """Inserts rows in their order. Several find their new ids by the column `unique`."""
    if len(rows) == 1:
        insert_row(rows[0])
        return
    model, by_value = type(rows[0]), {getattr(row, unique): row for row in rows}
    insert_rows(model, rows)
    for value, pk in model._default_manager.filter(**{f"{unique}__in": by_value}).values_list(unique, "pk"):
        row = by_value[value]
        row.pk, row._state.adding, row._state.db = pk, False, "default"


def update_rows(
    model: type[models.Model], by: Sequence[str], rows: Iterable[tuple[Sequence[Any], dict[str, Any]]]
) -> None:
    """Updates rows. Each is given as the values of its `by` columns, and its new values by column."""
    by_changed_columns: dict[tuple[str, ...], Values] = defaultdict(list)
    for identity, changes in rows:
        if changes:
            by_changed_columns[tuple(changes)].append([*changes.values(), *identity])
    database = backend()
    for names, values in by_changed_columns.items():
        database.update_rows(model, names, by, values)


def add_to_rows(model: type[models.Model], by: Sequence[str], sums: Sequence[str], rows: Sequence[Any]) -> None:
    """Inserts each row, or adds its `sums` to those of the stored row that has the same `by` columns."""
    table, names = model._meta.db_table, (*by, *sums)
    additions = ", ".join(f'"{name}" = {table}."{name}" + excluded."{name}"' for name in sums)
    sql = f"{insert_sql(model, names)} ON CONFLICT ({quoted(*by)}) DO UPDATE SET {additions}"
    if rows:
        execute_for_each(backend(), sql, model, names, [list(row) for row in rows])


@cache
def _inserted_columns(model: type[models.Model]) -> list[str]:
    return [field.attname for field in model._meta.concrete_fields if field is not model._meta.auto_field]


@cache
def _all_columns(database: Backend, model: type[models.Model]) -> models.Func:
    """Returns the list of columns as one ready piece of SQL, so that the ORM does not compile each."""
    columns = []
    for name, field_type in field_types(model).items():
        suffix = database.time_suffix if field_type == "DateTimeField" else ""
        columns.append(f'"{model._meta.db_table}"."{name}"{suffix}')
    return models.Func(template=", ".join(columns), output_field=models.TextField())


@cache
def _readers(database: Backend, model: type[models.Model]) -> list[tuple[str, Convert]]:
    """Returns the columns whose values need converting, each with its function."""
    types = field_types(model).items()
    return [(name, database.readers[field_type]) for name, field_type in types if field_type in database.readers]
