"""What every command does first."""

import fcntl
import os

import click
import django
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import DatabaseError, connection


def open_installation() -> None:
    """Makes the data folder if need be, and brings the database up to date."""
    os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
    try:
        django.setup()
        _migrate()
    except OSError as error:
        raise click.ClickException(f"The data folder cannot be used: {error}.") from None
    except ImproperlyConfigured as error:
        raise click.ClickException(str(error)) from None
    except DatabaseError as error:
        raise click.ClickException(f"The database cannot be opened: {str(error).splitlines()[0]}") from None


def _migrate() -> None:
    from django.db.migrations.executor import MigrationExecutor

    with (settings.DATA_DIR / "migrate.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # `web` and `worker` may be started together
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", interactive=False, verbosity=0)
