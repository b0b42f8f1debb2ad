"""Many large inputs at once: the web process's memory, and how long small work waits meanwhile.

`python -m tests.benchmarks.large [CALLERS] [MIB]`
"""

import base64
import json
import os
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.support.installation import Installation, Stage
from tests.support.machine import wait_for
from tests.support.script import Answer, says
from tests.support.server import ScriptedServer

MIB = 1024 * 1024
SLOW_SUBMIT = 5  # seconds that the provider of the large inputs takes to accept one


def main(callers=10, mib=30):
    slow, quick = ScriptedServer(), ScriptedServer()
    slow.on("POST /jobs", lambda request: Answer(202, {"id": os.urandom(8).hex()}, delay=SLOW_SUBMIT))
    slow.otherwise = quick.otherwise = says("running")
    with tempfile.TemporaryDirectory() as folder, Installation(folder) as app:
        large, small = Stage(app.start(), slow), Stage(app, quick)
        for stage in (large, small):
            stage.define({"submit_timeout": 60, "initial_delay": 60, "max_delay": 60})
        large.ok("POST", f"/providers/{large.name}/pause", {"submits": True})
        image = base64.b64encode(os.urandom(mib * MIB * 3 // 4)).decode()
        order = json.dumps({"provider": large.name, "input": {"image": image}}).encode()
        (web,) = (process for process in app.processes() if "dashboard.processes.web" in process.cmdline())
        print(f"{callers} callers with {mib} MiB each. The web process starts at {megabytes(web)} MB.")

        crowd = Crowd(app, web, small.submit())
        tasks = crowd.run("submit", [("POST", "/tasks", order)] * callers)
        crowd.run("get", [("GET", f"/tasks/{task}", None) for task in tasks])
        crowd.run("long poll", [("GET", f"/tasks/{task}?wait=1", None) for task in tasks])
        crowd.run("cancel", [("POST", f"/tasks/{task}/cancel", {}) for task in tasks])
        crowd.run("resubmit", [("POST", f"/tasks/{task}/resubmit", {"reason": "again"}) for task in tasks])

        large.ok("POST", f"/providers/{large.name}/pause", {"submits": False})
        wait_for(lambda: slow.submits, "the first large submit")
        began = time.monotonic()
        small.submit()
        wait_for(lambda: len(quick.submits) == 2, "the small submit", 600)
        print(f"A small submit reached another provider after {quick.submits[1].at - began:.2f} s.")
    slow.close()
    quick.close()


def megabytes(process):
    return process.memory_info().rss // 10**6


class Crowd:
    def __init__(self, app, web, small_task):
        self.app, self.web, self.small_task = app, web, small_task

    def run(self, name, requests):
        """Makes the requests at once, beside one small one after another, and returns the ids in their answers."""
        self.codes, self.peak, waits, began = Counter(), 0, [], time.monotonic()
        with ThreadPoolExecutor(len(requests) + 1) as pool:
            calls = [pool.submit(self._call, *request) for request in requests]
            pool.submit(self._watch_memory, calls)
            while not all(call.done() for call in calls):
                response = self.app.api("GET", f"/tasks/{self.small_task}")
                waits.append(response.raise_for_status().elapsed.total_seconds())
                time.sleep(0.05)
        print(
            f"{name:<10}{time.monotonic() - began:5.1f} s, peak {self.peak:5} MB, then {megabytes(self.web):5} MB;"
            f" a small request: median {statistics.median(waits):.2f} s, worst {max(waits):.2f} s; {dict(self.codes)}"
        )
        return [task for call in calls if (task := call.result())]

    def _call(self, method, path, body):
        """Comes back when told to. Only the start of the answer is kept, since the callers share one process."""
        headers = {"Authorization": f"Bearer {self.app.token('admin')}"}
        content = {"content": body} if isinstance(body, bytes) else {"json": body}
        while True:
            with self.app.http.stream(method, f"/api/v1{path}", headers=headers, timeout=600, **content) as response:
                starts = [chunk[:64] for chunk in response.iter_raw()]
            self.codes[response.status_code] += 1
            if "Retry-After" not in response.headers:
                return starts[0].split(b'"')[3].decode() if response.is_success else None
            time.sleep(int(response.headers["Retry-After"]))

    def _watch_memory(self, calls):
        while not all(call.done() for call in calls):
            self.peak = max(self.peak, megabytes(self.web))
            time.sleep(0.01)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
