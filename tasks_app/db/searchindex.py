"""The trigram index that finds any part of an id. Without it lookups scan, and give the same answers.

Each database has its own kind, which Django's models cannot describe. It is made after every migration if a piece is
missing, because SQLite drops a table's triggers whenever a migration rebuilds that table.
"""

import logging
from contextlib import nullcontext
from typing import Any

from django.db import DatabaseError, connection, models, transaction
from django.db.models.expressions import RawSQL

from tasks_app.db import backend
from tasks_app.db.base import Statement
from tasks_app.db.statements import execute, fetch_all, fetch_value

logger = logging.getLogger("longwatch")

SHORTEST = 3  # characters; a shorter text has no trigram


class SearchIndex:
    """The index of a model that has a `task_id` and a `text`. The texts to look for must be folded already."""

    def __init__(self, model: type[models.Model]) -> None:
        self._keys = model._default_manager
        self._table = model._meta.db_table

    def missing(self) -> list[str]:
        """Returns the statements that would complete the index."""
        return backend().missing_search_index(self._table)

    def install(self) -> None:
        """Makes whatever is missing, or logs why it cannot."""
        if self._table not in connection.introspection.table_names():
            return
        try:
            with transaction.atomic():
                for sql in self.missing():
                    execute(sql)
        except DatabaseError as error:  # SQLite before 3.34, or a PostgreSQL that does not let us have pg_trgm
            logger.warning("lookup_not_indexed", extra={"fields": {"cause": str(error).splitlines()[0]}})

    def keys_containing(self, text: str) -> models.QuerySet[Any]:
        index_query = self._index_query()
        if index_query and len(text) >= SHORTEST:
            return self._keys.filter(pk__in=RawSQL(index_query, [_phrase(text)]))
        return self._keys.filter(text__contains=text)

    def count_containing(self, text: str, most: int) -> int:
        """Counts the keys that hold the text, and stops at `most`."""
        index_query = self._index_query()
        if index_query and len(text) >= SHORTEST:
            return fetch_value(f"SELECT count(*) FROM ({index_query} LIMIT %s)", [_phrase(text), most])
        return self._keys.filter(text__contains=text)[:most].count()

    def newest_containing(self, texts: list[str], most: int) -> dict[str, list[tuple[int, str]]]:
        """Returns, for each text, the task's id and the text of the newest keys that hold it. It is one query."""
        found: dict[str, list[tuple[int, str]]] = {text: [] for text in texts}
        if not texts:
            return found
        index_query = self._index_query()
        selects: list[str] = []
        parameters: list[Any] = []
        for place, text in enumerate(texts):
            sql, own_parameters = self._newest(text, most, index_query)
            selects.append(f"SELECT {place}, task_id, text FROM ({sql}) found")
            parameters.extend(own_parameters)
        # Left alone, the planner may walk the whole table for each text that seems common.
        with backend().avoiding_scans() if len(texts) > 1 else nullcontext():
            rows = fetch_all(" UNION ALL ".join(selects), parameters)
        for place, task_id, key in rows:
            found[texts[place]].append((task_id, key))
        return found

    def _newest(self, text: str, most: int, index_query: str | None) -> Statement:
        if index_query and len(text) >= SHORTEST:
            sql = f"SELECT task_id, text FROM {self._table} WHERE id IN ({index_query} ORDER BY id DESC LIMIT %s)"
            return sql, [_phrase(text), most]
        newest = self._keys.filter(text__contains=text).order_by("-id")[:most]
        return newest.values("task_id", "text").query.sql_with_params()

    def _index_query(self) -> str | None:
        return backend().search_index_query(self._table)


def _phrase(text: str) -> str:
    """Quotes the text, so that nothing in it is taken for an operator of the index's query language."""
    return '"' + text.replace('"', '""') + '"'
