"""Fills an installation with watched tasks, through the engine itself but many to a transaction."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.benchmarks.fastprovider import DEFINITION

PROVIDER = "benchmark"


def add_tasks_in_flight(app, provider_url, count, profile=None, spread=0):
    """With `spread`, they are already at their profile's longest wait, and fall due evenly over that many seconds."""
    run_in(app, __name__, provider_url, count, profile, spread)


def run_in(app, module, *arguments):
    """Runs a module's `main` in a process that has this installation's database."""
    code = (
        "import json, sys; from dashboard.commands.startup import open_installation; open_installation();"
        f"from {module} import main; main(*json.loads(sys.argv[1]))"
    )
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-c", code, json.dumps(arguments)], env=app.environment, cwd=root, check=True)


def main(provider_url, count, profile, spread):
    from django.db import connection

    from tasks_app.config import saving
    from tasks_app.models import Task
    from tasks_app.providers import names
    from tasks_app.rules.roles import COMMAND_LINE
    from tasks_app.tasks import create
    from tasks_app.tasks.transaction import open_transaction

    if profile:
        saving.save_profile(COMMAND_LINE, PROVIDER, profile)
    saving.save_provider(COMMAND_LINE, PROVIDER, DEFINITION | {"base_url": provider_url})
    provider = names.provider_named(PROVIDER)
    version = names.profile_named(PROVIDER if profile else "runbook").current()
    with open_transaction([provider.pk]) as tx:
        for earlier in tx.load(Task.objects.filter(provider=provider, due_at__isnull=False)):
            earlier.due_at = earlier.alarm_at = None
        tasks = [
            Task(provider=provider, profile_version=version, provider_task_id=f"tk-{os.urandom(13).hex()}")
            for _ in range(count)
        ]
        for task in tasks:
            create.store(tx, task, None, [])
        if spread:
            start = datetime.now(UTC) + timedelta(seconds=5 + count / 2500)
            for number, task in enumerate(tasks):
                task.status, task.raw_status, task.waits = "running", "handling", 20
                task.due_at = start + timedelta(seconds=spread * number / count)
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("ANALYZE")
