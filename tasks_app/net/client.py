"""The only way out to HTTP: bounded in time and size, with no redirects, cookies or silent repeats."""

import asyncio
import socket
import ssl
import weakref
import zlib
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import cache, partial
from types import TracebackType
from typing import Self, cast

import aiohttp
import httpx
from django.conf import settings
from httpx_aiohttp.transport import AiohttpResponseStream, AiohttpTransport

from tasks_app.common.addresses import is_forbidden, is_public
from tasks_app.common.limits import MAX_REPLY_BYTES, MIB, SLOWEST_TRANSFER
from tasks_app.common.streams import in_a_thread
from tasks_app.net.tunnels import ProxyConnector
from tasks_app.providers.bodies import Streamed
from tasks_app.providers.requests import Request
from tasks_app.providers.responses import Reply
from tasks_app.rules.statuses import Outcome

_OUR_HEADERS = {"user-agent": "Longwatch", "accept-encoding": "gzip"}
_LONGEST_CONNECT = 10
_LONGEST_HEADER = 64 * 1024  # aiohttp's own 8 KiB is less than some cookies and security policies
_SMALL_REPLY = MIB // 4
_MEMORY_FOR_LARGE_REPLIES = 64 * MIB
_INFLATABLE = ("gzip", "x-gzip", "deflate")
_COMPRESSIONS = (*_INFLATABLE, "br", "zstd", "compress", "x-compress", "dcb", "dcz")
_GZIP_START = 0x1F


class NoReply(Exception):
    """A call got no usable reply. Only NO_CONNECTION and NOT_SENT promise that the other side received nothing."""

    def __init__(self, outcome: Outcome, problem: str) -> None:
        super().__init__(problem)
        self.outcome, self.problem = outcome, problem


class HttpClient:
    """Sends requests over pooled connections. Use it as `async with`, within one event loop."""

    def __init__(self) -> None:
        self._transports: dict[tuple[bool, bool], AiohttpTransport] = {}
        # Bytes of the large replies that are still in memory, oldest first.
        self._large: weakref.WeakKeyDictionary[Reply, int] = weakref.WeakKeyDictionary()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: type[BaseException] | BaseException | TracebackType | None) -> None:
        for transport in self._transports.values():
            await transport.aclose()

    async def send(
        self, request: Request, seconds: float, *, new_connection: bool = False, may_be_a_file: bool = False
    ) -> Reply:
        """Sends a request once and reads the whole reply within `seconds`, or raises NoReply.

        A paid request takes a `new_connection`: an idle one that the server has closed looks like a lost answer.
        With `may_be_a_file`, a reply that turns out to be one is not read on.
        """
        async with self._exchange(request, seconds, self._transport(new_connection)) as (response, _):
            return await self._receive(response, may_be_a_file=may_be_a_file and response.status_code == 200)

    @asynccontextmanager
    async def stream(
        self, request: Request, seconds: float, *, public_only: bool
    ) -> AsyncIterator[tuple[Reply, AsyncIterator[bytes]]]:
        """Sends a request once, and gives the reply with no text, and its bytes as they come. Raises NoReply.

        The reply may take any time, as long as it keeps coming. With `public_only`, no private address is called.
        """
        transport = self._transport(new_connection=True, public_only=public_only)
        async with self._exchange(request, seconds, transport) as (response, pace):
            cast(AiohttpResponseStream, response.stream).CHUNK_SIZE = MIB  # at most; each chunk has its cost
            yield Reply(response.status_code, _headers(response), ""), pace.following(_inflated(response))

    @asynccontextmanager
    async def _exchange(
        self, request: Request, seconds: float, transport: AiohttpTransport
    ) -> AsyncIterator[tuple[httpx.Response, "_Pace"]]:
        try:
            # No transport's own timeout fires on a reply that drips.
            async with asyncio.timeout(seconds) as timeout:
                pace = _Pace(timeout, seconds)
                response = await transport.handle_async_request(_outgoing(request, seconds, pace))
                try:
                    yield response, pace
                finally:
                    await response.aclose()
        except (httpx.HTTPError, aiohttp.ClientError, OSError) as error:
            raise _no_reply(error, seconds) from None

    def _transport(self, new_connection: bool, public_only: bool = False) -> AiohttpTransport:
        if (new_connection, public_only) not in self._transports:
            connector_class: Callable[..., aiohttp.TCPConnector] = aiohttp.TCPConnector
            if settings.PROXY:
                connector_class = partial(ProxyConnector, settings.PROXY, public_only=public_only)
            connector = connector_class(
                limit=0,
                ssl=_tls(),
                socket_factory=_public_socket if public_only else _guarded_socket,
                force_close=new_connection,
                keepalive_timeout=None if new_connection else 4,  # under the 5 s after which many servers hang up
                timeout_ceil_threshold=float("inf"),
            )
            session = aiohttp.ClientSession(
                connector=connector,
                cookie_jar=aiohttp.DummyCookieJar(),
                middlewares=[_send_once],
                max_field_size=_LONGEST_HEADER,
            )
            self._transports[new_connection, public_only] = AiohttpTransport(client=session, verify=_tls())
        return self._transports[new_connection, public_only]

    async def _receive(self, response: httpx.Response, *, may_be_a_file: bool) -> Reply:
        reply, content = Reply(response.status_code, _headers(response), ""), bytearray()
        try:
            async for chunk in _inflated(response):
                content += chunk
                if may_be_a_file and reply.looks_like_a_file(content):
                    break
                if len(content) > MAX_REPLY_BYTES:
                    raise NoReply(Outcome.UNREADABLE, f"the reply is over {MAX_REPLY_BYTES // MIB} MiB")
                if len(content) > _SMALL_REPLY:
                    await self._wait_for_memory(reply, len(content))
            reply.decode(content, may_be_a_file=may_be_a_file)
        except BaseException:
            self._large.pop(reply, None)  # the traceback could keep it alive
            raise
        return reply

    async def _wait_for_memory(self, reply: Reply, size: int) -> None:
        """Pauses a download while large replies hold too much memory. The oldest goes on, so there is no deadlock."""
        self._large[reply] = size
        # Memory is freed by the garbage collector, which cannot set an event.
        while sum(self._large.values()) > _MEMORY_FOR_LARGE_REPLIES and next(iter(self._large)) is not reply:  # noqa: ASYNC110
            await asyncio.sleep(0.02)


class _Pace:
    """Gives an exchange more time for as long as a file keeps moving, at SLOWEST_TRANSFER or faster."""

    def __init__(self, timeout: asyncio.Timeout, seconds: float) -> None:
        self._timeout, self._seconds = timeout, seconds
        self._earned_until = asyncio.get_running_loop().time() + seconds

    async def following(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        async for chunk in chunks:
            yield chunk
            self._earned_until += len(chunk) / SLOWEST_TRANSFER
            with suppress(RuntimeError):  # the reply has come, or the time is up, while a body was being sent
                self._timeout.reschedule(min(self._earned_until, asyncio.get_running_loop().time() + self._seconds))


def _outgoing(request: Request, seconds: float, pace: _Pace) -> httpx.Request:
    headers = _OUR_HEADERS | request.headers
    # Shorter than the whole, so that a host that never answers is known to have received nothing.
    extensions = {"timeout": {"connect": min(seconds * 0.8, _LONGEST_CONNECT)}}
    if isinstance(body := request.body, Streamed):
        headers["content-length"] = str(body.size)
        content = pace.following(in_a_thread(body.chunks))
        return httpx.Request(request.method, request.url, headers=headers, content=content, extensions=extensions)
    # With `content`, httpx would work out headers that aiohttp sets.
    outgoing = httpx.Request(
        request.method, request.url, headers=headers, stream=httpx.ByteStream(body), extensions=extensions
    )
    outgoing.read()  # or the body would be sent in chunks
    return outgoing


async def _inflated(response: httpx.Response) -> AsyncIterator[bytes]:
    """Yields a reply's bytes in pieces of a bounded size, where httpx would inflate without bound."""
    inflater, has_content = _Inflater.of(response.headers.get("content-encoding", "")), False
    async for chunk in cast(httpx.AsyncByteStream, response.stream):
        while chunk:
            piece, chunk = inflater.inflate(chunk) if inflater else (chunk, b"")
            has_content = has_content or bool(piece)
            yield piece
    if inflater and has_content and not inflater.is_at_an_end:
        raise NoReply(Outcome.DROPPED, "the compressed reply is cut short")


def _headers(response: httpx.Response) -> dict[str, str]:
    return {name.lower().decode("latin-1"): value.decode(errors="replace") for name, value in response.headers.raw}


def send_now(request: Request, seconds: float) -> Reply:
    """One call from synchronous code."""

    async def send() -> Reply:
        async with HttpClient() as client:
            return await client.send(request, seconds)

    return asyncio.run(send())


@cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def _guarded_socket(address_info: aiohttp.AddrInfoType) -> socket.socket:
    """Opens a socket unless its address is forbidden. Checking here defeats a name that changes its address."""
    family, kind, protocol, _, address = address_info
    if is_forbidden(str(address[0])):
        raise PermissionError(0, f"{address[0]} is a link-local or metadata address, which is never called")
    return socket.socket(family, kind, protocol)


def _public_socket(address_info: aiohttp.AddrInfoType) -> socket.socket:
    if not is_public(str(address_info[4][0])):
        raise PermissionError(0, "its address is private, and its origin is not one of files.origins")
    return _guarded_socket(address_info)


async def _send_once(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """Stops aiohttp from resending a PUT, a DELETE or a GET, by replacing the two errors on which it would."""
    try:
        response = await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError) as error:
        raise aiohttp.ClientPayloadError from error
    response.reason = None  # httpx-aiohttp crashes on one that is not UTF-8, and the answer would be lost
    return response


def _no_reply(error: Exception, seconds: float) -> NoReply:
    """Sorts a transport's error by whether the request can have been received."""
    # httpx-aiohttp calls even a dropped answer a ConnectError, so only the cause tells whether anything was sent.
    cause = error.__cause__
    if isinstance(cause, aiohttp.ClientConnectorError):
        return NoReply(Outcome.NO_CONNECTION, f"no connection to {cause.host}: {_describe_os_error(cause.os_error)}")
    if isinstance(cause, aiohttp.ConnectionTimeoutError):
        silent = "the host or the proxy" if settings.PROXY else "the host"
        return NoReply(Outcome.NO_CONNECTION, f"no connection: {silent} did not answer")
    if isinstance(cause, aiohttp.InvalidURL):
        return NoReply(Outcome.NO_CONNECTION, "no connection: the host is not a valid name or address")
    if isinstance(error, TimeoutError):
        return NoReply(Outcome.TIMEOUT, f"no whole reply within {seconds:g} s")
    return NoReply(Outcome.DROPPED, "the connection ended without a whole HTTP reply")


def _describe_os_error(error: Exception) -> str:
    return "connection refused" if isinstance(error, ConnectionRefusedError) else str(getattr(error, "strerror", error))


def compressions_in(content_encoding: str) -> list[str]:
    """The compressions that the header names. Stores also put "UTF-8" or "aws-chunked" there, and those mean none."""
    return [name for name in map(str.strip, content_encoding.lower().split(",")) if name in _COMPRESSIONS]


class _Inflater:
    """Decompresses a reply, which may be several gzip streams in a row."""

    def __init__(self) -> None:
        self._stream = zlib.decompressobj(zlib.MAX_WBITS | 32)
        self._has_only_padding_left = False

    @classmethod
    def of(cls, content_encoding: str) -> Self | None:
        if not (compressions := compressions_in(content_encoding)):
            return None
        if len(compressions) > 1 or compressions[0] not in _INFLATABLE:
            raise NoReply(Outcome.UNREADABLE, "the reply is compressed twice, or in a way that was not asked for")
        return cls()

    @property
    def is_at_an_end(self) -> bool:
        return self._stream.eof

    def inflate(self, chunk: bytes) -> tuple[bytes, bytes]:
        """Decompresses up to 1 MiB. Returns that, and the part of the chunk that is left."""
        if self._stream.eof:
            self._has_only_padding_left |= chunk[0] != _GZIP_START
            if self._has_only_padding_left:
                return b"", b""  # zlib would keep whatever trails the stream, without bound
            self._stream = zlib.decompressobj(zlib.MAX_WBITS | 32)
        try:
            piece = self._stream.decompress(chunk, MIB)
        except zlib.error:
            raise NoReply(Outcome.UNREADABLE, "the compressed reply is damaged") from None
        return piece, self._stream.unused_data if self._stream.eof else self._stream.unconsumed_tail
