"""python -m tests.benchmarks.throughput. The last line gives reads a second, as JSON."""

import argparse
import json
from functools import partial

from tests.benchmarks.throughput import contenders

LATENCIES = {"instant": 0, "200ms": 0.2}


def variants(delay):
    """Each contender's best counts."""
    return {
        "longwatch": {"longwatch worker": contenders.longwatch},
        "celery": {
            f"{pool}, {processes} x {concurrency}": partial(
                contenders.celery, pool=pool, concurrency=concurrency, processes=processes
            )
            for pool, concurrency, processes in contenders.CELERY_POOLS
            if not delay or concurrency >= 64  # a smaller pool only waits
        },
        "ceiling": {
            f"{at_once} at once": partial(contenders.ceiling, at_once=at_once)
            for at_once in ((1000, 2000) if delay else (50, 200))
        },
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="the length of each measurement")
    parser.add_argument("--only", nargs="+", choices=["longwatch", "celery", "ceiling"])
    options = parser.parse_args()
    results = {latency: {} for latency in LATENCIES}
    for latency, delay in LATENCIES.items():
        for contender, runs in variants(delay).items():
            for name, run in runs.items() if contender in (options.only or [contender]) else ():
                rate = round(run(delay, options.seconds))
                print(f"{latency:8} {contender:10} {name:20} {rate:6}", flush=True)
                results[latency][contender] = max(rate, results[latency].get(contender, 0))
    print(json.dumps(results))


if __name__ == "__main__":
    main()
