"""A PostgreSQL server of our own, on loopback.

`python -m tests.support.postgres [--no-fsync] COMMAND...` runs a command with LONGWATCH_DATABASE_URL pointing at one.
"""

import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from tests.support.machine import free_port, program, wait_for


class Postgres:
    def __init__(self, *, durable=True):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self._programs = Path(program("initdb", os.pathsep.join([*map(str, debian), os.environ["PATH"]]))).parent
        # Not the process's own temporary folder, which may be inside a data folder that only its owner can enter.
        self._folder, self._port = Path(tempfile.mkdtemp(prefix="longwatch-postgres-", dir="/tmp")), free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        self._password = secrets.token_hex(8)
        self._settings = {"listen_addresses": "127.0.0.1", "unix_socket_directories": "", "fsync": durable}
        self.data = self._folder / "data"
        self.url = f"postgres://longwatch:{self._password}@127.0.0.1:{self._port}/postgres"

    def __enter__(self):
        (self._folder / "password").write_text(self._password)
        if self._user:
            shutil.chown(self._folder, self._user)
        options = ["--username=longwatch", "--pwfile=password", "--auth=password", "--encoding=UTF8", "--no-sync"]
        assert self._spawn("initdb", *options, "--locale=C.UTF-8").wait() == 0, self._log()
        return self.start()

    def __exit__(self, *error):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        self.process = self._spawn(
            "postgres", f"--port={self._port}", *(f"--{k}={v}" for k, v in self._settings.items())
        )
        wait_for(self._answers, self._log)
        return self

    def stop(self, how=signal.SIGINT):
        """SIGQUIT is a crash: the next start has to recover."""
        self.process.send_signal(how)
        self.process.wait()

    def _spawn(self, name, *arguments):
        with (self._folder / "log").open("ab") as log:
            command = [self._programs / name, "-D", "data", *arguments]
            return subprocess.Popen(command, cwd=self._folder, user=self._user, stdout=log, stderr=log)

    def _answers(self):
        try:
            psycopg.connect(self.url).close()
        except psycopg.OperationalError:
            return False
        return True

    def _log(self):
        return (self._folder / "log").read_text()


def new_database(server_url, like=None):
    """The URL of a new database on that server: empty, or a copy of the one at the URL `like`."""
    name = f"longwatch_{secrets.token_hex(6)}"
    original = urlsplit(like).path.lstrip("/") if like else "DEFAULT"
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} TEMPLATE {original}")
    return urlsplit(server_url)._replace(path=f"/{name}").geturl()


if __name__ == "__main__":
    durable = sys.argv[1] != "--no-fsync"
    command = sys.argv[1 if durable else 2 :]
    with Postgres(durable=durable) as server:
        finished = subprocess.run(command, env=os.environ | {"LONGWATCH_DATABASE_URL": server.url}, check=False)
    sys.exit(finished.returncode)
