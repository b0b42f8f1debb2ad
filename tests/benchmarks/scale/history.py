"""Pages, lookups and throughput with a year of tasks stored, ten reads each."""

import statistics
import sys
import tempfile
from random import Random

from tests.benchmarks.inflight import run_in
from tests.benchmarks.scale import measures
from tests.benchmarks.throughput.contenders import longwatch_in
from tests.support.installation import Installation

LOADS, FEW_LOADS = 40, 4  # the latter for a page that is far past the target anyway
COLUMN = 500  # ids pasted at once


def run(app, options):
    run_in(app, f"{__package__}.pastyear", options.tasks)
    stored = measures.database_bytes(app)
    pages = time_pages(app.start(), options.tasks)
    app.process.terminate()
    app.process.wait()
    result = {"tasks": options.tasks, "megabytes": round(stored / 1e6), "p95_ms": pages}
    return result | {"reads_a_second": _throughput(app, options.seconds)} if options.seconds else result


def _throughput(app, seconds):
    with tempfile.TemporaryDirectory() as folder, Installation(folder) as empty:
        # In turns, so that a passing load on the machine falls on both.
        rates = [[longwatch_in(each, 0, seconds) for each in (empty, app)] for _ in range(2)]
    on_empty, on_full = map(statistics.mean, zip(*rates, strict=True))
    return {"empty": round(on_empty), "full": round(on_full), "ratio": round(on_full / on_empty, 2)}


def time_pages(app, count):
    picked = ", ".join(map(str, Random(0).sample(range(2, count + 1), COLUMN)))
    column = app.query(f"SELECT uid, provider_task_id, reference FROM tasks_app_task WHERE id IN ({picked})")
    ours, theirs, references = zip(*Random(0).sample(column, LOADS), strict=True)
    ((heavy,),) = app.query("SELECT uid FROM tasks_app_task ORDER BY id LIMIT 1")
    parts = {
        "the last 5 characters of an id": [it[-5:] for it in theirs],
        "8 characters from the middle": [it[8:16] for it in ours],
        "3 characters": [it[-3:] for it in ours],
        "a reference": references,
        "a URL": [f"https://api.example.com/v1/jobs/{it}/result" for it in theirs],
        "a part that every task has": ["lw_"],
        "an id that no task has": [it[::-1] for it in theirs],
        "2 characters that no task has": ["zq"],
    }
    pages = {
        "overview": ["/"],
        "list": ["/tasks/"],
        "list of one provider's failures": ["/tasks/?provider=video&status=failed"],
        "list by a rare raw word": ["/tasks/?raw_status=cancelled"],
        "list by the commonest raw word": ["/tasks/?raw_status=success"],
        "list by an error code": ["/tasks/?error_code=task_timeout"],
        "list by a tag": ["/tasks/?tag=customer-42"],
        "list by a workload": ["/tasks/?workload=large"],
        "task": [f"/tasks/{uid}/" for uid in ours],
        "task with 20,000 reads and a 30 MB result": [f"/tasks/{heavy}/"],
        **{f"lookup of {name}": [f"/lookup/?q={it}" for it in texts] for name, texts in parts.items()},
        **{f"API, {name}": [f"/api/v1/tasks?limit=20&q={it}" for it in texts] for name, texts in parts.items()},
        "metrics": ["/metrics"],
        "lookup of a column of 500 ids": [("/lookup/", {"q": "\r\n".join(row[1] for row in column)})],
    }
    results = {}
    for name, requests in pages.items():
        # The first load compiles the templates.
        (first,) = measures.milliseconds_to_load(app, requests[:1])
        times = measures.milliseconds_to_load(app, (requests * LOADS)[: LOADS if first < 500 else FEW_LOADS])
        results[name] = measures.percentile(times, 0.95)
        print(f"{results[name]:6} ms  {name}", file=sys.stderr, flush=True)
    return results
