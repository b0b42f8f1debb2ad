"""How long lookup takes among a million tasks, and the page of a task with 20,000 reads and a 30 MB reply.

python -m tests.benchmarks.lookup [TASKS]
python -m tests.support.postgres python -m tests.benchmarks.lookup [TASKS]
"""

import json
import os
import statistics
import sys
import tempfile
import time
from datetime import timedelta

REPEATS = 7
READS = 20_000
REPLY_CHARACTERS = 30_000_000
HEX = {"sqlite": "lower(hex(randomblob(10)))", "postgresql": "substr(md5(random()::text), 1, 20)"}


def add_tasks(count):
    """Copies of one watched task, each with three keys: our id, a provider's id and an order number."""
    from django.db import connection

    from tasks_app.engine import configure, intake, searchindex
    from tasks_app.models import Task
    from tasks_app.rules.roles import COMMAND_LINE

    read = {"url": "/jobs/{id}", "status": "body.status"}
    configure.save_provider(COMMAND_LINE, "acme", {"base_url": "http://127.0.0.1:9", "read": read})
    first, _ = intake.take(COMMAND_LINE, intake.Order("acme", provider_task_id="first"))
    table, hexadecimal = Task._meta.db_table, HEX[connection.vendor]
    own = {"uid": f"'lw_' || {hexadecimal}", "provider_task_id": f"'job_' || {hexadecimal}"}
    own |= {"reference": "'order ' || (1000000 + n)", "status": "'succeeded'", "due_at": "NULL", "alarm_at": "NULL"}
    columns = [field.column for field in Task._meta.concrete_fields if not field.primary_key]
    with connection.cursor() as cursor:
        piece = "TRIGGER searchkey_added" if connection.vendor == "sqlite" else "INDEX searchkey_grams"
        cursor.execute(f"DROP {piece}")  # building it afterwards is many times quicker
        cursor.execute("DROP INDEX searchkey_whole")
        cursor.execute(
            f"WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})"
            f" INSERT INTO {table} ({', '.join(map(connection.ops.quote_name, columns))})"
            f" SELECT {', '.join(own.get(it, connection.ops.quote_name(it)) for it in columns)}"
            f" FROM numbers, (SELECT * FROM {table} LIMIT 1) original"
        )
        cursor.execute(
            f"INSERT INTO {searchindex.KEYS} (task_id, text) SELECT id, CASE kind WHEN 1 THEN uid WHEN 2"
            f" THEN provider_task_id ELSE reference END FROM {table} CROSS JOIN"
            f" (SELECT 1 AS kind UNION SELECT 2 UNION SELECT 3) kinds WHERE id > {first.pk} ORDER BY id"
        )
        searchindex.install()
        if connection.vendor == "postgresql":
            cursor.execute("VACUUM ANALYZE")  # as autovacuum would have
    return first


def add_reads(task):
    from tasks_app.models import Call, Payload, Task

    text = json.dumps({"status": "succeeded", "image": "x" * REPLY_CHARACTERS})
    body = Payload.of(task.pk, Payload.Form.REPLY, text, private=True)
    body.save()
    times = [task.created_at + timedelta(seconds=5 * number) for number in range(READS)]
    alike = {"attempt": 1, "kind": "read", "cause": "schedule", "http_status": 200, "outcome": "running", "body": body}
    Call.objects.bulk_create(Call(task=task, sent_at=at, returned_at=at, raw_status="running", **alike) for at in times)
    Task.objects.filter(pk=task.pk).update(status="succeeded", result=body, ended_at=times[-1], due_at=None)


def measure(name, request):
    times, used = [], time.process_time()
    for _ in range(REPEATS):
        started = time.perf_counter()
        response = request()
        times.append((time.perf_counter() - started) * 1000)
        assert response.status_code in (200, 302), response.status_code
    cpu = (time.process_time() - used) * 1000 / REPEATS
    print(f"{name:<50} median {statistics.median(times):5.0f}, slowest {max(times):5.0f}, CPU {cpu:5.0f}", flush=True)


def run(count):
    from django.db import connection
    from django.test import Client

    from tasks_app.models import Task, Token, User

    long_task = add_tasks(count)
    add_reads(long_task)
    client = Client(headers={"Host": "localhost"})
    client.force_login(User.objects.create(username="admin", role="admin"), "django.contrib.auth.backends.ModelBackend")
    token = Token(name="benchmark", role="support")
    bearer = {"Authorization": f"Bearer {token.new_secret()}"}
    token.save()
    client.get("/lookup/")  # loads the templates
    oldest = list(Task.objects.order_by("id")[1:501])
    old = oldest[0]
    texts = {
        "our whole id": old.uid,
        "the last 5 characters of an id": old.provider_task_id[-5:],
        "8 characters from the middle": old.uid[8:16],
        "3 characters": old.uid[-3:],
        "a reference": old.reference,
        "a URL": f"https://api.example.com/v1/jobs/{old.provider_task_id}/result",
        "a sentence": f"it ends in {old.provider_task_id[-7:]}.",
        "a part that every task has": "lw_",
        "a part that only the oldest 1% have": "order 100",
        "a missing id": "job_0123456789abcdef0123",
        "2 characters that no task has": "zq",
    }
    print(f"{count:,} tasks on {connection.vendor}, load average {os.getloadavg()[0]:.1f}. Milliseconds:")
    for name, text in texts.items():
        measure(f"/lookup/: {name}", lambda text=text: client.get("/lookup/", {"q": text}))
        measure(f"API: {name}", lambda text=text: client.get("/api/v1/tasks", {"q": text, "limit": 20}, headers=bearer))
    for name, start in (("whole ids", 0), ("endings", -8)):
        column = "\r\n".join(task.provider_task_id[start:] for task in oldest)
        measure(f"/lookup/: a column of 500 {name}", lambda column=column: client.post("/lookup/", {"q": column}))
    measure("a task's page", lambda: client.get(f"/tasks/{old.uid}/"))
    measure("a task's page, 20,000 reads and a 30 MB result", lambda: client.get(f"/tasks/{long_task.uid}/"))
    reply = f"/tasks/{long_task.uid}/calls/{long_task.calls.last().pk}/"
    measure("the start of a 30 MB reply", lambda: client.get(reply, headers={"HX-Request": "true"}))


if __name__ == "__main__":
    from dashboard.commands.startup import open_installation

    with tempfile.TemporaryDirectory() as folder:
        os.environ["LONGWATCH_DATA_DIR"] = folder
        if server := os.environ.get("LONGWATCH_DATABASE_URL"):
            from tests.support.postgres import new_database

            os.environ["LONGWATCH_DATABASE_URL"] = new_database(server)
        open_installation()
        run(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
