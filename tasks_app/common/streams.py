"""Blocking reads, from an event loop."""

import asyncio
from collections.abc import AsyncIterator, Iterator

from asgiref.sync import sync_to_async

from tasks_app.common.limits import MIB


async def in_a_thread(chunks: Iterator[bytes], *, uses_database: bool = False) -> AsyncIterator[bytes]:
    """Yields the same bytes, gathered in a thread about 1 MiB at a time, since each change of thread has its cost.

    With `uses_database`, that is the request's own thread, whose connection is closed when the request ends.
    """

    def gather() -> bytes:
        gathered, size = [], 0
        while size < MIB and (chunk := next(chunks, None)) is not None:
            gathered.append(chunk)
            size += len(chunk)
        return b"".join(gathered)

    while content := await (sync_to_async(gather)() if uses_database else asyncio.to_thread(gather)):
        yield content
