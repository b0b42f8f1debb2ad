"""The real PgBouncer, with its default settings, before the PostgreSQL server that the tests run on."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from django.db import connection

from tests.support.installation import Stage
from tests.support.machine import free_port, is_listening, program, wait_for
from tests.support.script import succeeds

pytestmark = pytest.mark.skipif(connection.vendor != "postgresql", reason="PgBouncer needs PostgreSQL")
SETTINGS = """
import django; django.setup()
from tasks_app.db.statements import fetch_value
print(fetch_value("SHOW idle_in_transaction_session_timeout"), fetch_value("SHOW jit"))
"""


@contextmanager
def behind_pgbouncer(installation, *settings):
    direct, port = installation.environment["LONGWATCH_DATABASE_URL"], free_port()
    url = urlsplit(direct)
    command = [program("pgbouncer", f"/usr/sbin:{os.environ['PATH']}"), "--quiet", "pgbouncer.ini"]
    lines = [
        *("[databases]", f"* = host={url.hostname} port={url.port}", "[pgbouncer]"),
        *("listen_addr = 127.0.0.1", f"listen_port = {port}", "unix_socket_dir =", "auth_file = users", *settings),
    ]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "users").write_text(f'"{url.username}" "{url.password}"\n')
        (folder / "pgbouncer.ini").write_text("\n".join(lines))
        with subprocess.Popen(command, cwd=folder, user="nobody" if os.geteuid() == 0 else None) as process:
            try:
                wait_for(lambda: is_listening(port), "PgBouncer")
                installation.environment["LONGWATCH_DATABASE_URL"] = direct.replace(f":{url.port}/", f":{port}/")
                yield
            finally:
                installation.kill()
                process.kill()


def test_a_task_runs_through_session_mode_with_our_settings_in_force(ready_installation, server):
    with behind_pgbouncer(ready_installation, "pool_mode = session", "default_pool_size = 60"):
        assert ready_installation.python("-c", SETTINGS).split() == ["10s", "off"]
        stage = Stage(ready_installation.start(), server)
        stage.until(stage.play(succeeds()), status="succeeded")


def test_transaction_mode_is_refused_with_the_remedy(ready_installation):
    with behind_pgbouncer(ready_installation, "pool_mode = transaction"):
        for command in ("worker", "check"):
            refused = ready_installation.cli(command)
            assert (refused.returncode, "Set pool_mode = session" in refused.stderr) == (1, True), refused.stderr
