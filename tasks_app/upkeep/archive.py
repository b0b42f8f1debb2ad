"""A backup: a zip file with one member of JSON lines for each table, the stored files, and a manifest.

It fits either database, and any file storage. It holds no secret in clear, no session, and not the secret key.
"""

import io
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import IO

from axes.models import AccessAttempt
from django.conf import settings
from django.contrib.sessions.models import Session
from django.core.management import call_command
from pydantic import BaseModel, Field

from tasks_app.common.encryption import fingerprint
from tasks_app.common.errors import Refused
from tasks_app.common.limits import MIB
from tasks_app.common.sizes import size_in_words
from tasks_app.db import backend
from tasks_app.db.schema import MigrationName, Migrations, apply_only
from tasks_app.db.tables import Table, Tally, filling, snapshot
from tasks_app.models import Blob, Installation, Machine, Task, clock
from tasks_app.models.installation import first_uid
from tasks_app.tasks import attempt_keys, stocktaking
from tasks_app.upkeep import archived_files
from tasks_app.upkeep.archived_files import Files
from tasks_app.upkeep.stand_ins import StandIns, encrypted

FORMAT = "longwatch backup 2"
_WITH_ITS_KEY = "longwatch backup 1"
_MANIFEST = "manifest.json"
_APP = Task._meta.app_label
# A session's id is all that it takes to use it, and the name in a failed login may be a password in the wrong field.
_LOGINS = (Session._meta.db_table, AccessAttempt._meta.db_table)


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
    installation: str = ""  # its uid
    key_fingerprint: str = ""
    hook_tokens: dict[str, str] = {}  # encrypted, by their stand-ins
    webhook_urls: dict[str, str] = {}  # likewise
    secret_key: str = Field(default="", repr=False, exclude=True)  # only the first format has it, and not those four
    migrations: list[tuple[str, str]]
    tables: dict[str, Contents]
    files: Files = Files()

    @property
    def summary(self) -> str:
        rows = sum(contents.rows for contents in self.tables.values())
        count = len(self.files.checksums)
        files = f", and {count:,} file{'s' * (count != 1)} ({size_in_words(self.files.size)})" if count else ""
        return f"{self.tables[Task._meta.db_table].rows:,} tasks, {rows:,} rows in all{files}"


def refuse_a_newer_database(migrations: Migrations) -> None:
    if any(app == _APP for app, _ in migrations.applied - migrations.known):
        raise Refused("newer_version", "This database belongs to a newer version of Longwatch. Use that version.")


def write(file: IO[bytes], *, with_files: bool = True, with_sessions: bool = False) -> Manifest:
    """Writes a backup. The database is not migrated first, since before an upgrade is when a backup is wanted."""
    migrations = Migrations()
    if not any(app == _APP for app, _ in migrations.applied):
        raise Refused("no_installation", f"There is no installation to copy. The data folder is {settings.DATA_DIR}.")
    refuse_a_newer_database(migrations)
    applied = sorted(migrations.applied & migrations.known)
    taken_at = clock.now()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with snapshot():
            stand_ins = StandIns.for_the_database()
            tables = {
                table.name: _write_table(archive, table, stand_ins, with_sessions=with_sessions)
                for table in _tables(migrations, applied)
            }
            has_a_uid = Installation._meta.db_table in tables
            uid = Installation.current().uid if has_a_uid else first_uid(settings.SECRET_KEY)
            stored = archived_files.wanted() if Blob._meta.db_table in tables else []
        files = Files(left_out=len(stored))
        if with_files:
            archived_files.require_room(file, sum(blob.size for blob in stored))
            files = archived_files.write(archive, stored)
        manifest = Manifest(
            format=FORMAT,
            taken_at=taken_at,
            installation=uid,
            key_fingerprint=fingerprint(settings.SECRET_KEY),
            hook_tokens=encrypted(stand_ins.hook_tokens),
            webhook_urls=encrypted(stand_ins.webhook_urls),
            migrations=applied,
            tables=tables,
            files=files,
        )
        archive.writestr(_MANIFEST, manifest.model_dump_json(indent=1))
    return manifest


def _write_table(archive: zipfile.ZipFile, table: Table, stand_ins: StandIns, *, with_sessions: bool) -> Contents:
    hide = partial(stand_ins.hide, table.name)
    tally = Tally(hide)
    with io.BufferedWriter(archive.open(_member(table.name), "w", force_zip64=True), MIB) as member:
        if with_sessions or table.name not in _LOGINS:
            member.writelines(map(hide, table.read(tally)))
    return Contents(columns=table.columns, rows=tally.rows, digest=tally.digest, last_id=table.last_id())


def check(path: Path) -> Manifest:
    """Returns the manifest of a backup that is whole and that this version can load. It needs no database."""
    unknown = Refused("newer_version", f"{path} was made by a version of Longwatch that this one does not know.")
    with _opened(path) as archive:
        text = archive.read(_MANIFEST)
        if Label.model_validate_json(text).format not in (FORMAT, _WITH_ITS_KEY):
            raise unknown
        manifest = Manifest.model_validate_json(text)
        if key := manifest.secret_key:
            manifest.installation, manifest.key_fingerprint = first_uid(key), fingerprint(key)
        for name in manifest.tables:
            with archive.open(_member(name)) as member:
                while member.read(MIB):  # each member has a checksum
                    pass
        archived_files.check(archive, manifest.files)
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
    stand_ins = StandIns.opened(manifest.hook_tokens, manifest.webhook_urls)
    apply_only(manifest.migrations)
    tables = _tables(Migrations(ask_database=False), manifest.migrations)
    if Installation._meta.db_table in manifest.tables:
        Installation.objects.all().delete()  # the row that its migration has made
    with filling(), _opened(path) as archive:
        for table in tables:
            with io.BufferedReader(archive.open(_member(table.name)), MIB) as member:  # type: ignore[type-var]
                table.write(map(partial(stand_ins.reveal, table.name), member))
            if last_id := manifest.tables[table.name].last_id:
                table.continue_after(last_id)
    for table in tables:
        found, expected = table.tally(partial(stand_ins.hide, table.name)), manifest.tables[table.name]
        if (found.rows, found.digest) != (expected.rows, expected.digest):
            raise Refused("differs", f"The copy of {table.name} differs from the original, so it was discarded.")
    backend().stop_deferring_constraints()  # on PostgreSQL, a restore and its migrations are one transaction
    call_command("migrate", interactive=False, verbosity=0)
    if manifest.installation:  # or a migration's, which goes by this machine's key
        Installation.objects.update(uid=manifest.installation)
    attempt_keys.installation_uid.cache_clear()


@contextmanager
def with_files_put_back(path: Path, manifest: Manifest) -> Iterator[None]:
    """Adds the backup's files to the storage, for a block that loads its tables. No other file is touched."""
    with ExitStack() as stack:
        with _opened(path) as archive:
            stack.enter_context(archived_files.putting_back(archive, manifest.files))
        yield


def take_stock(manifest: Manifest) -> stocktaking.Stock:
    """Has the loaded database claim the files that the storage has, and no others."""
    Machine.objects.all().delete()
    stocktaking.forget_what_is_left_elsewhere()
    stock, deleted = stocktaking.survey(), set(manifest.files.deleted)
    stock.missing += deleted.intersection(stock.out_of_reach)
    stocktaking.repair(stock, deleted=deleted)
    stock.missing = [path for path in stock.missing if path not in deleted]
    return stock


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
