"""What a scrape of /metrics, and one look for alerts, cost on a big SQLite database.

python -m tests.benchmarks.metrics [TASKS]
"""

import os
import statistics
import sys
import tempfile
import time

import django

FLAGGED = 3000


def fill(tasks):
    from django.core.management import call_command
    from django.db import connection

    from tasks_app.engine import configure
    from tasks_app.models import PollingProfile, Provider, Task
    from tasks_app.rules.roles import COMMAND_LINE
    from tests.support.caller import DEFINITION

    call_command("migrate", verbosity=0)
    configure.add_built_in_profiles()
    configure.save_provider(COMMAND_LINE, "acme", DEFINITION | {"base_url": "http://127.0.0.1:9"})  # never called
    version = PollingProfile.objects.get(name="runbook").current()
    Task.objects.create(provider=Provider.objects.get(), profile_version=version, status="succeeded")
    columns = [f'"{field.column}"' for field in Task._meta.concrete_fields if field.name not in ("id", "uid")]
    with connection.cursor() as cursor:
        cursor.execute(
            "WITH RECURSIVE numbers(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM numbers WHERE n < %s)"
            f" INSERT INTO tasks_app_task (uid, {', '.join(columns)})"
            f" SELECT printf('lw_%%020d', n), {', '.join(columns)} FROM numbers, tasks_app_task WHERE id = 1",
            [tasks],
        )
    Task.objects.filter(pk__gt=tasks - FLAGGED).update(status="running", flags=8)


def processor_time(work):
    def once():
        began = time.process_time()
        work()
        return time.process_time() - began

    return f"{statistics.median(once() for _ in range(5)) * 1000:.0f} ms of processor time"


def main(tasks=1_000_000):
    with tempfile.TemporaryDirectory() as folder:
        os.environ.pop("LONGWATCH_DATABASE_URL", None)
        os.environ |= {"LONGWATCH_DATA_DIR": folder, "DJANGO_SETTINGS_MODULE": "dashboard.settings"}
        django.setup()
        from prometheus_client import generate_latest

        from tasks_app.notify.alerts.watch import Watch
        from tasks_app.notify.metrics import Figures

        fill(tasks)
        print(f"{tasks:,} tasks, {FLAGGED:,} of them flagged; the median of five")
        print("a scrape:", processor_time(lambda: generate_latest(Figures())))
        print("a look for alerts:", processor_time(Watch().look))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
