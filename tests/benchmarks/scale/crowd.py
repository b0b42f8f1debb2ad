"""Many tasks in flight at the 30 s cap: how late their reads are, and what that costs in memory and on disk."""

import time

from tests.benchmarks.fastprovider import FastProvider
from tests.benchmarks.inflight import PROVIDER, add_tasks_in_flight
from tests.benchmarks.scale import measures
from tests.support.machine import wait_for

# `runbook`, but for a deadline that outlasts the run, so that the pace never drops to that of follow-up reads.
PROFILE = {"deadline": 86400}
CAP = 30
PAGES = ["/", "/tasks/", "/tasks/?status=running"]


def run(app, options):
    app.start()
    measures.milliseconds_to_load(app, PAGES)
    time.sleep(5)
    idle = measures.memory_mb(app)
    app.process.terminate()
    app.process.wait()
    with FastProvider(delay=0.2, progress_every=0) as provider:
        add_tasks_in_flight(app, provider.url, options.tasks, PROFILE, spread=CAP)
        app.start()
        wait_for(lambda: provider.count() > options.tasks * 1.1, "every task's first read", 300)
        size, reads, started = measures.database_bytes(app), provider.count(), time.monotonic()
        memory, pages, writes, lateness = [], [], [], measures.Lateness(app)
        while (elapsed := time.monotonic() - started) < options.minutes * 60:
            lateness.look()
            memory.append(measures.memory_mb(app))
            pages += measures.milliseconds_to_load(app, PAGES)
            writes.append(_milliseconds_to_take_a_task(app, f"new-{len(writes)}"))
            worst = max(lateness.seconds, default=0)
            print(f"{elapsed:5.0f} s  {memory[-1]} MB  pages {pages[-3:]} ms  worst {worst:.2f} s", flush=True)
            time.sleep(10)
        reads, grown = provider.count() - reads, measures.database_bytes(app) - size
        elapsed = time.monotonic() - started
    quarter = max(len(memory) // 4, 1)
    return {
        "in_flight": options.tasks,
        "reads_a_second": round(reads / elapsed),
        **lateness.summary(),
        "new_task_p95_ms": measures.percentile(writes, 0.95),
        "pages_p95_ms": measures.percentile(pages, 0.95),
        "memory_mb": {
            "idle": idle,
            "by_quarter": [max(memory[start : start + quarter]) for start in range(0, 4 * quarter, quarter)],
            "most": max(memory),
        },
        "bytes_a_repeated_read": round(grown / reads),
    }


def _milliseconds_to_take_a_task(app, provider_task_id):
    """A write, which waits for the poller's lock."""
    answer = app.api("POST", "/tasks", {"provider": PROVIDER, "provider_task_id": provider_task_id}, role="operator")
    return round(answer.raise_for_status().elapsed.total_seconds() * 1000)
