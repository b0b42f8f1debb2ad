"""What callers and the disk feel: taking tasks in, clients that wait, and an installation with nothing to do.

`python -m tests.benchmarks.frontdoor [intake] [backlog] [waits] [idle]`
"""

import argparse
import asyncio
import contextlib
import json
import os
import resource
import statistics
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import psutil
import uvloop

from tests.benchmarks.fastprovider import DEFINITION, FastProvider
from tests.support.installation import Installation, Stage

_SETTLING = 60  # seconds, in which the chores of a start come and go


class Client:
    """One kept-alive connection. It knows just enough HTTP, since it shares the cores with what is measured."""

    def __init__(self, app):
        self.port, self.token, self.streams = app.port, app.token("client"), None

    async def call(self, method, path, body=None, key=None):
        """Returns the status and the body."""
        reader, writer = self.streams = self.streams or await asyncio.open_connection("127.0.0.1", self.port)
        content = b"" if body is None else json.dumps(body).encode()
        head = [f"{method} /api/v1{path} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {self.token}"]
        head += [f"Content-Length: {len(content)}", *([f"Idempotency-Key: {key}"] if key else [])]
        writer.write("\r\n".join([*head, "", ""]).encode() + content)
        answer = (await reader.readuntil(b"\r\n\r\n")).lower()
        size = int(answer.partition(b"content-length:")[2].partition(b"\r\n")[0])
        return int(answer[9:12]), await reader.readexactly(size)

    async def submit(self, provider):
        name = os.urandom(8).hex()
        task_input = {"prompt": f"a red kite over a grey sea, take {name}", "seconds": 5, "size": "720p"}
        order = {"provider": provider, "input": task_input, "workload": "video", "reference": name, "tags": ["shop"]}
        return await self.call("POST", "/tasks", order, key=name)

    def close(self):
        if self.streams:
            self.streams[1].close()
        self.streams = None


class Load:
    """The share of a core that a process has used since this was made."""

    def __init__(self, process):
        self.process, self.began = process, time.monotonic()
        self.before = sum(process.cpu_times()[:2])

    @property
    def seconds(self):
        return sum(self.process.cpu_times()[:2]) - self.before

    @property
    def share(self):
        return self.seconds / (time.monotonic() - self.began)


def web_process(app):
    return next(process for process in app.processes() if "dashboard.processes.web" in process.cmdline())


def provider_at(app, server, **limits):
    stage = Stage(app, server)
    stage.ok("PUT", f"/profiles/{stage.name}", {"initial_delay": 600, "max_delay": 600, "deadline": 3600})
    definition = {**DEFINITION, "base_url": server.url, "profile": stage.name, **limits}
    stage.ok("PUT", f"/providers/{stage.name}", definition)
    return stage


async def intake(app, server, options, **limits):
    """Each client submits one task after another, and the poller sends them on meanwhile."""
    stage, codes, times = provider_at(app, server, **limits), Counter(), []

    async def keep_submitting(client):
        with contextlib.closing(client):
            while (began := time.monotonic()) < load.began + options.seconds:
                codes[(await client.submit(stage.name))[0]] += 1
                times.append(time.monotonic() - began)

    clients = [Client(app) for _ in range(options.clients)]
    load = Load(web_process(app))
    await asyncio.gather(*map(keep_submitting, clients))
    rate, cost = codes[201] / (time.monotonic() - load.began), load.seconds / len(times)
    [(stored, sent)] = app.query("SELECT count(*), count(accepted_at) FROM tasks_app_task")
    print(
        f"  {rate:.0f} tasks a second from {options.clients} clients, at {1000 * cost:.1f} ms of the web process each;"
        f" median {statistics.median(times):.3f} s, 99th percentile {statistics.quantiles(times, n=100)[98]:.3f} s,"
        f" worst {max(times):.3f} s; answers {dict(codes)}; {sent} sent on meanwhile"
    )
    assert stored == codes[201], f"{stored} tasks are stored"


async def backlog(app, server, options):
    """The same at a provider that runs five at once, so each answer has a position in a growing queue."""
    await intake(app, server, options, max_running=5)


async def waits(app, server, options):
    """Each client waits for a task of its own, and asks again when its time is up."""
    stage, others = provider_at(app, server, max_running=1), provider_at(app, server, requests_per_minute=2400)
    finished, *tasks = await _some_tasks(app, stage.name, options.waits + 1)
    stage.act(finished, "abandon", reason="to have a finished task")
    web, codes, probes = web_process(app), Counter(), []

    async def keep_waiting(task):
        with contextlib.closing(Client(app)) as client:
            status = 200
            while status == 200:
                try:
                    status, body = await client.call("GET", f"/tasks/{task}?wait={options.wait}")
                    codes[status if status == 200 else json.loads(body)["code"]] += 1
                except (OSError, asyncio.IncompleteReadError):
                    status = None
                    codes["dropped"] += 1

    async def probe():
        began = time.monotonic()
        with contextlib.closing(Client(app)) as client:
            status, _ = await client.call("GET", f"/tasks/{finished}?wait=60")
        probes.append(time.monotonic() - began if status == 200 else float("inf"))

    async def report(phase, going_on):
        """Has one more client wait for the finished task each second, while the phase lasts."""
        load, asked = Load(web), []
        probes.clear()
        while going_on(time.monotonic() - load.began):
            asked.append(asyncio.create_task(probe()))
            await asyncio.sleep(1)
        await asyncio.gather(*asked)
        print(
            f"  {phase}, {time.monotonic() - load.began:.0f} s: {load.share:.1%} of a core; a wait on a finished task:"
            f" median {statistics.median(probes):.3f} s, worst {max(probes):.3f} s; answers so far {dict(codes)}"
        )

    def is_arriving(elapsed):
        return (web.cpu_percent() > 5 or elapsed < 2) and elapsed < 120

    waiting = [asyncio.create_task(keep_waiting(task)) for task in tasks]
    await report(f"{options.waits} arrive at once", is_arriving)
    await report("They wait", lambda elapsed: elapsed < options.seconds)
    # The poller sends these on, so their events cost the web process only what its waits make of them.
    others.ok("POST", f"/providers/{others.name}/pause", {"submits": True})
    await _some_tasks(app, others.name, 40 * options.seconds)
    [(before,)] = app.query("SELECT count(*) FROM tasks_app_event")
    others.ok("POST", f"/providers/{others.name}/pause", {"submits": False})
    await report("Other tasks' events flow", lambda elapsed: elapsed < options.seconds)
    [(after,)] = app.query("SELECT count(*) FROM tasks_app_event")
    print(f"  That was {(after - before) / options.seconds:.0f} events a second.")
    if options.renewals:
        await report(f"They ask again each {options.wait} s", lambda elapsed: elapsed < options.wait)
    print(f"  The web process holds {web.memory_info().rss // 10**6} MB.")
    for client in waiting:
        client.cancel()


async def _some_tasks(app, provider, count):
    async def submit(count):
        with contextlib.closing(Client(app)) as client:
            return [json.loads((await client.submit(provider))[1])["id"] for _ in range(count)]

    shares = [len(range(first, count, 8)) for first in range(8)]
    return [task for tasks in await asyncio.gather(*map(submit, shares)) for task in tasks]


async def idle(app, server, options):
    """Counts what the processes hand to the disk, as the kernel does. A process includes its ended children."""
    provider_at(app, server)

    def written():
        processes = app.processes()
        if app.on_postgres:
            [(pid,)] = app.query("SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'")
            postmaster = psutil.Process(pid).parent()
            processes += [postmaster, *postmaster.children()]
        return sum(map(_written_by, processes))

    await asyncio.sleep(_SETTLING)
    before = written()
    await asyncio.sleep(options.idle_seconds)
    print(f"  {(written() - before) / options.idle_seconds * 86400 / 10**6:.0f} MB a day")


def _written_by(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.io_counters().write_bytes
    return 0


SCENARIOS = {scenario.__name__: scenario for scenario in (intake, backlog, waits, idle)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=", ".join(SCENARIOS))
    parser.add_argument("--source", type=Path, help="Measure the Longwatch in this folder, such as an earlier release.")
    parser.add_argument("--seconds", type=int, default=20)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--waits", type=int, default=5000)
    parser.add_argument("--wait", type=int, default=300, help="The seconds that each wait asks for.")
    parser.add_argument("--renewals", action="store_true", help="Go on until each wait has run out once.")
    parser.add_argument("--open-files", type=int, help="The hard limit that Longwatch starts under.")
    parser.add_argument("--idle-seconds", type=int, default=900, help="The default takes in every chore.")
    options = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    limits = (1024, options.open_files or most_files)  # the soft one is a login shell's
    source = {"PYTHONPATH": str(options.source.resolve())} if options.source else {}
    for name in options.scenarios or SCENARIOS:
        print(name)
        with tempfile.TemporaryDirectory() as folder, Installation(folder, **source) as app, FastProvider() as server:
            app.start(preexec_fn=partial(resource.setrlimit, resource.RLIMIT_NOFILE, limits))
            uvloop.run(SCENARIOS[name](app, server, options))


if __name__ == "__main__":
    main()
