"""The only home of raw SQL, of what differs between the databases, and of Django's private APIs.

It knows none of our models, so each function is given the model or the query that it works on.
"""

from django.db import connection

from tasks_app.db.base import Backend
from tasks_app.db.postgresql import PostgreSQL
from tasks_app.db.sqlite import SQLite

_BACKENDS: dict[str, Backend] = {"sqlite": SQLite(), "postgresql": PostgreSQL()}


def backend() -> Backend:
    """Returns the backend of the current connection. Do not keep it, since `move-to-postgres` uses both."""
    return _BACKENDS[connection.vendor]


def release_connection() -> None:
    """Gives the connection back before a long wait, in which others may need it. The next query opens another."""
    if not connection.in_atomic_block:
        connection.close()


def keep_connection() -> None:
    """Has this thread's connection stay open from one request to the next, unless it comes from a pool."""
    if not connection.settings_dict["OPTIONS"].get("pool"):
        connection.settings_dict = connection.settings_dict | {"CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}
