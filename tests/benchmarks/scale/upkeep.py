"""What a backup, retention and an erasure cost, and how late they make the reads of the tasks in flight."""

import os
import time

from tests.benchmarks.fastprovider import FastProvider
from tests.benchmarks.inflight import add_tasks_in_flight, run_in
from tests.benchmarks.scale import crowd, measures
from tests.support.installation import Installation
from tests.support.machine import wait_for

IN_FLIGHT = 10_000
# Each chore, with a count of the tasks that it has dealt with.
CHORES = {
    "nothing": "SELECT 0",
    "thinning": "SELECT count(thinned_at) FROM tasks_app_task",
    "deleting": "SELECT -count(*) FROM tasks_app_task",
    "erasing": "SELECT count(erased_at) FROM tasks_app_task",
}


def run(app, options):
    run_in(app, f"{__package__}.pastyear", options.tasks)
    results, backup = {"tasks": options.tasks}, app.folder / "backup.zip"
    with FastProvider(delay=0.2, progress_every=0) as provider:
        add_tasks_in_flight(app, provider.url, IN_FLIGHT, crowd.PROFILE, spread=crowd.CAP)
        app.start()
        wait_for(provider.count, "the first reads")
        lateness = measures.Lateness(app)
        results["backup"] = _command(app, "backup", backup, meanwhile=lateness.look) | lateness.summary()
        for chore, count in CHORES.items():
            run_in(app, __name__, chore)
            lateness, done, started = measures.Lateness(app), app.query(count)[0][0], time.monotonic()
            while time.monotonic() - started < options.seconds:
                time.sleep(5)
                lateness.look()
            rate = (app.query(count)[0][0] - done) / (time.monotonic() - started)
            results[chore] = {"tasks_a_second": round(rate), **lateness.summary()}
        app.kill()
    (folder := app.folder / "restored").mkdir()
    with Installation(folder) as elsewhere:
        results["restore"] = _command(elsewhere, "restore", backup)
    return results | {"backup_mb": round(backup.stat().st_size / 1e6)}


def _command(app, name, path, meanwhile=lambda: None):
    started, process = time.monotonic(), app.spawn(name, str(path))
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        meanwhile()
        time.sleep(1)
    _, status, usage = ended
    assert status == 0, app.log()[-2000:]
    return {"seconds": round(time.monotonic() - started), "memory_mb": round(usage.ru_maxrss / 1024)}


def main(chore):
    """Starts one chore, and ends the one before."""
    from tasks_app.accounts import tokens
    from tasks_app.models import Retention, Task
    from tasks_app.rules.roles import COMMAND_LINE
    from tasks_app.upkeep import erasure, retention

    policy = Retention(routine_days=None)
    if chore == "nothing":
        retention.set_policy(COMMAND_LINE, policy)
        for first in range(0, Task.objects.count(), 500):
            Task.objects.filter(pk__range=(first, first + 499), ended_at__isnull=False).update(thinned_at=None)
    elif chore == "thinning":
        policy.routine_days = 30
    elif chore == "deleting":
        policy.succeeded_days = 90
    retention.set_policy(COMMAND_LINE, policy)
    if chore == "erasing":
        tokens.create_token(COMMAND_LINE, "shop", "client")
        erasure.start(COMMAND_LINE, erasure.preview(COMMAND_LINE, "token", ["shop"]), "A benchmark.")
