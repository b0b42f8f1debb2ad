"""Stores a small installation written by this version, for later versions to open: python -m tests.release.store

Run it last before a release, and never again for that version. The engine, the API and the pages write the rows, with
the product's settings. The provider is a script and the clock is moved, so no socket is opened.
"""

import gzip
import json
import logging
import os
import sys
import tempfile
import zipfile
from importlib.metadata import version
from pathlib import Path

import pytest
import time_machine

from dashboard.commands.startup import open_installation

STORED = Path(__file__).with_name("stored")
KEY = "a key for tests only, which guards nothing but the made-up secrets in the stored installations"


def store(scratch):
    for name in [name for name in os.environ if name.startswith("LONGWATCH_")]:
        del os.environ[name]
    os.environ.update(LONGWATCH_DATA_DIR=str(scratch), LONGWATCH_SECRET_KEY=KEY, LONGWATCH_ALLOWED_HOSTS="testserver")
    open_installation(quietly=True)
    logging.disable(logging.WARNING)
    from django.apps import apps
    from django.db import connection

    from tasks_app.upkeep import archive
    from tests.release.story import told
    from tests.support.world import START, World

    with (
        time_machine.travel(START, tick=False) as clock,
        pytest.MonkeyPatch.context() as patches,
        told(World(clock, patches)) as facts,
        (scratch / "backup.zip").open("wb") as backup,
    ):
        facts["rows"] = {name: table.rows for name, table in archive.write(backup).tables.items() if table.rows}
        connection.cursor().execute("VACUUM INTO %s", [str(scratch / "copy")])
    ours = {model._meta.db_table for model in apps.get_app_config("tasks_app").get_models()}
    assert ours <= facts["rows"].keys(), f"story.py has to fill {sorted(ours - facts['rows'].keys())}"
    database = (scratch / "copy").read_bytes()
    for of_this_machine in (scratch, STORED.parents[2], Path.home(), sys.prefix, sys.base_prefix):
        assert str(of_this_machine).encode() not in database, of_this_machine

    (folder := STORED / version("longwatch")).mkdir(parents=True, exist_ok=True)
    (folder / "longwatch.sqlite3.gz").write_bytes(gzip.compress(database, mtime=0))
    with zipfile.ZipFile(folder / "folder.zip", "w", zipfile.ZIP_DEFLATED) as rest:
        for file in sorted([*scratch.glob("files/**/*"), *scratch.glob("sends/*"), *scratch.glob("*.claim")]):
            rest.write(file, file.relative_to(scratch))
    (folder / "backup.zip").write_bytes((scratch / "backup.zip").read_bytes())
    (folder / "facts.json").write_text(json.dumps({"key": KEY, **facts}, indent=1) + "\n")
    print(f"Stored {sum(facts['rows'].values())} rows of {len(facts['rows'])} tables in {folder}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        store(Path(folder))
