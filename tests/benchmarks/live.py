"""How soon a transition shows on an open page, and what a burst of them does to the tab.

python -m tests.benchmarks.live [TRANSITIONS [BURST]]
"""

import contextlib
import json
import os
import shutil
import sqlite3
import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime

from playwright.sync_api import sync_playwright
from websockets.sync.client import connect

from tests.browser.harness import Visits, session_cookies
from tests.browser.seeding import submit_many
from tests.support.installation import Installation, Stage
from tests.support.machine import wait_for
from tests.support.script import says, succeeds
from tests.support.server import ScriptedServer

OTHER_SOCKETS = 20
NOTE_CHANGES = """() => {
  const status = () => document.querySelector("main [data-status]").dataset.status;
  window.changes = [[status(), Date.now()]];
  new MutationObserver(() => status() === changes.at(-1)[0] || changes.push([status(), Date.now()]))
    .observe(document.body, { childList: true, subtree: true });
}"""
NOTE_STALLS = """() => {
  window.stalls = [0];
  new PerformanceObserver((list) => stalls.push(...list.getEntries().map((it) => it.duration)))
    .observe({ type: "longtask" });
}"""


def last_event_at(installation):
    """When its transaction took the lock, which is a little before the commit."""
    with contextlib.closing(sqlite3.connect(installation.database)) as database:
        [at] = database.execute("SELECT at FROM tasks_app_event ORDER BY id DESC LIMIT 1").fetchone()
    return datetime.fromisoformat(at).replace(tzinfo=UTC).timestamp()


def latency(stage, page, transitions):
    page.evaluate(NOTE_CHANGES)
    delays = []
    for word in ("queued", "running") * (transitions // 2):
        stage.script.job(1, says(word))
        while (change := page.evaluate("changes.at(-1)"))[0] != word:
            time.sleep(0.3)
        delays.append(change[1] - last_event_at(stage.installation) * 1000)
        time.sleep(0.5)
    page.close()
    p95 = statistics.quantiles(delays, n=20, method="inclusive")[-1]
    return f"median {statistics.median(delays):.0f} ms, 95th percentile {p95:.0f} ms, most {max(delays):.0f} ms"


def burst(stage, visit, size):
    stage.ok("POST", f"/providers/{stage.name}/pause", {"reads": True})
    stage.script.otherwise = succeeds()
    submit_many(stage, size)
    wait_for(lambda: not stage.ok("GET", "/tasks?status=pending&limit=1")["items"], seconds=600)
    page = visit("operator", "/tasks/")
    page.evaluate(NOTE_STALLS)
    stage.ok("POST", f"/providers/{stage.name}/pause", {"reads": False})
    started = time.time()
    page.locator("#status-succeeded", has_text=f"{size:,}").wait_for(timeout=600_000)
    ended = last_event_at(stage.installation)
    return (
        f"{size:,} transitions in {ended - started:.1f} s; the count was right {time.time() - ended:.1f} s later; "
        f"the tab's longest stall was {max(page.evaluate('stalls')):.0f} ms (0: none over 50)"
    )


def main(transitions=60, size=3000):
    with contextlib.ExitStack() as stack:
        installation = stack.enter_context(Installation(stack.enter_context(tempfile.TemporaryDirectory()))).start()
        stage = Stage(installation, stack.enter_context(contextlib.closing(ScriptedServer())))
        chromium = stack.enter_context(sync_playwright()).chromium.launch(executable_path=shutil.which("chromium"))
        visit = Visits(chromium, lambda: installation)
        task = stage.play(says("running"), profile={"deadline": 3600})
        stage.until(task, status="running")
        cookies = "; ".join(f"{it['name']}={it['value']}" for it in session_cookies(installation, "support"))
        for _ in range(OTHER_SOCKETS):
            options = {"origin": installation.url, "additional_headers": {"Cookie": cookies}, "close_timeout": 0}
            other = connect(f"ws://127.0.0.1:{installation.port}/live/", proxy=None, max_queue=None, **options)
            stack.enter_context(other).send(json.dumps({"rows": [task], "tasks": [task]}))
        print("A row of the list:", latency(stage, visit("operator", "/tasks/"), transitions))
        print("The task's page:", latency(stage, visit("operator", f"/tasks/{task}/"), transitions))
        print("A burst:", burst(stage, visit, size))
        print(f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores; console errors: {visit.errors}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
