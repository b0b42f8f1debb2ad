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
from pydantic import BaseModel, Field

from tasks_app.common.errors import Refused
from tasks_app.common.limits import MIB
from tasks_app.db import backend
from tasks_app.db.schema import MigrationName, Migrations, apply_only
from tasks_app.db.tables import Table, Tally, filling, snapshot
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


def refuse_a_newer_database(migrations: Migrations) -> None:
    if any(app == _APP for app, _ in migrations.applied - migrations.known):
        raise Refused("newer_version", "This database belongs to a newer version of Longwatch. Use that version.")


def write(file: IO[bytes]) -> Manifest:
    """Writes a backup. The database is not migrated first, since before an upgrade is when a backup is wanted."""
    migrations = Migrations()
    if not any(app == _APP for app, _ in migrations.applied):
        raise Refused("no_installation", f"There is no installation to copy. The data folder is {settings.DATA_DIR}.")
    refuse_a_newer_database(migrations)
    applied = sorted(migrations.applied & migrations.known)
    taken_at = clock.now()
    tables = {}
    with snapshot(), zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for table in _tables(migrations, applied):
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
            migrations=applied,
            tables=tables,
        )
        archive.writestr(_MANIFEST, manifest.model_dump_json(indent=1))
    return manifest


def check(path: Path) -> Manifest:
    """Returns the manifest of a backup that is whole and that this version can load. It needs no database."""
    unknown = Refused("newer_version", f"{path} was made by a version of Longwatch that this one does not know.")
    with _opened(path) as archive:
        text = archive.read(_MANIFEST)
        if Label.model_validate_json(text).format != FORMAT:
            raise unknown
        manifest = Manifest.model_validate_json(text)
        for name in manifest.tables:
            with archive.open(_member(name)) as member:
                while member.read(MIB):  # each member has a checksum
                    pass
    migrations = Migrations(ask_database=False)
    if not manifest.migrations or not set(manifest.migrations) <= migrations.known:
        raise unknown
    stored_columns = {name: contents.columns for name, contents in manifest.tables.items()}
    expected_columns = {table.name: table.columns for table in _tables(migrations, manifest.migrations)}
    if stored_columns != expected_columns:
        raise unknown
    return manifest


def load(path: Path, manifest: Manifest) -> None:
    """Loads a backup into a database with no tables.

    The tables are made as they were then, filled, compared with the manifest, and brought up to date.
    """
    apply_only(manifest.migrations)
    tables = _tables(Migrations(ask_database=False), manifest.migrations)
    with filling(), _opened(path) as archive:
        for table in tables:
            with io.BufferedReader(archive.open(_member(table.name)), MIB) as member:  # type: ignore[type-var]
                table.write(member)
            if last_id := manifest.tables[table.name].last_id:
                table.continue_after(last_id)
    for table in tables:
        found, expected = table.tally(), manifest.tables[table.name]
        if (found.rows, found.digest) != (expected.rows, expected.digest):
            raise Refused("differs", f"The copy of {table.name} differs from the original, so it was discarded.")
    backend().stop_deferring_constraints()  # on PostgreSQL, a restore and its migrations are one transaction
    call_command("migrate", interactive=False, verbosity=0)


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError):
        # Not the cause itself, which could quote the manifest, and so the key.
        raise Refused("damaged", f"{path} is not a Longwatch backup, or it is damaged.") from None


def _tables(migrations: Migrations, applied: Collection[MigrationName]) -> list[Table]:
    return [Table(model) for model in migrations.models_after(applied)]


def _member(table: str) -> str:
    return f"tables/{table}.jsonl"
