"""The Spend page, the lists behind its figures and the metrics, with many charges stored."""

import statistics
import sys
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

from tests.benchmarks.inflight import run_in
from tests.benchmarks.scale import measures

LOADS = 5


def run(app, options):
    run_in(app, f"{__package__}.charges", options.charges, options.days)
    app.start()
    year = f"since={datetime.now(UTC).date() - timedelta(days=365)}"
    pages = {
        "30 days": "/spend/",
        "a year": f"/spend/?{year}",
        "its tags, which follow": f"/spend/tags/?{year}",
        "a year of one tag": f"/spend/?{year}&tag=customer-42",
        "a year by model, as CSV": f"/spend/model.csv?{year}",
        **{
            f"the tasks of {name}": "/tasks/?" + urlencode({"only": f"spend:{year}&{condition}"})
            for name, condition in (("a year", ""), ("its waste", "heading=wasted"), ("one tag", "tag=customer-42"))
        },
        "metrics": "/metrics",
    }
    results = {}
    for name, path in pages.items():
        results[name] = statistics.median(measures.milliseconds_to_load(app, [path] * LOADS))
        print(f"{results[name]:6} ms  {name}", file=sys.stderr, flush=True)
    return {"charges": options.charges, "days": options.days, "median_ms": results}
