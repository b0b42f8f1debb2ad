"""From a transition's transaction to the frame that tells of it, at each of many browsers."""

import asyncio
import bisect
import contextlib
import json
import time

from websockets.asyncio.client import connect

from tests.benchmarks.scale import measures
from tests.support.installation import Stage
from tests.support.script import says
from tests.support.server import ScriptedServer

ROWS = 50  # on each browser's list, and each changes once a second


def run(app, options):
    with contextlib.closing(ScriptedServer()) as provider:
        stage = Stage(app.start(), provider)
        stage.define({"initial_delay": 1, "max_delay": 1, "jitter": 0.2, "deadline": 3600})
        for number in range(ROWS):
            provider.job(number, *[says("queued"), says("running")] * (options.seconds + 120))
        tasks = [stage.watch(f"job-{number}") for number in range(ROWS)]
        began, browsers = asyncio.run(_listen(app, tasks, options))
        events = [(pk, measures.timestamp(at)) for pk, at in app.query("SELECT id, at FROM tasks_app_event")]
    events = [(pk, at) for pk, at in events if began < at < began + options.seconds]
    delays = [(frames[bisect.bisect_left(frames, (pk, 0))][1] - at) * 1000 for frames in browsers for pk, at in events]
    return {
        "browsers": len(browsers),
        "transitions": len(events),
        "ms": {name: round(measures.percentile(delays, share)) for name, share in measures.SHARES.items()},
    }


async def _listen(app, tasks, options):
    """Each browser's frames, as their cursor and the time of their arrival."""
    settings = {"origin": app.url, "additional_headers": {"Cookie": measures.cookie_header(app)}, "proxy": None}

    async def note(socket, frames):
        async for text in socket:
            frames.append((json.loads(text)["cursor"], time.time()))

    browsers, readers = [[] for _ in range(options.browsers)], []
    async with contextlib.AsyncExitStack() as stack:
        for number, frames in enumerate(browsers):
            socket = await stack.enter_async_context(connect(f"ws://127.0.0.1:{app.port}/live/", **settings))
            # Half have the list open, and half a task's page.
            await socket.send(json.dumps({"rows": tasks} if number % 2 else {"tasks": [tasks[number % ROWS]]}))
            readers.append(asyncio.create_task(note(socket, frames)))
        began = time.time() + 2
        await asyncio.sleep(options.seconds + 6)
    await asyncio.gather(*readers)
    return began, browsers
