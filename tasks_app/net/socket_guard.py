"""Applies the address guard and the proxy to libraries that open their own sockets, such as Apprise and boto3.

An Apprise URL's host cannot be looked up beforehand: for many services it is a token, and a parameter can name another
host. So each address is judged as it is dialled, through Python's audit hook.
"""

import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, wraps
from typing import Any

from django.conf import settings

from tasks_app.common.addresses import is_forbidden_literal
from tasks_app.common.proxy import NoRoute

NOT_FOR_A_PROXY = "this service cannot go through a proxy, so its address must be in LONGWATCH_PROXY_EXEMPT"
_TLS_PORTS = (443, 465, 587)  # a library does not tell whether it will speak TLS


@dataclass
class Dialling:
    """What has happened to the connections of one `guarding` block."""

    was_forbidden: bool = False
    no_route: str = ""  # why the proxy's way failed
    is_routed: bool = False  # the address being dialled is the proxy's or an exempt host's


_dialling: ContextVar[Dialling] = ContextVar("dialling")  # Apprise carries the context into its threads


@contextmanager
def guarding() -> Iterator[Dialling]:
    """Refuses, within its block, connections to forbidden addresses and those that would pass the proxy by."""
    _install_hook()
    token = _dialling.set(Dialling())
    try:
        yield _dialling.get()
    finally:
        _dialling.reset(token)


@cache
def _install_hook() -> None:
    sys.addaudithook(_judge)


def _judge(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("socket.connect", "socket.sendto") or (dialling := _dialling.get(None)) is None:
        return
    if not isinstance(address := arguments[1], tuple):
        return
    host, proxy = str(address[0]), settings.PROXY
    if is_forbidden_literal(host):
        dialling.was_forbidden = True
        raise PermissionError
    if proxy and not dialling.is_routed and not proxy.exempts(host):
        dialling.no_route = NOT_FOR_A_PROXY
        raise PermissionError


@cache
def route_libraries_through_the_proxy() -> None:
    """Replaces, for the whole process, the two functions by which libraries connect.

    urllib3's serves requests and boto3. The standard library's serves smtplib and urllib. None of them has a setting
    that would keep the address guard, and smtplib has none at all.
    """
    from urllib3.util import connection as sockets

    sockets.create_connection = _routed(sockets.create_connection)
    socket.create_connection = _routed(socket.create_connection)


def _routed(create_connection: Callable[..., socket.socket]) -> Any:
    @wraps(create_connection)
    def routed(address: tuple[str, int], *arguments: Any, **options: Any) -> socket.socket:
        dialling = _dialling.get(Dialling())
        dialling.is_routed = True
        try:
            return _connect(address, lambda first_hop: create_connection(first_hop, *arguments, **options))
        except NoRoute as error:
            dialling.no_route = str(error)
            raise
        finally:
            dialling.is_routed = False

    return routed


def _connect(address: tuple[str, int], dial: Callable[[Any], socket.socket]) -> socket.socket:
    from tasks_app.net.tunnels import open_tunnel  # aiohttp is slow to import, and most commands connect to nothing

    proxy, host, port = settings.PROXY, address[0].strip("[]"), int(address[1])
    if not proxy or proxy.is_passed_by(host):
        return dial(address)
    addresses = []
    with suppress(OSError, UnicodeError):
        addresses = [str(found[4][0]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
    targets = proxy.targets(host, addresses, is_tls=port in _TLS_PORTS)
    return open_tunnel(proxy, targets, port, dial) if targets else dial(address)
