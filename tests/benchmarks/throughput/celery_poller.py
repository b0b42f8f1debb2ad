"""The usual way: one self-rescheduling Celery task per poll, making Longwatch's writes to Longwatch's tables.

Everything is tuned in Celery's favour: no result backend, gossip or heartbeats; no countdown; urllib3 with kept-alive
connections; plain SQL on one open connection, with no ORM and none of Longwatch's rules.
"""

import hashlib
import json
import os
import sqlite3
from datetime import UTC, datetime
from functools import cache

import urllib3
from celery import Celery

from tests.benchmarks.fastprovider import SECRET

app = Celery(broker=os.environ.get("BENCHMARK_BROKER"))
app.conf.update(task_ignore_result=True, worker_prefetch_multiplier=4, broker_pool_limit=32)


@cache
def http():
    return urllib3.PoolManager(maxsize=1000, retries=False, timeout=10, headers={"authorization": f"Bearer {SECRET}"})


@cache
def database():
    connection = sqlite3.connect(os.environ["BENCHMARK_DATABASE"], timeout=60, isolation_level="IMMEDIATE")
    connection.execute("PRAGMA synchronous=FULL")  # Longwatch's default durability
    return connection


def now():
    return str(datetime.now(UTC).replace(tzinfo=None))


@app.task(name="poll")
def poll(task_id, url, last_body=None):
    sent_at = now()
    response = http().request("GET", url)
    word = json.loads(response.data)["data"]["status"]
    body = f"{task_id:016x}{hashlib.blake2b(response.data, digest_size=8).hexdigest()}"
    with database() as transaction:
        if body != last_body:
            transaction.execute(
                "INSERT OR IGNORE INTO tasks_app_payload (id, task_id, form, private, size, text)"
                " VALUES (?, ?, 'reply', 1, ?, ?)",
                [body, task_id, len(response.data), response.data.decode()],
            )
        transaction.execute(
            "INSERT INTO tasks_app_call"
            " (task_id, attempt, kind, cause, sent_at, returned_at, http_status, outcome, raw_status, error, body_id)"
            " VALUES (?, 1, 'read', 'schedule', ?, ?, ?, 'running', ?, '', ?)",
            [task_id, sent_at, now(), response.status, word, body],
        )
        transaction.execute(
            "UPDATE tasks_app_task SET raw_status = ?, reads = reads + 1, last_read_at = ?, due_at = ? WHERE id = ?",
            [word, now(), now(), task_id],
        )
    poll.delay(task_id, url, body)
