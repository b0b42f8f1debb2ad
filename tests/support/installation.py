"""The real `longwatch` command, with a data folder of its own."""

import contextlib
import itertools
import os
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import psycopg

from tests.support import fence
from tests.support.caller import Caller
from tests.support.machine import free_port, wait_for
from tests.support.postgres import new_database

COMMAND = str(Path(sys.executable).with_name("longwatch"))
PASSWORD = "correct-horse-battery"
QUICK = {
    "initial_delay": 0.2,
    "max_delay": 0.4,
    "jitter": 0,
    "deadline": 120,
    "read_timeout": 5,
    "submit_timeout": 10,
    "follow_up_interval": 1,
    "follow_up_for": 60,
    "not_found_grace": 1,
    "result_grace": 1,
    "retry_delay": 0.2,
}
_PROJECT = Path(__file__).parents[2]
# Without its bytecode, which an installed Longwatch has, each process would compile the product again.
_NOT_INHERITED = ("LONGWATCH", "DJANGO", "PYTHONDONTWRITEBYTECODE")

# No test calls a public host, and each process would load the certificates of all their authorities several times.
_TRUSTING_NOBODY = {"SSL_CERT_FILE": "", "SSL_CERT_DIR": str(Path(__file__).parent)}


def person_name(role):
    return f"the-{role}"


def _has_ended(process):
    """A process shows as a zombie once its first thread has ended, but its sockets stay open until its last has."""
    return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1


class Installation:
    """On SQLite, unless the tests themselves run on PostgreSQL: then it gets a new database on that server."""

    def __init__(self, folder, **environment):
        if (server := os.environ.get("LONGWATCH_DATABASE_URL")) and "LONGWATCH_DATABASE_URL" not in environment:
            environment["LONGWATCH_DATABASE_URL"] = new_database(server)
        self.folder, self.port = Path(folder), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.database = self.folder / "data" / "longwatch.sqlite3"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        self.environment = (
            inherited | _TRUSTING_NOBODY | {"LONGWATCH_DATA_DIR": str(self.folder / "data")} | environment
        )
        # It speaks plain HTTP on loopback, so loading certificates would be time lost.
        self.http = httpx.Client(
            base_url=self.url, timeout=60, headers={"Connection": "close"}, trust_env=False, verify=False
        )
        self.process, self._started, self.tokens, self.people = None, [], {}, set()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()
        self.http.close()
        fence.require_unbroken()

    def spawn(self, *arguments, **options):
        with (self.folder / "log").open("ab") as log:
            process = subprocess.Popen(
                [COMMAND, *arguments],
                env=fence.around_processes(self.environment),
                cwd=self.folder,
                start_new_session=True,
                **{"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log} | options,
            )
        self._started.append(process)
        return process

    def start(self, *options, **popen):
        self.process = self.spawn("serve", "--port", str(self.port), *options, **popen)
        wait_for(self.is_healthy, lambda: f"/healthz; the log ends: {self.log()[-2000:]}", 90)
        return self

    def is_healthy(self):
        assert self.process.poll() is None, self.log()[-2000:]
        with contextlib.suppress(httpx.TransportError):
            return self.http.get("/healthz").status_code == 200
        return False

    def processes(self):
        """All that this installation has started and that still run, orphans too."""
        groups, found = {process.pid for process in self._started}, []
        for process in psutil.process_iter():
            with contextlib.suppress(ProcessLookupError, psutil.NoSuchProcess):
                if os.getpgid(process.pid) in groups and not _has_ended(process):
                    found.append(process)
        return found

    def children(self, module):
        """Its processes that run this module of dashboard.processes."""
        found = []
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                found += [process] if f"dashboard.processes.{module}" in process.cmdline() else []
        return found

    def kill(self):
        for process in self._started:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        wait_for(lambda: not self.processes(), "its processes to end")
        self._started.clear()

    @property
    def on_postgres(self):
        return bool(self.environment.get("LONGWATCH_DATABASE_URL"))

    def query(self, sql):
        """For what the API does not show. Tables are named as Django names them."""
        if self.on_postgres:
            connection = psycopg.connect(self.environment["LONGWATCH_DATABASE_URL"], autocommit=True)
        else:
            connection = sqlite3.connect(self.database, timeout=30, isolation_level=None)
        with contextlib.closing(connection):
            return connection.execute(sql).fetchall()

    def worker(self):
        """The newest cluster that is polling: its name, and the pid of its poller."""
        rows = self.query("SELECT name, pid FROM tasks_app_station WHERE beat_at IS NOT NULL ORDER BY id DESC")
        return tuple(rows[0]) if rows else (None, None)

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def cli(self, *arguments, stdin=""):
        options = {"env": self.environment, "cwd": self.folder, "capture_output": True, "text": True, "timeout": 120}
        return subprocess.run([COMMAND, *arguments], input=stdin, check=False, **options)

    def python(self, *arguments):
        """Runs Python with this installation's settings, and returns what it printed."""
        environment = self.environment | {"DJANGO_SETTINGS_MODULE": "dashboard.settings"}
        options = {"env": environment, "cwd": _PROJECT, "capture_output": True, "text": True}
        done = subprocess.run([sys.executable, *arguments], check=False, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def token(self, role, name=None):
        if (name := name or role) not in self.tokens:
            made = self.cli("token", "create", name, "--role", role)
            assert made.returncode == 0, made.stderr
            self.tokens[name] = made.stdout.split()[-1]
        return self.tokens[name]

    def user(self, role):
        """The name of a person with this role, whose password is PASSWORD."""
        if (name := person_name(role)) not in self.people:
            made = self.cli("user", "create", name, "--role", role, stdin=PASSWORD)
            assert made.returncode == 0, made.stderr
            self.people.add(name)
        return name

    def api(self, method, path, body=None, *, role="admin", token=None, headers=None):
        headers = {"Authorization": f"Bearer {token or self.token(role)}", **(headers or {})}
        content = {"content": body} if isinstance(body, bytes) else {"json": body}
        return self.http.request(method, f"/api/v1{path}", headers=headers, **content)


class Stage(Caller):
    """One test's own provider in an installation, which other tests may share."""

    profile = QUICK
    _numbers = itertools.count(1)

    def __init__(self, installation, server):
        self.installation, self.script, self.api = installation, server, installation.api
        self.name = f"provider-{next(self._numbers)}"

    def until(self, task, flag=None, **fields):
        seen = {}

        def arrived():
            seen.update(self.get(task))
            return all(seen[name] == value for name, value in fields.items()) and (not flag or flag in seen["flags"])

        wait_for(arrived, lambda: f"{flag or ''} {fields}, but the task is {seen['status']} {seen['flags']}")
        return seen
