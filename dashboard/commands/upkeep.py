"""backup, restore, move-to-postgres and compact."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import environ
from django.conf import settings
from django.db import DatabaseError, transaction

from dashboard import datafolder, logs
from dashboard.commands.files import say_what_was_repaired
from dashboard.commands.startup import plain_errors, polling_hosts, set_up_django
from tasks_app.common.errors import NoRoom
from tasks_app.db import backend, schema

_DATABASE_URL = "LONGWATCH_DATABASE_URL"


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--replace", is_flag=True, help="Overwrite FILE, once the new backup is complete.")
@click.option("--without-files", is_flag=True, help="Leave out the stored files, which you back up in another way.")
def backup(file: Path, replace: bool, without_files: bool) -> None:
    """Write all data, files and the secret key to one file.

    Longwatch can keep running. FILE is not encrypted, and the key in it opens every provider's secret.
    """
    set_up_django()
    from tasks_app.upkeep import archive

    with _failing_as(f"No backup was made at {file}"):
        if file.exists() and not replace:
            raise click.ClickException(f"{file} exists. Choose another name, or add --replace.")
        if file.exists() and (not file.is_file() or file.resolve() in datafolder.own_files(settings.DATA_DIR)):
            raise click.ClickException(f"{file} is not a file that a backup may replace.")
        with datafolder.written_whole(file) as draft:
            manifest = archive.write(draft, with_files=not without_files)
    click.echo(f"Wrote {manifest.summary} to {file}. It holds the key to every secret, so keep it private.")
    if manifest.files.left_out:
        click.echo(f"Stored files that were left out: {manifest.files.left_out:,}.")
    if manifest.files.missing:
        raise click.ClickException(
            f"The backup lacks files that are missing or damaged in the storage: {len(manifest.files.missing):,}. "
            "See `longwatch files verify --read`."
        )


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--replace", is_flag=True, help="Discard what this installation holds.")
@click.option("--check", is_flag=True, help="Only test that FILE is whole.")
@click.option(
    "--nothing-ran-since",
    is_flag=True,
    help="Longwatch was stopped before the backup, and has not run since. Pending tasks are then sent as usual.",
)
def restore(file: Path, replace: bool, check: bool, nothing_ran_since: bool) -> None:
    """Bring a backup back. Tasks that were pending in it are sent again only under a key that still holds."""
    set_up_django(alone=not check)
    from tasks_app.tasks import restores
    from tasks_app.upkeep import archive

    with _failing_as("Nothing was restored"):
        manifest = archive.check(file)
        about = f"{manifest.summary}, from {manifest.taken_at:%Y-%m-%d %H:%M:%S} UTC"
        if check:
            click.echo(f"{file} is whole: {about}.")
            if lacking := manifest.files.left_out + len(manifest.files.missing):
                click.echo(f"Stored files that it does not hold: {lacking:,}.")
            return
        if os.environ.get("LONGWATCH_SECRET_KEY", "").strip() not in ("", manifest.secret_key):
            raise click.ClickException(
                "LONGWATCH_SECRET_KEY is not the key of this backup, so its secrets could not be read. "
                "Unset it, and the backup's key is written to the data folder."
            )
        _refuse_if_running()
        if not replace and _holds_data():
            raise click.ClickException("This installation is not empty. Add --replace to discard what it holds.")
        with archive.with_files_put_back(file, manifest), _new_database():
            archive.load(file, manifest)
            uncertain = 0 if nothing_ran_since else restores.after_restoring_a_backup(manifest.taken_at)
            stock = archive.take_stock(manifest)
            if not os.environ.get("LONGWATCH_SECRET_KEY", "").strip():
                datafolder.replace_key(settings.DATA_DIR, manifest.secret_key)
    click.echo(f"Restored {about}.")
    say_what_was_repaired(stock)
    if uncertain:
        click.echo(f"Tasks that may have been sent, and wait for a person at /tasks/uncertain/: {uncertain:,}.")
    if not nothing_ran_since:
        click.echo("Whatever was done since is undone: revoke tokens, change passwords and erase data again.")


@click.command()
@click.argument("url", envvar=_DATABASE_URL)
def move_to_postgres(url: str) -> None:
    """Move all data from SQLite to PostgreSQL.

    URL names an empty database, and is LONGWATCH_DATABASE_URL by default. Stop Longwatch first.
    """
    if not url.strip().startswith(("postgres://", "postgresql://")):
        raise click.ClickException("The URL must start with postgres://.")
    os.environ.pop(_DATABASE_URL, None)
    set_up_django(alone=True)
    from tasks_app.upkeep import archive

    with _failing_as("Nothing was moved"), tempfile.NamedTemporaryFile() as parcel:
        source = schema.database_settings()
        target = environ.Env.db_url_config(url.strip())
        target.setdefault("OPTIONS", {}).setdefault("connect_timeout", 5)
        _refuse_if_running()
        schema.use_database(target)
        if _holds_data():
            raise click.ClickException("That PostgreSQL database is not empty. Make a new one.")
        schema.use_database(source)
        manifest = archive.write(parcel, with_files=False)  # they stay where they are
        parcel.flush()
        schema.use_database(target)
        with _new_database():
            archive.load(Path(parcel.name), manifest)
            # Before the commit, so that no crash can leave two databases that would both send the pending tasks.
            retired = datafolder.retire_database(settings.DATA_DIR)
    click.echo(f"Moved {manifest.summary}, and compared every table.")
    click.echo(f"From now on, start Longwatch with {_DATABASE_URL} set to that database.")
    if not os.environ.get("LONGWATCH_SECRET_KEY", "").strip():
        click.echo(f"On other machines, set LONGWATCH_SECRET_KEY to the text of {settings.DATA_DIR / datafolder.KEY}.")
    if settings.FILES_LOCATION is None:
        click.echo(
            "Stored files stay in the data folder. Before you add a machine, "
            "set LONGWATCH_FILES_URL to a storage that all can reach, and run `longwatch files move`."
        )
    click.echo(f"The old database is {retired}. Delete it once all is well, since no erasure reaches it.")


@click.command()
def compact() -> None:
    """Shrink the SQLite file. Stop Longwatch first."""
    set_up_django(alone=True)
    from tasks_app.upkeep import erasure

    if not backend().is_file:
        raise click.ClickException("This is for SQLite. On PostgreSQL, VACUUM FULL does the same.")
    file = settings.DATA_DIR / datafolder.DATABASE
    with _failing_as("Nothing was compacted"):
        _refuse_if_running()
        before = file.stat().st_size
        erasure.compact()
    click.echo(f"{file} went from {before / 1e6:,.1f} MB to {file.stat().st_size / 1e6:,.1f} MB.")


def finish_erasures() -> None:
    """Rewrites a file that was too large to rewrite after an erasure. At a start, nothing waits for the database."""
    from tasks_app.upkeep import erasure

    if erasure.awaiting_compaction().exists() and not polling_hosts():
        logs.announce("compacting", "Rewriting the database first, to remove the last fragments of erased data.")
        try:
            erasure.compact()
        except DatabaseError as error:  # such as a full disk, which is no reason to leave tasks unwatched
            logs.announce(
                "compacting_failed", f"That failed, and the next start tries again: {error}.", logging.WARNING
            )


@contextmanager
def _failing_as(outcome: str) -> Iterator[None]:
    with plain_errors():
        try:
            yield
        except NoRoom as no_room:
            raise click.ClickException(f"{outcome}, because {no_room.cause}.") from None
        except (OSError, DatabaseError) as error:
            raise click.ClickException(f"{outcome}: {str(error).splitlines()[0]}") from None


def _refuse_if_running() -> None:
    if hosts := polling_hosts():
        raise click.ClickException(f"Longwatch is running on {hosts[0]}. Stop it first.")


def _holds_data() -> bool:
    from tasks_app.models import Provider, Task, Token, User

    try:
        tables = schema.table_names()
        if not backend().is_file and _is_another_applications(tables):
            return True
        present = [model for model in (Task, Provider, Token, User) if model._meta.db_table in tables]
        return any(model._default_manager.exists() for model in present)
    except DatabaseError:
        if backend().is_file:
            return True  # too damaged to tell
        raise


@contextmanager
def _new_database() -> Iterator[None]:
    """Connects to a database with no tables, which replaces the old one only if all inside goes well."""
    if not backend().is_file:
        backend().require_own_sessions()
        with transaction.atomic():
            backend().lift_time_limits()
            _drop_our_tables()
            yield
        return
    real = schema.database_settings()
    with tempfile.TemporaryDirectory(dir=settings.DATA_DIR, prefix="restoring-") as folder:
        draft = datafolder.private_file(Path(folder) / datafolder.DATABASE)
        schema.use_database(real | {"NAME": draft})
        try:
            yield
        finally:
            schema.use_database(real)
        datafolder.replace_database(settings.DATA_DIR, draft)


def _drop_our_tables() -> None:
    from tasks_app.models import Task

    if _is_another_applications(schema.table_names()):
        raise click.ClickException("That database belongs to another application. Give Longwatch one of its own.")
    schema.drop_tables(Task._meta.app_label)


def _is_another_applications(tables: set[str]) -> bool:
    from tasks_app.models import Task

    return schema.MIGRATIONS_TABLE in tables and Task._meta.db_table not in tables
