"""Plays backlogs against a provider that has limits, on a moved clock. Exits with 1 if Longwatch loses anything.

    python -m tests.benchmarks.limits [SCENARIO...] [--trace TRACE.csv] [--seed N] [--most-tasks N]

The last line is JSON, with every figure of each scenario.
"""

import json
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import click

from tests.benchmarks import trace
from tests.benchmarks.limits.alone import play_alone
from tests.benchmarks.limits.figures import FAULTS
from tests.benchmarks.limits.scenarios import scenarios

COLUMNS = {
    "tasks": "Tasks",
    "orders_lost": "Orders lost",
    "results_lost": "Results lost",
    "paid_twice": "Paid twice",
    "uncertain": "Uncertain",
    "calls_a_task": "Calls a task",
    "mean_wait": "Mean wait",
    "slow_wait": "95th",
    "over_the_least": "Over the least",
    "most_passed": "Passed by",
}


@click.command(help=__doc__.splitlines()[0])
@click.argument("names", nargs=-1, type=click.Choice(list(scenarios(0))))
@click.option("--trace", "path", type=click.Path(path_type=Path), help="Take the image jobs' durations from this.")
@click.option("--seed", type=int, default=1, show_default=True)
@click.option("--most-tasks", type=click.IntRange(1), help="Cut each scenario down to this many, for a quick look.")
def main(names, path, seed, most_tasks):
    known = scenarios(seed, _durations_in(path) if path else None)
    chosen = {name: known[name].cut_to(most_tasks) if most_tasks else known[name] for name in names or known}
    print(f"{'':18}" + "  ".join(COLUMNS.values()), flush=True)
    results = {}
    with ProcessPoolExecutor(max_tasks_per_child=1) as pool:
        for name, found in zip(chosen, pool.map(partial(play_alone, seed=seed), chosen.values()), strict=True):
            results[name] = found
            cells = [f"{'-' if found[key] is None else found[key]:>{len(title)}}" for key, title in COLUMNS.items()]
            print(f"{name:18}" + "  ".join(cells), flush=True)
    print(json.dumps(results))
    ours = [found for name, found in results.items() if not chosen[name].client_threads]
    sys.exit(any(found[fault] for found in ours for fault in FAULTS))


def _durations_in(path):
    try:
        rows, _ = trace.read(path)
    except trace.BadTrace as error:
        raise click.BadParameter(str(error), param_hint="--trace") from None
    if durations := [row["seconds"] for row in rows if row["status"] == "succeeded"]:
        return durations
    raise click.BadParameter(f"{path} has no task that succeeded.", param_hint="--trace")


if __name__ == "__main__":
    main()
