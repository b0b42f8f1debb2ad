"""The trigram index that finds any part of an id. Without it lookups scan, and give the same answers.

Each database has its own kind, which Django's models cannot describe. It is made after every migration if a piece is
missing, because SQLite drops a table's triggers whenever a migration rebuilds that table.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import DatabaseError, connection, transaction
from django.db.models import QuerySet
from django.db.models.expressions import RawSQL

from tasks_app.models import SearchKey

logger = logging.getLogger("longwatch")

SHORTEST = 3  # characters; a shorter text has no trigram
KEYS = SearchKey._meta.db_table

_MATCH = "SELECT rowid FROM searchkey_grams WHERE searchkey_grams MATCH %s"
_ADD = "INSERT INTO searchkey_grams (rowid, text) VALUES (new.id, new.text);"
_DROP = "INSERT INTO searchkey_grams (searchkey_grams, rowid, text) VALUES ('delete', old.id, old.text);"
_PIECES = {
    "sqlite": {
        "searchkey_whole": f"CREATE INDEX searchkey_whole ON {KEYS} (text)",
        "searchkey_grams": (
            f"CREATE VIRTUAL TABLE searchkey_grams USING fts5 (text, content='{KEYS}', content_rowid='id',"
            " columnsize=0, tokenize='trigram case_sensitive 1')"
        ),
        "searchkey_added": f"CREATE TRIGGER searchkey_added AFTER INSERT ON {KEYS} BEGIN {_ADD} END",
        "searchkey_deleted": f"CREATE TRIGGER searchkey_deleted AFTER DELETE ON {KEYS} BEGIN {_DROP} END",
        "searchkey_changed": f"CREATE TRIGGER searchkey_changed AFTER UPDATE ON {KEYS} BEGIN {_DROP} {_ADD} END",
    },
    "postgresql": {
        # A hash, since folding can make an id longer than a B-tree takes.
        "searchkey_whole": f"CREATE INDEX searchkey_whole ON {KEYS} USING hash (text)",
        "searchkey_grams": (
            f"CREATE EXTENSION IF NOT EXISTS pg_trgm; CREATE INDEX searchkey_grams ON {KEYS} USING gin"
            " (text gin_trgm_ops) WITH (gin_pending_list_limit = 512)"
        ),
    },
}
_CATALOGUE = {
    "sqlite": f"SELECT name FROM sqlite_master WHERE tbl_name IN ('{KEYS}', 'searchkey_grams')",
    "postgresql": f"SELECT indexname FROM pg_indexes WHERE tablename = '{KEYS}' AND schemaname = current_schema()",
}


def install() -> None:
    if KEYS not in connection.introspection.table_names():
        return
    try:
        with transaction.atomic(), connection.cursor() as cursor:
            missing = _missing()
            for name in missing:
                cursor.execute(_PIECES[connection.vendor][name])
            if missing and connection.vendor == "sqlite":
                cursor.execute("INSERT INTO searchkey_grams (searchkey_grams) VALUES ('rebuild')")
    except DatabaseError as error:  # SQLite before 3.34, or a PostgreSQL that does not let us have pg_trgm
        logger.warning("lookup_not_indexed", extra={"fields": {"cause": str(error).splitlines()[0]}})


def keys_containing(text: str) -> QuerySet[SearchKey]:
    """Here and below, the text is folded already."""
    if _by_match(text, _has_fts()):
        return SearchKey.objects.filter(pk__in=RawSQL(_MATCH, [_phrase(text)]))
    return SearchKey.objects.filter(text__contains=text)


def count_containing(text: str, most: int) -> int:
    if not _by_match(text, _has_fts()):
        return SearchKey.objects.filter(text__contains=text)[:most].count()
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT count(*) FROM ({_MATCH} LIMIT %s)", [_phrase(text), most])
        return cursor.fetchone()[0]


def newest_containing(texts: list[str], most: int) -> dict[str, list[tuple[int, str]]]:
    """For each text, the task's id and the text of the newest keys that hold it. It is one query for them all."""
    has_fts, found = _has_fts(), {text: list[tuple[int, str]]() for text in texts}
    queries = [_newest(text, most, has_fts) for text in texts]
    sql = " UNION ALL ".join(f"SELECT {at}, task_id, text FROM ({it}) found" for at, (it, _) in enumerate(queries))
    if texts:
        with _planned_for(len(texts)), connection.cursor() as cursor:
            cursor.execute(sql, [parameter for _, parameters in queries for parameter in parameters])
            for at, task_id, text in cursor.fetchall():
                found[texts[at]].append((task_id, text))
    return found


@contextmanager
def _planned_for(texts: int) -> Iterator[None]:
    """Left alone, PostgreSQL may walk the whole table for each text that seems common."""
    if connection.vendor != "postgresql" or texts == 1:
        yield
        return
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL enable_seqscan = off; SET LOCAL enable_indexscan = off")
        yield


def _newest(text: str, most: int, has_fts: bool) -> tuple[str, Sequence[Any]]:
    if _by_match(text, has_fts):
        sql = f"SELECT task_id, text FROM {KEYS} WHERE id IN ({_MATCH} ORDER BY rowid DESC LIMIT %s)"
        return sql, [_phrase(text), most]
    keys = SearchKey.objects.filter(text__contains=text).order_by("-id").values("task_id", "text")[:most]
    return keys.query.sql_with_params()


def _has_fts() -> bool:
    """PostgreSQL uses its index for LIKE by itself. SQLite has to be asked for its own."""
    return connection.vendor == "sqlite" and not _missing()


def _by_match(text: str, has_fts: bool) -> bool:
    return has_fts and len(text) >= SHORTEST


def _phrase(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _missing() -> list[str]:
    with connection.cursor() as cursor:
        cursor.execute(_CATALOGUE[connection.vendor])
        present = {name for (name,) in cursor.fetchall()}
    return [name for name in _PIECES[connection.vendor] if name not in present]
