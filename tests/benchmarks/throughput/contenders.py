"""Each runs against a provider of its own, and gives the reads a second that the provider counted."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from celery import Celery

from tests.benchmarks.fastprovider import FastProvider
from tests.benchmarks.inflight import add_tasks_in_flight
from tests.support.installation import Installation
from tests.support.machine import free_port, is_listening, program, wait_for

TASKS = 4000
# Always due, so that only the poller sets the pace.
SATURATING = {"initial_delay": 0.1, "multiplier": 1, "max_delay": 0.1, "deadline": 86400}
WARM_UP = 6  # long enough for an extra reader to start
ROOT = Path(__file__).parents[3]
# The pool, its concurrency, and the number of worker processes.
CELERY_POOLS = [("prefork", 4, 1), ("prefork", 64, 1), ("gevent", 500, 1), ("gevent", 20, 2), ("gevent", 200, 2)]


@contextlib.contextmanager
def running(*command, **environment):
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "start_new_session": True, "cwd": ROOT}
    process = subprocess.Popen([*map(str, command)], env=os.environ | environment, **options)
    try:
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def steady_rate(provider, seconds):
    before = provider.count()
    wait_for(lambda: provider.count() > before + 100, "the first reads", 120)
    time.sleep(WARM_UP)
    return provider.rate(seconds)


def longwatch_in(app, delay, seconds, workers=1):
    """On whatever the installation already holds."""
    count_reads = "SELECT count(*) FROM tasks_app_call WHERE kind = 'read'"
    with FastProvider(delay) as provider:
        add_tasks_in_flight(app, provider.url, TASKS, SATURATING)
        before = app.query(count_reads)[0][0]
        started = [app.spawn("worker") for _ in range(workers)]
        rate = steady_rate(provider, seconds)
        for worker in started:
            worker.terminate()
        for worker in started:
            worker.wait()
        stored, counted = app.query(count_reads)[0][0] - before, provider.count()
    assert stored == counted, f"{stored} polls are stored, but the provider counted {counted}: {app.log()[-2000:]}"
    return rate


def longwatch(delay, seconds):
    with tempfile.TemporaryDirectory() as folder, Installation(folder) as app:
        return longwatch_in(app, delay, seconds)


def celery(delay, seconds, pool, concurrency, processes):
    port = free_port()
    broker = f"redis://127.0.0.1:{port}"
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        app = stack.enter_context(Installation(folder))
        database = app.environment.get("LONGWATCH_DATABASE_URL") or str(app.database)
        provider = stack.enter_context(FastProvider(delay))
        add_tasks_in_flight(app, provider.url, TASKS, SATURATING)
        redis = [program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", folder]
        stack.enter_context(running(*redis))
        wait_for(lambda: is_listening(port), "Redis")
        with Celery(broker=broker) as queue:
            for task_id, provider_task_id in app.query("SELECT id, provider_task_id FROM tasks_app_task"):
                queue.send_task("poll", [task_id, f"{provider.url}/v1/tasks/{provider_task_id}"])
        settings = {"BENCHMARK_BROKER": broker, "BENCHMARK_DATABASE": database}
        settings["BENCHMARK_CONNECTIONS"] = "1" if pool == "prefork" else "20"
        for number in range(processes):
            worker = [sys.executable, "-m", "celery", "--app", f"{__package__}.celery_poller", "worker"]
            worker += ["--pool", pool, "--concurrency", concurrency, "--hostname", f"worker{number}"]
            worker += ["--without-gossip", "--without-mingle", "--without-heartbeat"]
            stack.enter_context(running(*worker, **settings))
        rate = steady_rate(provider, seconds)
        stored = app.query("SELECT count(*) FROM tasks_app_call WHERE kind = 'read'")[0][0]
    assert stored >= rate * seconds, f"only {stored} polls are stored"
    return rate


def ceiling(delay, seconds, at_once):
    with (
        FastProvider(delay) as provider,
        running(sys.executable, "-m", f"{__package__}.ceiling", provider.url, at_once),
    ):
        return steady_rate(provider, seconds)
