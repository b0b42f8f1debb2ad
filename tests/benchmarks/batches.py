"""What a large batch costs its caller, the reads of other tasks, and another caller at the same provider.

`python -m tests.benchmarks.batches [--rows 10000]`
"""

import argparse
import contextlib
import json
import statistics
import tempfile
import threading
import time
from datetime import datetime

from tests.benchmarks.fastprovider import DEFINITION, FastProvider
from tests.benchmarks.files.watching import Watch
from tests.benchmarks.frontdoor import Load, provider_at, web_process
from tests.support.installation import Installation, Stage
from tests.support.machine import wait_for

OTHER_TASKS = 200
EVERY_SECOND = {"initial_delay": 1, "multiplier": 1, "max_delay": 1, "jitter": 0.2, "deadline": 7200}
COST = {"by": "input.model", "prices": {"*": 0.05}, "units": "input.options.seconds"}


def sheet(rows):
    lines = (f'order-{n},kite-hd,"a red kite over a grey sea, at dawn, take {n}",{n % 8 + 1},720p' for n in range(rows))
    return "\n".join(["reference,model,prompt,options.seconds,options.size", *lines]).encode()


@contextlib.contextmanager
def another_caller(stage, figures):
    """Submits a task four times a second, and notes how long each takes to be answered, and then to be sent."""
    ended, answers, tasks = threading.Event(), [], []

    def keep_submitting():
        while not ended.wait(0.25):
            began = time.monotonic()
            tasks.append(stage.submit({"model": "kite-hd", "options": {"seconds": 1}}, role="operator"))
            answers.append(time.monotonic() - began)

    (thread := threading.Thread(target=keep_submitting)).start()
    yield
    ended.set()
    thread.join()
    wait_for(lambda: stage.get(tasks[-1])["submitted_at"], seconds=60)
    sent = [_seconds_between(stage.get(task), "created_at", "submitted_at") for task in tasks]
    for name, seconds in {"other caller answered": answers, "other caller sent": sent}.items():
        figures[f"{name}, median"], figures[f"{name}, worst"] = statistics.median(seconds), max(seconds)


def _seconds_between(task, earlier, later):
    return (datetime.fromisoformat(task[later]) - datetime.fromisoformat(task[earlier])).total_seconds()


def measured(app, stage, work):
    figures = {}
    with Watch(app) as watch, another_caller(stage, figures):
        load = Load(web_process(app))
        work()
        figures |= {"seconds": time.monotonic() - load.began, "processor seconds of the web process": load.seconds}
    figures |= {"reads late, median": watch.late(0.5), "reads late, worst": watch.late(1)}
    return {name: round(value, 2) for name, value in figures.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--calls-a-minute", type=int, default=1200, help="the provider's limit; 0 for none")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(prefix="longwatch-batches-") as folder,
        FastProvider() as server,
        Installation(folder) as app,
    ):
        others = Stage(app.start(), server)
        others.define(EVERY_SECOND, **DEFINITION)
        for number in range(OTHER_TASKS):
            others.watch(f"other-{number}")
        stage = provider_at(app, server, cost=COST, requests_per_minute=options.calls_a_minute or None)
        app.token("operator")
        batch = {}

        def store(rows=options.rows):
            headers = {"Content-Type": "text/csv", "Idempotency-Key": f"{rows} rows"}
            path = f"/batches?provider={stage.name}&tags=shop"
            batch.update(stage.ok("POST", path, sheet(rows), role="client", headers=headers))

        def follow():
            until = time.monotonic() + 5
            while time.monotonic() < until:
                stage.ok("GET", f"/batches/{batch['id']}?wait=1")

        store(1)  # so that code which is loaded on first use does not count
        figures = {"no batch": measured(app, stage, lambda: time.sleep(5)), "storing": measured(app, stage, store)}
        [(stored,)] = app.query(f"SELECT count(*) FROM tasks_app_task WHERE batch_id = '{batch['id']}'")
        assert stored == options.rows, f"{stored} tasks are stored"
        figures["while it waits"] = measured(app, stage, follow)
        figures["cancelling"] = measured(app, stage, lambda: stage.ok("POST", f"/batches/{batch['id']}/cancel"))
    for name, values in figures.items():
        print(f"{name:<16}" + "; ".join(f"{key}: {value}" for key, value in values.items()))
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
