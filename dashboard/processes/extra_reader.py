"""A second polling loop, on another core, while the first is close to all that one process can do.

It makes reads only, so its death costs nothing but the wait for its leases. It leaves once it has little to do.
"""

import asyncio
import secrets

import django
import psutil

from dashboard.processes import heap, lifeline, polling

_IDLE_PERCENT = 15  # of a core
_IDLE_SECONDS = 20


def main() -> None:
    lifeline.hold()
    with heap.importing():
        django.setup()
    polling.run_then_exit(_read_until_idle)


async def _read_until_idle() -> None:
    from tasks_app.polling.poller import Poller

    stopping = asyncio.Event()
    async with asyncio.TaskGroup() as group:
        group.create_task(Poller(secrets.token_hex(8), reads_only=True).run(stopping))
        await asyncio.to_thread(_wait_until_idle)
        stopping.set()


def _wait_until_idle() -> None:
    process = psutil.Process()
    process.cpu_percent()  # each call gives the use since the one before
    while not lifeline.cut.wait(_IDLE_SECONDS):
        if process.cpu_percent() < _IDLE_PERCENT:
            return


if __name__ == "__main__":
    main()
