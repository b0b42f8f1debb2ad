"""Queries and parts of queries that the ORM cannot say, or says too slowly."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any

from django.db import connection, models
from django.db.models.expressions import RawSQL

from tasks_app.db import backend
from tasks_app.db.statements import fetch_all

_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)

COMMON = 30_000  # matches; see `quicker_of`

_CHAIN = """
    WITH RECURSIVE
        earlier(id) AS (
            SELECT id FROM {table} WHERE id = %s
            UNION SELECT link.id FROM {table} link JOIN earlier ON link.{next_id} = earlier.id
        ),
        later(id) AS (
            SELECT {next_id} FROM {table} WHERE id = %s
            UNION SELECT link.{next_id} FROM {table} link JOIN later ON link.id = later.id
        )
    SELECT id FROM earlier UNION SELECT id FROM later WHERE id IS NOT NULL
"""


class Epoch(models.Func):
    """Seconds since 1970, worked out in the database, since making a million datetimes is slow."""

    output_field = models.FloatField()

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **context: Any) -> Any:
        return super().as_sql(compiler, connection, template=backend().epoch_template, **context)


class JsonListHas(models.Func):
    """Whether the text of a JSON array has exactly this string."""

    output_field = models.BooleanField()

    def __init__(self, column: str, item: str) -> None:
        super().__init__(column, models.Value(item))

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **context: Any) -> Any:
        (column, _), (item, parameters) = map(compiler.compile, self.get_source_expressions())
        return backend().json_list_has.format(list=column, item=item), parameters


def among(ids: Iterable[int]) -> RawSQL:
    """Gives ids to `pk__in` as one piece of SQL, where the ORM would prepare each by itself."""
    return RawSQL(",".join(f"{pk:d}" for pk in ids) or "NULL", [])


def among_json(ids: str) -> RawSQL:
    """Gives a JSON array of ids to `pk__in` as one parameter, since a statement takes only so many."""
    return RawSQL(backend().select_json_integers, [ids])


def chain_ids(model: type[models.Model], next_id: str, pk: int) -> set[int]:
    """Returns the ids of a row and of all before and after it, where the column `next_id` links rows in a chain."""
    sql = _CHAIN.format(table=model._meta.db_table, next_id=next_id)
    return {linked for (linked,) in fetch_all(sql, [pk, pk])}


def quicker_of(matches: int, *, by_index: models.Q, by_scan: models.Q) -> models.Q:
    """Chooses between two conditions for the same rows. `matches` need only be counted up to `COMMON`.

    From there on, trying the rows in their own order fills a page sooner than listing every match from an index.
    """
    return by_scan if matches >= COMMON else by_index


def is_filtered(query: models.QuerySet[Any]) -> bool:
    return bool(query.query.has_filters())


def compiled(query: models.QuerySet[Any, Any]) -> Callable[[], list[Any]]:
    """Compiles a query, and returns a function that runs it and gives the driver's rows.

    Compiling a small query costs many times what running it does.
    """
    return partial(fetch_all, *query.query.sql_with_params())


def compiled_once(build: Callable[[datetime], models.QuerySet[Any, Any]]) -> Callable[[datetime], list[Any]]:
    """Does as `compiled`, for a function that builds the same query each time but for the time that it is given."""
    statement = cache(lambda: build(_ANY_TIME).query.sql_with_params())

    def run(now: datetime) -> list[Any]:
        sql, parameters = statement()
        adapt = connection.ops.adapt_datetimefield_value
        placeholder, actual = adapt(_ANY_TIME), adapt(now)
        return fetch_all(sql, [actual if parameter == placeholder else parameter for parameter in parameters])

    return run
