"""Pages and throughput with a year of tasks stored, ten reads each."""

import statistics
import tempfile
from random import Random

from tests.benchmarks.inflight import run_in
from tests.benchmarks.scale import measures
from tests.benchmarks.throughput.contenders import longwatch_in
from tests.support.installation import Installation

LOADS = 40


def run(app, options):
    run_in(app, f"{__package__}.pastyear", options.tasks)
    stored = measures.database_bytes(app)
    pages = time_pages(app.start(), options.tasks)
    app.process.terminate()
    app.process.wait()
    with tempfile.TemporaryDirectory() as folder, Installation(folder) as empty:
        # In turns, so that a passing load on the machine falls on both.
        rates = [[longwatch_in(each, 0, options.seconds) for each in (empty, app)] for _ in range(2)]
    on_empty, on_full = map(statistics.mean, zip(*rates, strict=True))
    return {
        "tasks": options.tasks,
        "megabytes": round(stored / 1e6),
        "pages_p95_ms": pages,
        "reads_a_second": {"empty": round(on_empty), "full": round(on_full), "ratio": round(on_full / on_empty, 2)},
    }


def time_pages(app, count):
    picked = ", ".join(map(str, Random(0).sample(range(1, count + 1), LOADS)))
    tasks = app.query(f"SELECT uid, provider_task_id FROM tasks_app_task WHERE id IN ({picked})")
    pages = {
        "home": ["/"] * LOADS,
        "list": ["/tasks/"] * LOADS,
        "list of one provider's failures": ["/tasks/?provider=video&status=failed"] * LOADS,
        "task": [f"/tasks/{uid}/" for uid, _ in tasks],
        "lookup by the end of an id": [f"/lookup/?q={theirs[-5:]}" for _, theirs in tasks],
    }
    measures.milliseconds_to_load(app, [paths[0] for paths in pages.values()])  # templates are compiled on first use
    return {name: measures.percentile(measures.milliseconds_to_load(app, paths), 0.95) for name, paths in pages.items()}
