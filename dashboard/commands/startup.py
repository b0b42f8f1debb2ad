"""What every command does first."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager

import click
import django
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import DatabaseError, connection

from dashboard.datafolder import data_folder

_MIGRATION_LOCK = 0x4C57_4D47


def open_installation() -> None:
    """Makes the data folder if need be, and brings the database up to date."""
    set_up_django()
    with plain_errors():
        _migrate()


def set_up_django(*, alone: bool = False) -> None:
    """`alone`: no other command may use the data folder until this one has exited."""
    os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
    with plain_errors():
        held = os.open(data_folder() / "running.lock", os.O_RDWR | os.O_CREAT, 0o600)  # never closed
        try:
            fcntl.flock(held, fcntl.LOCK_NB | (fcntl.LOCK_EX if alone else fcntl.LOCK_SH))
        except BlockingIOError:
            busy = "Longwatch is running. Stop it first." if alone else "Wait for the restore, move or compact to end."
            raise click.ClickException(busy) from None
        django.setup()


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise click.ClickException(f"The data folder cannot be used: {error}.") from None
    except ImproperlyConfigured as error:
        raise click.ClickException(str(error)) from None
    except DatabaseError as error:
        raise click.ClickException(f"The database cannot be opened: {str(error).splitlines()[0]}") from None


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    """`web` and `worker` may be started together, and with PostgreSQL on different machines."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_lock(%s)", [_MIGRATION_LOCK])
            yield
            cursor.execute("SELECT pg_advisory_unlock(%s)", [_MIGRATION_LOCK])
    else:
        with (settings.DATA_DIR / "migrate.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def _migrate() -> None:
    from django.db.migrations.executor import MigrationExecutor

    with _one_at_a_time():
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", interactive=False, verbosity=0)
