"""Connections through the proxy. Each is a CONNECT tunnel, for plain HTTP too.

A proxy that forwards a request answers it with errors of its own, and its 502 could not be told from a provider's. In
a tunnel, all that the proxy has to say comes before the first byte of the request leaves.
"""

import asyncio
import re
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import aiohappyeyeballs
import aiohttp
from aiohttp.client_proto import ResponseHandler

from tasks_app.common.proxy import NoRoute, Proxy

_END_OF_ANSWER = b"\r\n\r\n"
_LONGEST_ANSWER = 16 * 1024
_LONGEST_LOOKUP = 2  # seconds; behind a proxy, a machine's name server may never answer for outside names


class ProxyConnector(aiohttp.TCPConnector):
    """Opens aiohttp's connections through the proxy. Any failure is a ClientConnectorError, as for a direct one."""

    def __init__(self, proxy: Proxy, *, public_only: bool, **options: Any) -> None:
        super().__init__(**options)
        self._proxy, self._public_only = proxy, public_only

    async def _create_connection(
        self,
        req: aiohttp.ClientRequest,
        traces: list[Any],
        timeout: aiohttp.ClientTimeout,  # noqa: ASYNC109
    ) -> ResponseHandler:
        host, port, tls = req.url.raw_host or "", req.port or 0, self._get_ssl_context(req)
        try:
            if targets := await self._targets(host, port, is_tls=bool(tls)):
                tunnel = await self._tunnel_to_any(targets, port)
                name = host.rstrip(".") if tls else None
                _, protocol = await self._loop.create_connection(
                    self._factory, sock=tunnel, ssl=tls, server_hostname=name
                )
                return protocol
        except OSError as error:
            raise aiohttp.ClientConnectorError(req.connection_key, OSError(0, error.strerror or str(error))) from None
        _, protocol = await self._create_direct_connection(req, traces, timeout)
        return protocol

    async def _targets(self, host: str, port: int, *, is_tls: bool) -> list[str]:
        if self._proxy.is_passed_by(host):
            return []
        addresses = []
        can_do_without = is_tls and not self._public_only
        with suppress(OSError):
            async with asyncio.timeout(_LONGEST_LOOKUP if can_do_without else None):
                addresses = [found["host"] for found in await self._resolve_host(host, port)]
        return self._proxy.targets(host, addresses, is_tls=is_tls, public_only=self._public_only)

    async def _tunnel_to_any(self, targets: list[str], port: int) -> socket.socket:
        for target in targets[:-1]:
            with suppress(NoRoute):
                return await self._tunnel(target, port)
        return await self._tunnel(targets[-1], port)

    async def _tunnel(self, target: str, port: int) -> socket.socket:
        with _blaming_the_proxy(), ExitStack() as on_failure:
            found = await self._resolve_host(self._proxy.host, self._proxy.port)
            tunnel = on_failure.enter_context(
                await aiohappyeyeballs.start_connection(
                    self._convert_hosts_to_addr_infos(found), happy_eyeballs_delay=0.25
                )
            )
            await self._loop.sock_sendall(tunnel, _request(self._proxy, target, port))
            answer = b""
            while not answer.endswith(_END_OF_ANSWER):  # an HTTP server says nothing before it is asked
                answer = _extended(answer, await self._loop.sock_recv(tunnel, _LONGEST_ANSWER))
            on_failure.pop_all()
            return tunnel


def open_tunnel(proxy: Proxy, targets: list[str], port: int, connect: Callable[[Any], socket.socket]) -> socket.socket:
    """Returns a blocking socket that leads to one of the targets, or raises NoRoute. `connect` dials the proxy."""

    def tunnel_to(target: str) -> socket.socket:
        with _blaming_the_proxy(), ExitStack() as on_failure:
            tunnel = on_failure.enter_context(connect((proxy.host, proxy.port)))
            tunnel.sendall(_request(proxy, target, port))
            answer = b""
            while not answer.endswith(_END_OF_ANSWER):  # by the byte, since a mail server's greeting follows at once
                answer = _extended(answer, tunnel.recv(1))
            on_failure.pop_all()
            return tunnel

    for target in targets[:-1]:
        with suppress(NoRoute):
            return tunnel_to(target)
    return tunnel_to(targets[-1])


def _request(proxy: Proxy, target: str, port: int) -> bytes:
    place = f"[{target}]:{port}" if ":" in target else f"{target}:{port}"
    login = f"Proxy-Authorization: {proxy.authorization}\r\n" if proxy.authorization else ""
    return f"CONNECT {place} HTTP/1.1\r\nHost: {place}\r\nUser-Agent: Longwatch\r\n{login}\r\n".encode()


def _extended(answer: bytes, more: bytes) -> bytes:
    """Adds to what the proxy has answered. A refusal is raised from its first line, since the rest is not needed."""
    if not more:
        raise NoRoute("the proxy hung up")
    answer += more
    if b"\n" in answer or len(answer) > _LONGEST_ANSWER:
        _require_success(answer)
    return answer


def _require_success(answer: bytes) -> None:
    """Takes only the status from the proxy's answer, whose words could repeat the password."""
    status = re.match(rb"HTTP/1\.\d (\d{3})", answer)
    if not status or len(answer) > _LONGEST_ANSWER:
        raise NoRoute("the proxy's answer is not HTTP")
    if (code := int(status[1])) in (401, 407):
        raise NoRoute(f"the proxy wants another user name or password (HTTP {code})")
    if code >= 500:
        raise NoRoute(f"the proxy could not reach it (HTTP {code})")
    if not 200 <= code < 300:
        raise NoRoute(f"the proxy does not allow that host or port (HTTP {code})")


@contextmanager
def _blaming_the_proxy() -> Iterator[None]:
    try:
        yield
    except NoRoute:
        raise
    except TimeoutError:
        raise NoRoute("the proxy did not answer in time") from None
    except OSError:
        raise NoRoute("the proxy cannot be reached") from None
