"""The gateway under a crowd of waiting callers, and under a large upload.

`python -m tests.benchmarks.gateway [CALLERS] [MB]`
"""

import asyncio
import contextlib
import os
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import aiohttp

from tests.benchmarks.large import megabytes
from tests.benchmarks.sdks import running
from tests.gateway.programs import OpenAIProgram
from tests.support.installation import Installation, Stage
from tests.support.script import Answer, says
from tests.support.server import ScriptedServer


async def crowd(app, stage, callers):
    """All submit at once to a provider whose submits are paused, while one more reads a running job."""
    stage.define({"max_delay": 5})
    stage.script.job(1, says("running"))
    stage.until(stage.submit(role="client"), status="running")
    stage.ok("POST", f"/providers/{stage.name}/pause", {"submits": True})
    [web], address = app.children("web"), f"{app.url}/gateway/{stage.name}"
    headers = {"Authorization": f"Bearer {app.token('client')}"}

    async def timed(method, path, **options):
        began = time.monotonic()
        async with session.request(method, address + path, **options) as response:
            await response.read()
        return response.status, time.monotonic() - began

    async with aiohttp.ClientSession(headers=headers, connector=aiohttp.TCPConnector(limit=0)) as session:
        await timed("GET", "/jobs/job-1")
        print(f"Before {callers} callers come, the web process has {web.num_threads()} threads, {megabytes(web)} MB.")
        submits = asyncio.gather(*(timed("POST", "/jobs", json={"prompt": number}) for number in range(callers)))
        reads, threads, memory = [], 0, 0
        while not submits.done():
            reads.append(await timed("GET", "/jobs/job-1"))
            threads, memory = max(threads, web.num_threads()), max(memory, megabytes(web))
            await asyncio.sleep(0.1)
    print(f"At most {threads} threads, {memory} MB. The provider got {len(stage.script.submits) - 1} submits.")
    for name, answers in (("Submits", submits.result()), ("Reads", reads)):
        codes, seconds = zip(*answers, strict=True)
        spread = f"least {min(seconds):.2f} s, median {statistics.median(seconds):.2f} s, worst {max(seconds):.2f} s"
        print(f"{name}: {dict(Counter(codes))}; {spread}")


def upload(app, path, size):
    with path.open("wb") as file:
        file.writelines(os.urandom(10**6) for _ in range(size))
    with running(OpenAIProgram, app, 600) as (vendor, program), ThreadPoolExecutor(1) as pool, path.open("rb") as file:
        vendor.upload = lambda request: Answer(body={"id": "file-large", "bytes": len(request.content)})
        [web], began = app.children("web"), time.monotonic()
        before = peak = megabytes(web)
        call = pool.submit(program.client.files.create, file=file, purpose="batch")
        while not call.done():
            peak = max(peak, megabytes(web))
            time.sleep(0.01)
        print(
            f"An upload of {size} MB took {time.monotonic() - began:.1f} s, and {call.result().bytes // 10**6} MB"
            f" reached the provider. The web process went from {before} MB to at most {peak} MB."
        )


def main(callers=500, size=200):
    os.environ["no_proxy"] = "*"
    with tempfile.TemporaryDirectory() as folder, Installation(folder) as app:
        upload(app.start(), Path(folder, "requests.jsonl"), size)
        with contextlib.closing(ScriptedServer()) as server:
            asyncio.run(crowd(app, Stage(app, server), callers))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
