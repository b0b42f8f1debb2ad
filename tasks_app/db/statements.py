"""Small helpers for writing and running SQL that is the same on both databases."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

from django.db import connection, models
from django.db.backends.base.base import BaseDatabaseWrapper

from tasks_app.db.base import Backend, Convert, Values


def wrap_statements(database: BaseDatabaseWrapper, wrapper: Callable[..., Any]) -> None:
    """Has every statement of this connection go through `wrapper`, outside those that were added before it."""
    if wrapper not in database.execute_wrappers:  # it may have been connected before
        database.execute_wrappers.insert(0, wrapper)


def execute(sql: str, parameters: Sequence[Any] | None = None) -> None:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)


def fetch_all(sql: str, parameters: Sequence[Any] | None = None) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return cursor.fetchall()


def fetch_value(sql: str, parameters: Sequence[Any] | None = None) -> Any:
    """Returns the first value of the first row."""
    return fetch_all(sql, parameters)[0][0]


def quoted(*names: str) -> str:
    """Returns these names of tables or columns, quoted and joined by commas."""
    return ", ".join(f'"{name}"' for name in names)


def insert_sql(model: type[models.Model], names: Sequence[str], rows: int = 1) -> str:
    placeholders = f"({', '.join(['%s'] * len(names))})"
    return f"INSERT INTO {model._meta.db_table} ({quoted(*names)}) VALUES {', '.join([placeholders] * rows)}"


def execute_for_each(backend: Backend, sql: str, model: type[models.Model], names: Iterable[str], rows: Values) -> None:
    """Runs the statement for each row, which has the values of the fields `names`."""
    convert_for_driver(backend, model, names, rows)
    with connection.cursor() as cursor:
        cursor.executemany(sql, rows)


def convert_for_driver(backend: Backend, model: type[models.Model], names: Iterable[str], rows: Values) -> None:
    """Converts the values of the fields `names` in place."""
    types = field_types(model)
    for place, name in enumerate(names):
        write: Convert | None = backend.writers.get(types[name])
        if write:
            for row in rows:
                if row[place] is not None:
                    row[place] = write(row[place])


def stored_type(field: "models.Field[Any, Any]") -> str:
    """Returns the field's internal type, such as "UUIDField". For a foreign key it is that of the key it holds."""
    if isinstance(field, models.ForeignKey):
        return stored_type(field.target_field)
    return field.get_internal_type()


@cache
def field_types(model: type[models.Model]) -> dict[str, str]:
    """Returns the `stored_type` of each of the model's columns, by its name."""
    return {field.attname: stored_type(field) for field in model._meta.concrete_fields}
