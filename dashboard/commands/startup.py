"""What every command does first."""

import atexit
import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import click
import django
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import DatabaseError, connections

from dashboard.datafolder import data_folder, discard_drafts, keep_temporary_files_in
from tasks_app.db import backend


def open_installation(*, quietly: bool = False) -> None:
    """Makes the data folder if need be, and brings the database up to date."""
    set_up_django()
    with plain_errors():
        is_new = migrate()
    if is_new and not quietly and backend().is_file:  # as under sudo, or without the service's settings
        click.echo(f"Made a new installation in {settings.DATA_DIR}.", err=True)


def set_up_django(*, alone: bool = False) -> None:
    """Locks the data folder and loads the settings. With `alone`, no other command may use it until this one exits."""
    os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
    with plain_errors():
        folder = data_folder()
        held = os.open(folder / "running.lock", os.O_RDWR | os.O_CREAT, 0o600)  # never closed
        try:
            fcntl.flock(held, fcntl.LOCK_NB | (fcntl.LOCK_EX if alone else fcntl.LOCK_SH))
        except BlockingIOError:
            busy = "Longwatch is running. Stop it first." if alone else "Wait for the restore, move or compact to end."
            raise click.ClickException(busy) from None
        discard_drafts(folder)
        keep_temporary_files_in(folder)
        django.setup()
    atexit.register(connections.close_all)  # the last connection to close has SQLite copy its log into its file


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
def storage_errors(outcome: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise click.ClickException(f"{outcome}, because the file storage cannot be used: {error}.") from None


def polling_hosts() -> list[str]:
    """Returns the hosts on which a poller runs.

    The data folder's lock covers this machine's commands. This finds other machines, and a draining poller.
    """
    from dashboard.processes.poller_task import is_running
    from tasks_app.models import Worker

    try:
        pollers = list(Worker.objects.alive().values_list("host", "pid"))
    except DatabaseError:
        return []  # no tables yet, or the damage that a restore is to repair
    return [host for host, pid in pollers if host != socket.gethostname() or (pid and is_running(pid))]


def refuse_if_running() -> None:
    if hosts := polling_hosts():
        raise click.ClickException(f"Longwatch is running on {hosts[0]}. Stop it first.")
    if addresses := backend().other_clients():  # such as `longwatch web`, which has no poller
        raise click.ClickException(f"Longwatch is running at {addresses[0]}. Stop it first, on every machine.")


def migrate() -> bool:
    """Brings the database up to date, and returns whether it was new."""
    from tasks_app.db.schema import Migrations
    from tasks_app.upkeep.archive import refuse_a_newer_database

    backend().require_own_sessions()
    # `web` and `worker` may be started together, and with PostgreSQL on different machines.
    with backend().migration_lock():
        migrations = Migrations()
        refuse_a_newer_database(migrations)
        is_new = not migrations.applied
        if migrations.known - migrations.applied:
            if not is_new and (hosts := polling_hosts()):
                raise click.ClickException(
                    f"This version must migrate the database, but an older one runs on {hosts[0]}. Stop it first."
                )
            call_command("migrate", interactive=False, verbosity=0)
    return is_new
