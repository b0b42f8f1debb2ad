"""An erasure, judged by the files of a real server."""

import secrets
import subprocess

import environ
import psycopg
import pytest
from django.db import connection, connections

from dashboard.commands.startup import migrate
from tasks_app.db import postgresql_files
from tasks_app.db.schema import use_database
from tasks_app.models import Erasure
from tasks_app.upkeep import erasure
from tests.support.postgres import Postgres, new_database
from tests.support.script import succeeds
from tests.upkeep.test_erasure import PRIVATE, echoed, erase  # noqa: F401


@pytest.fixture(scope="module")
def server():
    with Postgres(durable=False) as server:
        yield server


@pytest.fixture
def url(world, server):
    """A database on that server, in place of the tests' own."""
    if connection.vendor != "postgresql":
        pytest.skip("runs with the tests on PostgreSQL")
    usual, url = connections.settings["default"], new_database(server.url)
    use_database(environ.Env.db_url_config(url))
    migrate()
    yield url
    use_database(usual)


def holding(server, url, text):
    """The tables and indexes in whose files the text is, and any other file of the server's but its log."""
    with psycopg.connect(url, autocommit=True) as session:
        session.execute("CHECKPOINT")
        names = dict(session.execute("SELECT pg_relation_filepath(oid), relname FROM pg_class").fetchall())
    search = ["grep", "-rlaF", "--exclude-dir=pg_wal", text]
    found = subprocess.run(search, cwd=server.data, capture_output=True, text=True, check=False).stdout.split()
    return {names.get(path, path) for path in found}


def test_nothing_is_left_in_the_servers_files(url, server, world, echoed, person, monkeypatch):  # noqa: F811
    world.script.otherwise = succeeds()
    world.submit({"prompt": PRIVATE + secrets.token_hex(9000)}, reference="Order-7")  # too random to be compressed
    world.submit({"prompt": "another customer's"})
    world.run(5)
    connection.cursor().execute("ANALYZE")
    before = holding(server, url, PRIVATE)
    assert {"tasks_app_payload", "task_error_code", "pg_statistic"} <= before
    assert any(name.startswith("pg_toast") for name in before)

    monkeypatch.setattr(postgresql_files, "LONGEST_WAIT_FOR_READERS", 0.3)
    with psycopg.connect(url) as backup:
        backup.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        backup.execute("SELECT 1")
        asked = erase(world, "reference", "Order-7", with_notes=True)
        assert "waits for older transactions" in person("admin").get(f"/erasures/{asked.pk}/").text
    monkeypatch.setattr(postgresql_files, "LONGEST_WAIT_FOR_READERS", 10)
    world.run(11)
    assert "Done" in person("admin").get("/erasures/").text
    assert holding(server, url, PRIVATE) == set()
    assert "tasks_app_payload" in holding(server, url, "another customer's")


def test_a_table_that_takes_too_long_is_let_go_and_left_to_compact(url, server, world, person, monkeypatch):
    world.define()
    world.script.otherwise = succeeds()
    task = world.submit({"prompt": "a-second-secret"})
    world.run(5)
    monkeypatch.setattr(postgresql_files, "LONGEST_LOCK", 0.05)
    with psycopg.connect(url, autocommit=True) as session:
        slow = "SELECT $1 WHERE pg_sleep(0.1) IS NOT NULL"
        session.execute(f"CREATE FUNCTION slowly(bigint) RETURNS bigint IMMUTABLE LANGUAGE sql AS '{slow}'")
        session.execute("CREATE INDEX ON tasks_app_attempt (slowly(id))")
    erase(world, "id", task)
    assert "Needs compacting" in person("admin").get("/erasures/").text
    assert holding(server, url, "a-second-secret")
    erasure.compact()
    assert (Erasure.objects.get().rewritten, holding(server, url, "a-second-secret")) == (1, set())
