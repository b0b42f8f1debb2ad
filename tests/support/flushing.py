"""Django empties the database after each test that really commits. This makes that cheap."""

from django.contrib.auth.management import create_permissions
from django.contrib.contenttypes.management import create_contenttypes
from django.db import connection
from django.db.models.signals import post_migrate


def lighten():
    # Nothing reads these two tables, which Django would fill again each time.
    post_migrate.disconnect(create_contenttypes)
    post_migrate.disconnect(create_permissions, dispatch_uid="django.contrib.auth.management.create_permissions")
    if connection.vendor == "postgresql":
        connection.ops.sql_flush = _delete_rows


def _delete_rows(style, tables, **options):
    """TRUNCATE would make new files for every table and index."""
    return [f"DELETE FROM {connection.ops.quote_name(table)}" for table in tables]
