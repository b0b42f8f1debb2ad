"""python -m tests.benchmarks.chaos. Exits with 1 if any promise is broken."""

import argparse
import contextlib
import json
import os
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import httpx
import psutil

from tasks_app.rules.phase import Phase
from tasks_app.rules.statuses import Flag
from tests.benchmarks.chaos import sabotage
from tests.benchmarks.chaos.audit import audit, left_for_a_person
from tests.benchmarks.chaos.provider import CALLS_A_SECOND, KEEPS_RESULTS, MOST_RUNNING, TIMEOUT, UnreliableProvider
from tests.support.caller import DEFINITION, KEYED_SUBMIT
from tests.support.installation import Installation
from tests.support.limited import LIST
from tests.support.machine import wait_for

PROFILE = {"initial_delay": 1, "max_delay": 2, "read_timeout": TIMEOUT, "submit_timeout": TIMEOUT, "retry_delay": 1}
BODY = {"body": "{order: input.order, key: key}"}
# Longwatch is told the limits of one account, and has to find those of the others.
ACCOUNTS = {
    "keyed": {"submit": KEYED_SUBMIT | BODY, "max_running": MOST_RUNNING, "requests_per_minute": 60 * CALLS_A_SECOND},
    "plain": {"submit": DEFINITION["submit"] | BODY},
    "listing": {"submit": DEFINITION["submit"] | BODY, "list": LIST | {"key": "body.key"}},
}
SUBMITTERS, CLICKS_AT_ONCE = 4, 3
_PROJECT = Path(__file__).parents[3]


class Chaos:
    def __init__(self, app, provider, options):
        self.app, self.provider, self.options = app, provider, options
        self.random, self.acknowledged, self.recoveries = Random(options.seed), set(), {"one": [], "all": []}
        self.kills = self.clicks = self.downloads_killed = 0
        self.crashed = []
        self.finished = threading.Event()

    def run(self):
        self._configure()
        with ThreadPoolExecutor(SUBMITTERS + 2) as pool:
            try:
                submitters = [pool.submit(self._submit, first) for first in range(SUBMITTERS)]
                clickers = [pool.submit(self._click, Random(self.options.seed + number)) for number in range(2)]
                while self.kills < self.options.kills:
                    self._let_the_queue_shrink()
                    self._kill_something()
                for submitter in submitters:
                    submitter.result()
            finally:
                self.finished.set()
            for clicker in clickers:
                clicker.result()
        unsettled = f"status IN ('pending', 'queued', 'running') AND flags & {Flag.SUBMIT_UNCERTAIN.value} = 0"
        with contextlib.suppress(AssertionError):  # the audit names those that are left
            wait_for(lambda: not left_for_a_person(self.app, self.provider, "listing"), seconds=60)
        with contextlib.suppress(AssertionError):
            wait_for(lambda: not self.app.query(f"SELECT 1 FROM tasks_app_task WHERE {unsettled} LIMIT 1"), seconds=180)
        unsaved = "SELECT 1 FROM tasks_app_resultfile WHERE state <> 'kept' LIMIT 1"
        with contextlib.suppress(AssertionError):  # by then the provider has deleted them
            wait_for(lambda: not self.app.query(unsaved), seconds=self.provider.keeps_results + 10)

    def _configure(self):
        for name, values in {"manual": PROFILE, "automatic": PROFILE | {"auto_retry": True}}.items():
            self.app.api("PUT", f"/profiles/{name}", values).raise_for_status()
        for name, keys in ACCOUNTS.items():
            files = {"links": "result", "paths": [f"/{name}/files/*"], "origins": [self.provider.store.url]}
            definition = DEFINITION | keys | {"base_url": f"{self.provider.url}/{name}", "files": files}
            self.app.api("PUT", f"/providers/{name}", definition).raise_for_status()

    def _call(self, method, path, body=None, **options):
        """None if the answer was lost."""
        with contextlib.suppress(httpx.TransportError):
            response = self.app.api(method, path, body, **options)
            if response.status_code == 500:
                self.crashed.append(path)
            return response
        time.sleep(0.2)
        return None

    def _submit(self, first):
        """As a careful caller does: under an idempotency key, until there is an answer."""
        for order in range(first, self.options.tasks, SUBMITTERS):
            while order * self.options.kills >= (self.kills + 1) * self.options.tasks:
                if self.finished.wait(0.05):  # paced, so that the kills fall all through the run
                    return
            account, profile = list(ACCOUNTS)[order % 3], "automatic" if order // 3 % 3 == 0 else "manual"
            body = {"provider": account, "profile": profile, "reference": order, "input": {"order": order}}
            response = None
            while not (response and response.is_success) and not self.finished.is_set():
                response = self._call("POST", "/tasks", body, headers={"Idempotency-Key": str(order)})
            self.acknowledged.add(response.json()["id"])

    def _click(self, random):
        """Several people press Retry and Resubmit on one task at the same moment, whether or not it has failed."""
        with ThreadPoolExecutor(CLICKS_AT_ONCE) as people:
            while not self.finished.wait(0.1):
                listed = self._call("GET", f"/tasks?limit=10&status={random.choice(['failed'] * 3 + ['running'])}")
                if not (listed and listed.is_success and (tasks := listed.json()["items"])):
                    continue
                task = random.choice([task for task in tasks if not task["resubmitted_as"]] or tasks)["id"]
                paths = [f"/tasks/{task}/{random.choice(['retry', 'resubmit'])}" for _ in range(CLICKS_AT_ONCE)]
                for answer in people.map(lambda path: self._call("POST", path, {"reason": "chaos"}), paths):
                    self.clicks += 1
                    if answer and answer.is_success:
                        self.acknowledged.add(answer.json()["id"])

    def _let_the_queue_shrink(self):
        """Or the kills would be over while most of the orders still wait."""
        most = 2 * self.options.tasks / self.options.kills
        waiting = f"SELECT count(*) FROM tasks_app_task WHERE phase = '{Phase.WAITING}'"
        wait_for(lambda: self.app.query(waiting)[0][0] <= most, "the queue to move", 180 + most)

    def _kill_something(self):
        time.sleep(self.random.uniform(0.5, 2))
        worker, poller = self.app.worker()
        choice = self.random.random()
        with contextlib.suppress(psutil.NoSuchProcess):
            victim = psutil.Process(poller) if choice < 0.5 else self.random.choice(self.app.processes())
            if self.kills % 3 == 1:
                victim = self._busy_downloader() or victim
            everything = choice > 0.9 or victim.pid == self.app.process.pid
            if everything or victim in self.app.children("downloader"):
                self.downloads_killed += self._downloads_under_way()
            in_cluster = victim.pid == poller or victim in _cluster_of(poller)
            self.app.kill() if choice > 0.9 else victim.kill()
            self.kills += 1
            killed_at = time.monotonic()
            if everything:
                self.app.process.wait()
                self.app.start()
            if everything or in_cluster:
                wait_for(lambda: self.app.worker()[0] not in (worker, None), "a new poller", 120)
            wait_for(self.app.is_healthy, "/healthz", 120)
            self.recoveries["all" if everything else "one"].append(time.monotonic() - killed_at)

    def _downloads_under_way(self):
        return self.app.query("SELECT count(*) FROM tasks_app_resultfile WHERE lease <> ''")[0][0]

    def _busy_downloader(self):
        with contextlib.suppress(AssertionError):
            return wait_for(lambda: self._downloads_under_way() and self.app.children("downloader"), seconds=15)[0]
        return None


def _cluster_of(poller):
    parent = psutil.Process(poller).parent()
    return [parent, *parent.children(recursive=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=5000)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=int, default=KEEPS_RESULTS, help="seconds that results and their files last")
    parser.add_argument("--without", choices=sabotage.SAFEGUARDS, help="take a safeguard out; the run should then fail")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(prefix="longwatch-chaos-") as folder:
        if options.without:
            sabotage.copy_without(options.without, Path(folder))
        with (
            contextlib.closing(UnreliableProvider(Random(options.seed), options.keep)) as provider,
            Installation(folder, PYTHONPATH=os.pathsep.join([folder, str(_PROJECT)])) as app,
        ):
            chaos = Chaos(app.start(), provider, options)
            chaos.run()
            broken = audit(app, provider, chaos.acknowledged) | {"answered with a 500": chaos.crashed}
            figures = {
                "database": "postgresql" if app.on_postgres else "sqlite",
                "tasks": len(chaos.acknowledged),
                "kills": chaos.kills,
                "clicks": chaos.clicks,
                "calls": provider.calls,
                "faults": provider.faults,
                "over_the_cap": provider.over_the_cap,
                "over_the_rate": provider.over_the_rate,
                "jobs": len(provider.jobs),
                "files": app.query("SELECT count(*) FROM tasks_app_resultfile")[0][0],
                "store": provider.store.counts,
                "downloads_killed": chaos.downloads_killed,
                "uncertain": app.query(
                    f"SELECT count(*) FROM tasks_app_task WHERE flags & {Flag.SUBMIT_UNCERTAIN.value} > 0"
                )[0][0],
                "accepted_and_uncertain": {name: len(left_for_a_person(app, provider, name)) for name in ACCOUNTS},
                "found_by_key": app.query("SELECT count(*) FROM tasks_app_decision WHERE action = 'attach'")[0][0],
                "seconds_to_recover": {
                    killed: {
                        "kills": len(times),
                        "median": round(statistics.median(times), 1),
                        "worst": round(max(times), 1),
                    }
                    for killed, times in chaos.recoveries.items()
                    if times
                },
                "broken": sum(map(len, broken.values())),
            }
    for promise, culprits in broken.items():
        print(f"{len(culprits):5}  {promise}  {', '.join(map(str, culprits[:5]))}")
    print(json.dumps(figures))
    return 1 if figures["broken"] else 0


if __name__ == "__main__":
    sys.exit(main())
