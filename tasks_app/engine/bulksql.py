"""The two statements that the ORM has no fast form of. `bulk_update` is several times slower than `executemany`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from django.db import connections, models


def update_rows(
    model: type[models.Model], by: Sequence[str], rows: Iterable[tuple[Sequence[Any], dict[str, Any]]]
) -> None:
    """Each row is the values of the `by` columns, and the new values by field."""
    alike = defaultdict(list)
    for identity, changes in rows:
        alike[tuple(changes)].append((identity, changes))
    connection = connections["default"]
    quote = connection.ops.quote_name
    fields = {field.attname: field for field in model._meta.concrete_fields}
    for names, group in alike.items():
        assignments = ", ".join(f"{quote(name)} = %s" for name in names)
        conditions = " AND ".join(f"{quote(name)} = %s" for name in by)
        values = [
            [*(fields[name].get_db_prep_save(value, connection) for name, value in changes.items()), *identity]
            for identity, changes in group
        ]
        with connection.cursor() as cursor:
            cursor.executemany(f"UPDATE {quote(model._meta.db_table)} SET {assignments} WHERE {conditions}", values)


def add_to_rows(model: type[models.Model], by: Sequence[str], sums: Sequence[str], rows: Sequence[Any]) -> None:
    """Insert each row, or add its `sums` to those of the row that has the same `by` columns."""
    connection = connections["default"]
    quote = connection.ops.quote_name
    table, columns = quote(model._meta.db_table), [quote(name) for name in (*by, *sums)]
    additions = ", ".join(f"{name} = {table}.{name} + excluded.{name}" for name in columns[len(by) :])
    with connection.cursor() as cursor:
        cursor.executemany(
            f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join(['%s'] * len(columns))})"
            f" ON CONFLICT ({', '.join(columns[: len(by)])}) DO UPDATE SET {additions}",
            rows,
        )
