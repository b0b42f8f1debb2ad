"""All that differs between the blocking client and the asyncio one.

Every rule is written once, as a coroutine that awaits only a `Runtime`. The blocking runtime never suspends, so
`run_blocking` takes such a coroutine to its end in one step. It needs no event loop and no thread, and so it also works
where a loop is already running, as in a notebook.
"""

import asyncio
import inspect
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from functools import partial
from typing import Any, BinaryIO, Protocol, TypeVar

import httpx

Result = TypeVar("Result")
Sink = Callable[[bytes], None]

_CHUNK = 1024 * 1024
# Each wait holds a connection, so a cap would have some tasks wait for others to end.
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=20)


class Runtime(Protocol):
    @property
    def http(self) -> httpx.Client | httpx.AsyncClient: ...

    def stream_of(self, file: BinaryIO) -> Iterator[bytes] | AsyncIterator[bytes]:
        """Makes a request's body of an open file."""

    async def send(self, request: httpx.Request, sink: Sink | None) -> httpx.Response:
        """Makes one call. The body of a success goes to `sink`, if there is one. Any other is read into memory."""

    async def sleep(self, seconds: float) -> None: ...

    async def on_disk(self, work: Callable[[], Result]) -> Result:
        """Does work that blocks."""

    async def settle(self, returned: object) -> None:
        """Finishes what a caller's callback has returned."""


class BlockingRuntime:
    def __init__(self, http: httpx.Client | None) -> None:
        self.http, self._is_ours = http or httpx.Client(limits=_LIMITS), http is None

    def stream_of(self, file: BinaryIO) -> Iterator[bytes]:
        return iter(partial(file.read, _CHUNK), b"")

    async def send(self, request: httpx.Request, sink: Sink | None) -> httpx.Response:
        response = self.http.send(request, stream=True, follow_redirects=False)
        try:
            if sink and response.is_success:
                for chunk in response.iter_bytes():
                    sink(chunk)
            else:
                response.read()
        finally:
            response.close()
        return response

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251

    async def on_disk(self, work: Callable[[], Result]) -> Result:
        return work()

    async def settle(self, returned: object) -> None:
        if inspect.iscoroutine(returned):
            returned.close()
            raise TypeError("An async callback needs AsyncClient.")

    def close(self) -> None:
        if self._is_ours:
            self.http.close()


class AsyncRuntime:
    def __init__(self, http: httpx.AsyncClient | None) -> None:
        self.http, self._is_ours = http or httpx.AsyncClient(limits=_LIMITS), http is None

    async def stream_of(self, file: BinaryIO) -> AsyncIterator[bytes]:
        while chunk := await asyncio.to_thread(file.read, _CHUNK):
            yield chunk

    async def send(self, request: httpx.Request, sink: Sink | None) -> httpx.Response:
        response = await self.http.send(request, stream=True, follow_redirects=False)
        try:
            if sink and response.is_success:
                async for chunk in response.aiter_bytes(_CHUNK):
                    await asyncio.to_thread(sink, chunk)
            else:
                await response.aread()
        finally:
            await response.aclose()
        return response

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def on_disk(self, work: Callable[[], Result]) -> Result:
        return await asyncio.to_thread(work)

    async def settle(self, returned: object) -> None:
        if isinstance(returned, Awaitable):
            await returned

    async def close(self) -> None:
        if self._is_ours:
            await self.http.aclose()


def run_blocking(coroutine: Coroutine[Any, Any, Result]) -> Result:
    """Runs a coroutine whose runtime is the blocking one."""
    try:
        coroutine.send(None)
    except StopIteration as ended:
        result: Result = ended.value
        return result
    coroutine.close()
    raise RuntimeError("The blocking client awaited something other than its runtime.")
