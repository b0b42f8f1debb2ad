"""Many tasks in flight at the 30 s cap: how late their reads are, and what that costs in memory and on disk."""

import time

from tests.benchmarks.fastprovider import FastProvider
from tests.benchmarks.inflight import add_tasks_in_flight
from tests.benchmarks.scale import measures
from tests.support.machine import wait_for

# `runbook`, but for a deadline that outlasts the run, so that the pace never drops to that of follow-up reads.
PROFILE = {"deadline": 86400}
CAP = 30
SAMPLED = 10  # one task in this many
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
        memory, pages, late, planned = [], [], [], {}
        while (elapsed := time.monotonic() - started) < options.minutes * 60:
            late += _lateness(app, planned)
            memory.append(measures.memory_mb(app))
            pages += measures.milliseconds_to_load(app, PAGES)
            print(
                f"{elapsed:5.0f} s  {memory[-1]} MB  pages {pages[-3:]} ms  worst {max(late, default=0):.2f} s",
                flush=True,
            )
            time.sleep(10)
        reads, grown = provider.count() - reads, measures.database_bytes(app) - size
        elapsed = time.monotonic() - started
    quarter = max(len(memory) // 4, 1)
    return {
        "in_flight": options.tasks,
        "reads_a_second": round(reads / elapsed),
        "seconds_late": {
            name: round(measures.percentile(late, share), 2) for name, share in {"p50": 0.5, "p99": 0.99}.items()
        },
        "share_within_1_s": round(sum(seconds <= 1 for seconds in late) / len(late), 4),
        "pages_p95_ms": measures.percentile(pages, 0.95),
        "memory_mb": {
            "idle": idle,
            "first_quarter": max(memory[:quarter]),
            "last_quarter": max(memory[-quarter:]),
            "most": max(memory),
        },
        "bytes_a_repeated_read": round(grown / reads),
    }


def _lateness(app, planned):
    """Of the sampled reads since the last look. `planned` has each task's count of reads then, and its due time."""
    rows = app.query(f"SELECT id, reads, due_at, heard_at FROM tasks_app_task WHERE id % {SAMPLED} = 0")
    late = [
        measures.timestamp(sent_at) - measures.timestamp(planned[pk][1])
        for pk, reads, _, sent_at in rows
        if pk in planned and reads > planned[pk][0]
    ]
    planned |= {pk: (reads, due_at) for pk, reads, due_at, _ in rows}
    return late
