"""backup, restore, move-to-postgres and compact."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click
import environ
from django.conf import settings
from django.db import DatabaseError, transaction

from dashboard import datafolder, logs
from dashboard.commands import keys
from dashboard.commands.check import WRONG_KEY, database_is_current, key_is_wrong
from dashboard.commands.files import say_what_was_repaired
from dashboard.commands.startup import plain_errors, polling_hosts, refuse_if_running, set_up_django
from tasks_app.common import money
from tasks_app.common.encryption import fingerprint, known_keys
from tasks_app.common.errors import NoRoom, Refused
from tasks_app.db import backend, schema, sqlite

if TYPE_CHECKING:
    from tasks_app.upkeep.archive import Manifest
    from tasks_app.upkeep.kept_changes import LiveState

_DATABASE_URL = "LONGWATCH_DATABASE_URL"


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--replace", is_flag=True, help="Overwrite FILE, once the new backup is complete.")
@click.option("--without-files", is_flag=True, help="Leave out the stored files, which you back up in another way.")
def backup(file: Path, replace: bool, without_files: bool) -> None:
    """Write all data and files to one file.

    Longwatch can keep running. The secrets in FILE are encrypted, and the secret key is not in it: keep that apart.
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
    click.echo(f"Wrote {manifest.summary} to {file}. It holds customers' data, so keep it private.")
    with plain_errors():
        if database_is_current() and key_is_wrong():  # as when a scheduled backup lacks the service's settings
            raise click.ClickException(f"{WRONG_KEY} Then make the backup again.")
    click.echo(keys.reminder())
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
@click.option("--check", is_flag=True, help="Only test that FILE is whole, and that its secret key is at hand.")
@click.option(
    "--key-file",
    "key_files",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A file with the backup's secret key, if this machine does not have it.",
)
@click.option(
    "--nothing-ran-since",
    is_flag=True,
    help="Longwatch was stopped before the backup, and has not run since. Pending tasks are then sent as usual.",
)
def restore(file: Path, replace: bool, check: bool, key_files: tuple[Path, ...], nothing_ran_since: bool) -> None:
    """Bring a backup back. Tasks that were pending in it are sent again only under a key that still holds."""
    set_up_django(alone=not check)
    from tasks_app.storage import backend as storages
    from tasks_app.storage import ownership
    from tasks_app.upkeep import archive, restoring

    with _failing_as("Nothing was restored"):
        manifest = archive.check(file)
        about = f"{manifest.summary}, from {manifest.taken_at:%Y-%m-%d %H:%M:%S} UTC"
        given = [key for path in key_files for key in datafolder.keys_in(path)]
        its_key = _key_of(manifest, given)
        if key_files and not its_key:
            raise click.ClickException(
                f"That is not the key of this backup, whose fingerprint is {manifest.key_fingerprint}. "
                "Without --key-file, everything but the secrets is restored."
            )
        if check:
            _say_what_it_lacks(f"{file} is whole: {about}.", manifest, its_key)
            return
        refuse_if_running()
        holds_data = _holds_data()
        if holds_data and not replace:
            raise click.ClickException("This installation is not empty. Add --replace to discard what it holds.")
        claim = ownership.claim_to_keep()
        ownership.refuse_anothers(storages.storage(), claim)
        live = _live_state(manifest) if holds_data else None
        retired = live.retired_keys if live else []
        if fingerprint(settings.SECRET_KEY) in retired:
            raise click.ClickException(keys.RETIRED_KEY)
        # A new machine takes the backup's key as its own, so that the admin's copy opens its later backups too.
        is_new_here = its_key and its_key not in known_keys() and manifest.key_fingerprint not in retired
        takes_it = is_new_here and not keys.comes_from_the_environment()
        keys.use(its_key if takes_it else settings.SECRET_KEY, [*known_keys(), *given, *filter(None, [its_key])])
        with archive.with_files_put_back(file, manifest), _new_database():
            restored = restoring.restore(file, manifest, live, nothing_ran_since=nothing_ran_since, storage_claim=claim)
            if takes_it:
                datafolder.replace_key(settings.DATA_DIR, its_key)
    click.echo(f"Restored {about}. Everyone has to log in again.")
    say_what_was_repaired(restored.stock)
    if restored.uncertain:
        click.echo(
            f"Tasks that may have been sent, and wait for a person at /tasks/uncertain/: {restored.uncertain:,}."
        )
    if restored.kept:
        click.echo("\n- ".join(["Kept as they were before the restore:", *restored.kept]))
    if restored.spent:
        click.echo(f"Budgets still count the {money.shown(restored.spent)} that was spent since the backup.")
    if not live and not nothing_ran_since:
        click.echo("Whatever was done since is undone: revoke tokens, change passwords and erase data again.")
    if restored.lacks_an_admin:
        click.echo("No admin is left. Add one with `longwatch user create NAME --role admin`.")
    _say_what_became_of_the_key(manifest, its_key)


def _key_of(manifest: "Manifest", given: list[str]) -> str:
    """Finds the backup's key in it, on this machine or among those given. If it is nowhere, this gives ""."""
    found = (key for key in (*known_keys(), *given) if fingerprint(key) == manifest.key_fingerprint)
    return manifest.secret_key or next(found, "")


def _say_what_it_lacks(verdict: str, manifest: "Manifest", its_key: str) -> None:
    click.echo(verdict)
    if lacking := manifest.files.left_out + len(manifest.files.missing):
        click.echo(f"Stored files that it does not hold: {lacking:,}.")
    here = "is at hand" if its_key else "is not on this machine. Test your copy with --key-file"
    click.echo(f"Its secret key, whose fingerprint is {manifest.key_fingerprint}, {here}.")


def _live_state(manifest: "Manifest") -> "LiveState | None":
    from tasks_app.upkeep import kept_changes

    try:
        return kept_changes.read(manifest.installation, manifest.taken_at)
    except DatabaseError as error:  # the damage that the restore is to repair
        click.echo(f"The present database cannot be read, so nothing of it is kept: {str(error).splitlines()[0]}")
        return None


def _say_what_became_of_the_key(manifest: "Manifest", its_key: str) -> None:
    if manifest.secret_key == settings.SECRET_KEY:
        click.echo("This backup is from 0.1.0, and holds the secret key. Run `longwatch key rotate` to replace that.")
    if its_key and its_key != settings.SECRET_KEY:
        click.echo(
            f"The secrets are now under this machine's key, {fingerprint(settings.SECRET_KEY)}, not the backup's."
        )
    if not its_key:
        click.echo(
            f"The backup's secret key, whose fingerprint is {manifest.key_fingerprint}, is not on this machine. "
            "If you have it, restore again with --replace and --key-file before you start Longwatch. "
            "Without it, each provider has a new callback address, which is on its page."
        )
    keys.say_what_to_enter_again()
    click.echo(keys.reminder())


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

    with _failing_as("Nothing was moved"), datafolder.folder_for_drafts(settings.DATA_DIR) as folder:
        source = schema.database_settings()
        target = environ.Env.db_url_config(url.strip())
        target.setdefault("OPTIONS", {}).setdefault("connect_timeout", 5)
        refuse_if_running()
        schema.use_database(target)
        if _holds_data():
            raise click.ClickException("That PostgreSQL database is not empty. Make a new one.")
        schema.use_database(source)
        with (parcel := Path(folder) / "parcel.zip").open("wb") as file:
            manifest = archive.write(file, with_files=False, with_sessions=True)  # files stay where they are
        schema.use_database(target)
        with _new_database():
            archive.load(parcel, manifest)
            # Before the commit, so that no crash can leave two databases that would both send the pending tasks.
            datafolder.retire_database(settings.DATA_DIR)
    with plain_errors():
        datafolder.empty_retired_database(settings.DATA_DIR)
    click.echo(f"Moved {manifest.summary}, and compared every table.")
    click.echo(f"From now on, start Longwatch with {_DATABASE_URL} set to that database.")
    if not keys.comes_from_the_environment():
        click.echo(f"On other machines, set LONGWATCH_SECRET_KEY to the text of {settings.DATA_DIR / datafolder.KEY}.")
    if settings.FILES_LOCATION is None:
        click.echo(
            "Stored files stay in the data folder. Before you add a machine, "
            "set LONGWATCH_FILES_URL to a storage that all can reach, and run `longwatch files move`."
        )
    click.echo("The SQLite file has been emptied, since no erasure would reach it.")


def empty_the_moved_database() -> None:
    """Empties an SQLite file that a move has left behind, once it is sure that the move was finished."""
    from tasks_app.models import Provider

    if not backend().is_file and (file := datafolder.retired_database(settings.DATA_DIR)):
        tokens = sqlite.column_in_file(file, Provider._meta.db_table, "hook_token")
        if Provider.objects.filter(hook_token__in=tokens).exists():
            datafolder.empty_retired_database(settings.DATA_DIR)
            logs.announce("moved_file_emptied", f"Emptied {file}, whose data is in PostgreSQL.")


@click.command()
def compact() -> None:
    """Shrink the database, and finish erasures. Stop Longwatch first."""
    set_up_django(alone=True)
    from tasks_app.upkeep import erasure

    with _failing_as("Nothing was compacted"):
        refuse_if_running()
        before = backend().size()
        erasure.compact()
        click.echo(f"The database went from {before / 1e6:,.1f} MB to {backend().size() / 1e6:,.1f} MB.")


def finish_erasures() -> None:
    """Rewrites what was too large to rewrite after an erasure. At a start, nothing waits for the database."""
    from tasks_app.upkeep import erasure

    if erasure.awaiting_compaction().exists() and not polling_hosts():
        logs.announce("compacting", "Rewriting the database first, to remove the last fragments of erased data.")
        try:
            erasure.compact()
        except (DatabaseError, Refused) as error:  # such as a full disk, which is no reason to leave tasks unwatched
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
    with datafolder.folder_for_drafts(settings.DATA_DIR) as folder:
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
