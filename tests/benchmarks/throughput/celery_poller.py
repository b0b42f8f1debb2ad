"""The usual way: one self-rescheduling Celery task per poll, making Longwatch's writes to Longwatch's tables.

Everything is tuned in Celery's favour: no result backend, gossip or heartbeats; no countdown; urllib3 with kept-alive
connections; plain SQL on connections that stay open, with no ORM and none of Longwatch's rules.
"""

import hashlib
import json
import os
import sqlite3
from datetime import UTC, datetime
from functools import cache

import urllib3
from celery import Celery
from psycopg_pool import ConnectionPool

from tests.benchmarks.fastprovider import SECRET

app = Celery(broker=os.environ.get("BENCHMARK_BROKER"))
app.conf.update(task_ignore_result=True, worker_prefetch_multiplier=4, broker_pool_limit=32)

INSERT_PAYLOAD = """INSERT INTO tasks_app_payload (id, task_id, form, private, size, text)
    VALUES (?, ?, 'reply', true, ?, ?) ON CONFLICT DO NOTHING"""
INSERT_CALL = """INSERT INTO tasks_app_call
    (task_id, attempt, kind, cause, sent_at, returned_at, http_status, outcome, raw_status, error, body_id)
    VALUES (?, 1, 'read', 'schedule', ?, ?, ?, 'running', ?, '', ?)"""
UPDATE_TASK = "UPDATE tasks_app_task SET raw_status = ?, reads = reads + 1, last_read_at = ?, due_at = ? WHERE id = ?"


@cache
def http():
    return urllib3.PoolManager(maxsize=1000, retries=False, timeout=10, headers={"authorization": f"Bearer {SECRET}"})


class Sqlite:
    def __init__(self, path):
        self.connection = sqlite3.connect(path, timeout=60, isolation_level="IMMEDIATE")
        self.connection.execute("PRAGMA synchronous=FULL")  # Longwatch's default durability

    def write(self, statements):
        with self.connection:
            for sql, values in statements:
                self.connection.execute(sql, values)


class Postgres:
    def __init__(self, url):
        size = int(os.environ["BENCHMARK_CONNECTIONS"])
        self.pool = ConnectionPool(url, min_size=size, max_size=size, kwargs={"autocommit": True}, open=True)

    def write(self, statements):
        """As one statement, so in one round trip."""
        *earlier, last = (sql.replace("?", "%s") for sql, _ in statements)
        clauses = ", ".join(f"step{number} AS ({sql})" for number, sql in enumerate(earlier))
        with self.pool.connection() as connection:
            connection.execute(f"WITH {clauses} {last}", [value for _, values in statements for value in values])


@cache
def database():
    where = os.environ["BENCHMARK_DATABASE"]
    return Postgres(where) if where.startswith("postgres") else Sqlite(where)


def now():
    return str(datetime.now(UTC).replace(tzinfo=None))


@app.task(name="poll")
def poll(task_id, url, last_body=None):
    sent_at = now()
    response = http().request("GET", url)
    word = json.loads(response.data)["data"]["status"]
    body = f"{task_id:016x}{hashlib.blake2b(response.data, digest_size=8).hexdigest()}"
    statements = [
        (INSERT_CALL, [task_id, sent_at, now(), response.status, word, body]),
        (UPDATE_TASK, [word, now(), now(), task_id]),
    ]
    if body != last_body:
        statements.insert(0, (INSERT_PAYLOAD, [body, task_id, len(response.data), response.data.decode()]))
    database().write(statements)
    poll.delay(task_id, url, body)
