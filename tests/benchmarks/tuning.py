"""Loads a trace as stored evidence, as the `runbook` profile would have seen it, and runs the checklist on it.

    python -m tests.benchmarks.tuning TRACE.csv [--judge-from DATE] [--shuffles N] [--copies N]

The last line is JSON: the "sooner" and "cheaper" profiles, and the parameter values that failures follow.
"""

import json
import math
import os
import tempfile
import time
from datetime import UTC, timedelta
from pathlib import Path
from random import Random
from statistics import fmean, quantiles

import click

from dashboard.commands.startup import open_installation
from tests.benchmarks import trace

PROVIDER = {"base_url": "http://127.0.0.1:9", "read": {"url": "/jobs/{id}", "status": "body.status"}}  # never called


@click.command(help=__doc__.splitlines()[0])
@click.argument("path", metavar="TRACE.csv", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--judge-from", type=click.DateTime(), help="Also learn from the days before this, and judge on the rest."
)
@click.option("--shuffles", type=click.IntRange(0), default=0, help="Ask question 6 of this many shuffled outcomes.")
@click.option("--copies", type=click.IntRange(1), default=1, help="Load the trace this many times, end to end.")
def main(path, judge_from, shuffles, copies):
    try:
        rows, spellings = trace.read(path)
    except trace.BadTrace as error:
        raise click.ClickException(str(error)) from None
    with tempfile.TemporaryDirectory(prefix="longwatch-tuning-") as folder:
        os.environ["LONGWATCH_DATA_DIR"] = folder
        os.environ.pop("LONGWATCH_DATABASE_URL", None)
        open_installation()
        provider, jobs = load(rows, copies)
        if judge_from:
            judge(provider, jobs, judge_from.replace(tzinfo=UTC))
        if shuffles:
            shuffle(provider, shuffles)
        report = review(provider)
    for answer in report.answers:
        print(f"{answer.number}. {answer.question} {answer.verdict_label}: {answer.summary}")
        for proposal in answer.proposals:
            print(f"   {proposal.title}. {proposal.replay} {proposal.sureness}")
        for table in answer.tables:
            for row in [] if table.folded else table.rows:
                print(f"   {' | '.join(row.cells)} {row.note}")
    patterns = [
        {"parameter": trace.WORKLOAD if name == "workload" else name, "value": spellings.get((name, value), value)}
        for name, value in report.answers[5].patterns
    ]
    print(json.dumps({name: it.model_dump() for name, it in tuned(report).items()} | {"patterns": patterns}))


# Django is set up only once the temporary data folder is chosen, hence the imports inside the functions.


def load(rows, copies):
    from tasks_app.config.saving import save_provider
    from tasks_app.providers.names import provider_named
    from tasks_app.rules.roles import COMMAND_LINE
    from tests.support import past

    started = time.perf_counter()
    span = timedelta(days=(max(row["at"] for row in rows) - min(row["at"] for row in rows)).days + 2)
    jobs = [past.Job(**row | {"at": row["at"] - copy * span}) for copy in range(copies) for row in rows]
    save_provider(COMMAND_LINE, "trace", PROVIDER)
    past.store(provider := provider_named("trace"), jobs)
    print(f"Stored {len(jobs):,} tasks in {time.perf_counter() - started:.1f} s.")
    return provider, jobs


def review(provider, until=None):
    from tasks_app.models import Review
    from tasks_app.review import runs

    started = time.perf_counter()
    runs.run(row := Review.objects.create(provider=provider, until=until))
    report = runs.report_of(row)
    print(f"The checklist took {time.perf_counter() - started:.1f} s on {report.tasks:,} tasks.")
    return report


def tuned(report):
    """Where the checklist has nothing better to offer, that is `runbook` itself."""
    from tasks_app.review.questions.schedules import CHEAPER, SOONER
    from tasks_app.rules.profile import Profile

    offers = {it.title: {edit.key: edit.after for edit in it.edits} for it in report.answers[1].proposals}
    return {"sooner": Profile(**offers.get(SOONER, {})), "cheaper": Profile(**offers.get(CHEAPER, {}))}


def judge(provider, jobs, split):
    """By polling the later tasks' true durations, which the checklist never saw."""
    from tasks_app.rules.profile import Profile
    from tests.support import past

    later = [job.seconds for job in jobs if job.at >= split and math.isfinite(job.seconds)]
    if len(later) < 2 or all(job.at >= split for job in jobs):
        raise click.ClickException("--judge-from must leave finished tasks on both sides.")
    for name, profile in ({"runbook": Profile()} | tuned(review(provider, split))).items():
        random = Random(1)
        reads = [past.poll(profile, seconds, random) for seconds in later]
        waits = [times[-1] + past.REPLY_TIME - seconds for times, seconds in zip(reads, later, strict=True)]
        schedule = f"({profile.head_start:g}, {profile.initial_delay:g}, {profile.multiplier:g})"
        print(
            f"{name} {schedule} on {len(later):,} later tasks: {fmean(map(len, reads)):.2f} reads a task, "
            f"mean wait {fmean(waits):.2f} s, 95th percentile {quantiles(waits, n=20)[-1]:.1f} s."
        )


def shuffle(provider, times):
    import numpy as np

    from tasks_app.review.analysis.factors import factors_of
    from tasks_app.review.analysis.history import History
    from tasks_app.review.questions import checklist, inputs

    history = History(provider.tasks.all(), checklist.MOST_TASKS)
    factors, troubles, quiet = factors_of(history), inputs.troubles_of(history), 0
    for seed in range(times):
        order = np.random.default_rng(seed).permutation(history.size)
        shuffled = [it._replace(among=it.among[order], bad=it.bad[order]) for it in troubles]
        quiet += not inputs.search(factors, shuffled)[0]
    print(f"Question 6 found nothing in {quiet} of {times} shuffles of the outcomes.")


if __name__ == "__main__":
    main()
