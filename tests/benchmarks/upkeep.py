"""How long a batch of retention or erasure takes among many tasks, and what a backup and a restore cost.

python -m tests.benchmarks.upkeep [TASKS]
python -m tests.support.postgres python -m tests.benchmarks.upkeep [TASKS]
"""

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

from tests.support.installation import COMMAND
from tests.support.postgres import new_database

BATCHES = 15
WORDS = ["queued", *["running"] * 8, "succeeded"]


def add_tasks(count):
    """Succeeded a year ago, each with an input and ten reads that have three different bodies."""
    from django.db import connection, transaction
    from django.utils import timezone

    from tasks_app.engine import configure, intake
    from tasks_app.models import Call, Payload, Task
    from tasks_app.rules.roles import COMMAND_LINE

    read = {"url": "/jobs/{id}", "status": "body.status"}
    configure.save_provider(COMMAND_LINE, "acme", {"base_url": "http://127.0.0.1:9", "read": read})
    first, _ = intake.take(COMMAND_LINE, intake.Order("acme", provider_task_id="first"))
    shared = {"provider": first.provider, "profile_version": first.profile_version, "status": "succeeded"}
    began = timezone.now() - timedelta(days=365)
    for start in range(0, count, 1000):
        ends = [began + timedelta(seconds=number) for number in range(start, min(start + 1000, count))]
        with transaction.atomic():
            tasks = Task.objects.bulk_create(
                Task(ended_at=at, reads=len(WORDS), created_by="token:shop", **shared) for at in ends
            )
            texts = {word: json.dumps({"status": word, "echo": "a red kite " * 30}) for word in {*WORDS, "input"}}
            Payload.objects.bulk_create(
                Payload.of(task.pk, "reply", text, private=True) for task in tasks for text in texts.values()
            )
    with connection.cursor() as cursor:
        for word, group in itertools.groupby(WORDS):
            repeats = " UNION ALL ".join(["SELECT 1"] * len(list(group)))
            cursor.execute(
                f"INSERT INTO {Call._meta.db_table} (task_id, attempt, kind, cause, sent_at, returned_at, http_status,"
                " outcome, raw_status, error, body_id) SELECT task_id, 1, 'read', 'schedule', %s, %s, 200, %s, %s, '',"
                f" id FROM {Payload._meta.db_table} CROSS JOIN ({repeats}) repeats WHERE text = %s",
                [began, began, word, word, texts[word]],
            )
        if connection.vendor == "postgresql":
            cursor.execute("VACUUM ANALYZE")  # as autovacuum would have


def time_batches(name, batch):
    times, used = [], time.process_time()
    for _ in range(BATCHES):
        started = time.perf_counter()
        assert batch()
        times.append((time.perf_counter() - started) * 1000)
    cpu = (time.process_time() - used) * 1000 / BATCHES
    print(f"A batch of {name}: median {statistics.median(times):.0f} ms, slowest {max(times):.0f}, CPU {cpu:.0f}")


def time_command(*arguments, **environment):
    started = time.perf_counter()
    process = subprocess.Popen([COMMAND, *arguments], env=os.environ | environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    seconds, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    print(f"{arguments[0]}: {seconds:.0f} s, CPU {cpu:.0f} s, at most {usage.ru_maxrss / 1024:.0f} MB", flush=True)


def run(count, folder, server):
    from django.db import connection

    from tasks_app.engine import tokens
    from tasks_app.models import Retention
    from tasks_app.rules.roles import COMMAND_LINE
    from tasks_app.upkeep import deleting, erasure, retention, thinning

    add_tasks(count)
    print(f"{count:,} tasks and {count * len(WORDS):,} reads on {connection.vendor}, load {os.getloadavg()[0]:.1f}")
    time_batches("thinning", thinning.thin_some)
    retention.set_policy(COMMAND_LINE, Retention(succeeded_days=90))
    time_batches("deleting", lambda: deleting.delete_some("succeeded"))
    tokens.create_token(COMMAND_LINE, "shop", "client")
    asked = erasure.preview(COMMAND_LINE, "token", ["shop"])
    time_batches("listing for an erasure", lambda: erasure._list_some(asked))
    time_batches("erasing", lambda: erasure._erase_some(asked))
    time_command("backup", file := folder / "backup.zip")
    print(f"The backup has {file.stat().st_size / 1e6:.0f} MB.")
    elsewhere = {"LONGWATCH_DATA_DIR": str(folder / "new"), "LONGWATCH_DATABASE_URL": server and new_database(server)}
    time_command("restore", file, **elsewhere)


if __name__ == "__main__":
    from dashboard.commands.startup import open_installation

    with tempfile.TemporaryDirectory() as data:
        os.environ["LONGWATCH_DATA_DIR"] = data
        if url := os.environ.get("LONGWATCH_DATABASE_URL", ""):
            os.environ["LONGWATCH_DATABASE_URL"] = new_database(url)
        open_installation()
        run(int(sys.argv[1]) if sys.argv[1:] else 100_000, Path(data), url)
