"""Queries that the ORM compiles once. For a small query, compiling costs ten times what running it does.

Only the SQL is kept, so each call reads the database as it is then.
"""

import uuid
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Generic, TypeVar

from django.db import connection, models

from tasks_app.db import backend
from tasks_app.db.instances import row_of
from tasks_app.db.statements import fetch_all

Found = TypeVar("Found")

_MOST_SHAPES = 256  # of one query


class Prepared(Generic[Found]):
    """Decorates a function that builds a query. Calling it gives what `list(query)` would.

    Arguments by keyword are the query's values: texts, integers, UUIDs, or for `__in` a list of them. The function
    gets a placeholder for each, which it may only hand to a filter. Arguments by position reach it as they are, and
    the query is compiled anew for each different set of them.

    The query may give instances, with `select_related`, or the tuples of `values_list`.
    """

    def __init__(self, build: Callable[..., models.QuerySet[Any, Found]]) -> None:
        @lru_cache(_MOST_SHAPES)
        def statement(vendor: str, shape: tuple[Any, ...], names: tuple[str, ...]) -> _Statement:
            return _Statement(build(*shape, **{name: _Placeholder(name) for name in names}))

        self._statement = statement

    def __call__(self, *shape: Any, **values: Any) -> list[Found]:
        return self._statement(connection.vendor, shape, tuple(values)).run(values)

    def first(self, *shape: Any, **values: Any) -> Found | None:
        return next(iter(self(*shape, **values)), None)


class _Placeholder(models.Expression):
    def __init__(self, name: str) -> None:
        super().__init__(output_field=models.Field())
        self.name = name

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        return "%s", [self]


class _Statement:
    def __init__(self, query: models.QuerySet[Any, Any]) -> None:
        compiler: Any = query.query.get_compiler(connection.alias)
        sql, self._parameters = compiler.as_sql()
        self._start, *self._after_each = sql.split("%s")
        columns = [column for column, _, _ in compiler.select]
        self._converters = compiler.get_converters(columns)
        gives_tuples = query._fields is not None  # type: ignore[attr-defined]
        self._make = tuple if gives_tuples else _InstanceMaker(compiler.klass_info, columns)

    def run(self, values: dict[str, Any]) -> list[Any]:
        sql = [self._start]
        parameters: list[Any] = []
        for parameter, following in zip(self._parameters, self._after_each, strict=True):
            value = values[parameter.name] if isinstance(parameter, _Placeholder) else parameter
            items = value if isinstance(value, list) else [value]
            sql += [", ".join(["%s"] * len(items)) or "NULL", following]
            parameters += map(_for_the_driver, items)
        return [self._make(self._converted(row)) for row in fetch_all("".join(sql), parameters)]

    def _converted(self, record: Sequence[Any]) -> list[Any]:
        row, database = list(record), connection.ops.connection
        for place, (converters, column) in self._converters.items():
            if row[place] is not None:
                for convert in converters:
                    row[place] = convert(row[place], column, database)
        return row


class _InstanceMaker:
    """Makes one model's instance from its part of a row, and those that `select_related` has joined to it."""

    def __init__(self, layout: dict[str, Any], columns: Sequence[Any]) -> None:
        self._model, places = layout["model"], layout["select_fields"]
        self._part = slice(places[0], places[-1] + 1)
        self._names = [columns[place].target.attname for place in places]
        self._related = [(other, _InstanceMaker(other, columns)) for other in layout.get("related_klass_infos", [])]

    def __call__(self, row: Sequence[Any]) -> Any:
        columns = dict(zip(self._names, row[self._part], strict=True))
        if columns[self._model._meta.pk.attname] is None:  # an outer join found nothing
            return None
        instance = row_of(self._model, columns, stored=True)
        for layout, make in self._related:
            related = make(row)
            layout["local_setter"](instance, related)
            if related is not None:
                layout["remote_setter"](related, instance)
        return instance


def _for_the_driver(value: Any) -> Any:
    write = backend().writers.get("UUIDField") if isinstance(value, uuid.UUID) else None
    return write(value) if write else value
