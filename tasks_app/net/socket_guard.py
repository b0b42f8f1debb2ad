"""Keeps Apprise, which opens its own sockets, from the addresses that no other call may reach.

A URL's host cannot be looked up beforehand: for many services it is a token, and a parameter can name another host.
So each address is judged as it is dialled, through Python's audit hook.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from tasks_app.common.addresses import is_forbidden_literal

_refused: ContextVar[list[str]] = ContextVar("refused")  # Apprise carries the context into its threads


@contextmanager
def guarding() -> Iterator[list[str]]:
    """Refuses connections to forbidden addresses within its block, and gives the list of those it refused."""
    _install()
    token = _refused.set([])
    try:
        yield _refused.get()
    finally:
        _refused.reset(token)


@cache
def _install() -> None:
    sys.addaudithook(_refuse_forbidden)


def _refuse_forbidden(event: str, arguments: tuple[Any, ...]) -> None:
    if event in ("socket.connect", "socket.sendto") and (refused := _refused.get(None)) is not None:
        address = arguments[1]
        if isinstance(address, tuple) and is_forbidden_literal(str(address[0])):
            refused.append(address[0])
            raise PermissionError
