"""A backup: a zip file with one member of JSON lines for each table, and a manifest. It fits either database."""

import io
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO

from django.conf import settings
from django.core.management import call_command
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from pydantic import BaseModel, Field

from tasks_app.common.errors import Refused
from tasks_app.common.limits import MIB
from tasks_app.db.tables import Table, Tally, snapshot
from tasks_app.models import Task, clock

FORMAT = "longwatch backup 1"
_MANIFEST = "manifest.json"
_APP = Task._meta.app_label


class Contents(BaseModel):
    columns: list[str]
    rows: int
    digest: str
    last_id: int | None


class Label(BaseModel):
    """All that every later format has to keep, so that this version can tell it from a damaged file."""

    format: str = Field(pattern="^longwatch backup ")


class Manifest(Label):
    taken_at: datetime
    secret_key: str = Field(min_length=1, repr=False)
    migrations: list[tuple[str, str]]
    tables: dict[str, Contents]

    @property
    def summary(self) -> str:
        rows = sum(contents.rows for contents in self.tables.values())
        return f"{self.tables[Task._meta.db_table].rows:,} tasks, {rows:,} rows in all"


def refuse_a_newer_database(loader: MigrationLoader) -> None:
    if any(key[0] == _APP and key not in loader.disk_migrations for key in loader.applied_migrations):
        raise Refused("newer_version", "This database belongs to a newer version of Longwatch. Use that version.")


def write(file: IO[bytes]) -> Manifest:
    """The database as it stands, even if this version has migrations for it: that is when a backup is wanted."""
    loader = MigrationLoader(connection)
    if not any(app == _APP for app, _ in loader.applied_migrations):
        raise Refused("no_installation", f"There is no installation to copy. The data folder is {settings.DATA_DIR}.")
    refuse_a_newer_database(loader)
    migrations = sorted(loader.applied_migrations.keys() & loader.graph.nodes.keys())
    taken_at, tables = clock.now(), {}
    with snapshot(), zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for table in _tables(loader, migrations):
            tally = Tally()
            with io.BufferedWriter(archive.open(_member(table.name), "w", force_zip64=True), MIB) as member:
                member.writelines(table.read(tally))
            tables[table.name] = Contents(
                columns=table.columns, rows=tally.rows, digest=tally.digest, last_id=table.last_id()
            )
        manifest = Manifest(
            format=FORMAT,
            taken_at=taken_at,
            secret_key=settings.SECRET_KEY,
            migrations=migrations,
            tables=tables,
        )
        archive.writestr(_MANIFEST, manifest.model_dump_json(indent=1))
    return manifest


def check(path: Path) -> Manifest:
    """Reads the whole file, and needs no database."""
    unknown = Refused("newer_version", f"{path} was made by a version of Longwatch that this one does not know.")
    with _opened(path) as archive:
        if Label.model_validate_json(text := archive.read(_MANIFEST)).format != FORMAT:
            raise unknown
        manifest = Manifest.model_validate_json(text)
        for name in manifest.tables:
            with archive.open(_member(name)) as member:
                while member.read(MIB):  # each member has a checksum
                    pass
    loader = MigrationLoader(None)
    known = manifest.migrations and set(manifest.migrations) <= loader.graph.nodes.keys()
    columns = {name: contents.columns for name, contents in manifest.tables.items()}
    if not known or columns != {table.name: table.columns for table in _tables(loader, manifest.migrations)}:
        raise unknown
    return manifest


def load(path: Path, manifest: Manifest) -> None:
    """Into a database with no tables: makes them as they were, fills and compares them, and brings them up to date."""
    executor = MigrationExecutor(connection)
    everything = executor.migration_plan(executor.loader.graph.leaf_nodes(), clean_start=True)
    plan = [step for step in everything if (step[0].app_label, step[0].name) in manifest.migrations]
    executor.migrate(manifest.migrations, plan)  # unlike the command, this adds no rows and no search index
    tables = _tables(executor.loader, manifest.migrations)
    with transaction.atomic(), _opened(path) as archive:
        connection.check_constraints()  # which also defers again those that the migrations made immediate
        for table in tables:
            with io.BufferedReader(archive.open(_member(table.name)), MIB) as member:  # type: ignore[type-var]
                table.write(member)
            if last_id := manifest.tables[table.name].last_id:
                table.continue_after(last_id)
        connection.check_constraints()
    for table in tables:
        found, expected = table.tally(), manifest.tables[table.name]
        if (found.rows, found.digest) != (expected.rows, expected.digest):
            raise Refused("differs", f"The copy of {table.name} differs from the original, so it was discarded.")
    call_command("migrate", interactive=False, verbosity=0)


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError):
        # Not the cause itself, which could quote the manifest, and so the key.
        raise Refused("damaged", f"{path} is not a Longwatch backup, or it is damaged.") from None


def _tables(loader: MigrationLoader, migrations: Collection[tuple[str, str]]) -> list[Table]:
    everything = loader.project_state(list(migrations)).apps.get_models(include_auto_created=True)
    return [Table(model) for model in everything if model._meta.managed and not model._meta.proxy]


def _member(table: str) -> str:
    return f"tables/{table}.jsonl"
