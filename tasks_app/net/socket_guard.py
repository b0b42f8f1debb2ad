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

from tasks_app.common.addresses import is_forbidden

_refused: ContextVar[list[str]] = ContextVar("refused")  # Apprise carries the context into its threads


@contextmanager
def guarding() -> Iterator[list[str]]:
    """Gives the list of the addresses that were refused."""
    _install()
    mark = _refused.set([])
    try:
        yield _refused.get()
    finally:
        _refused.reset(mark)


def is_forbidden_literal(host: str) -> bool:
    try:
        return is_forbidden(host.strip("[]"))
    except ValueError:  # a name
        return False


@cache
def _install() -> None:
    sys.addaudithook(_judge)


def _judge(event: str, arguments: tuple[Any, ...]) -> None:
    if event in ("socket.connect", "socket.sendto") and (refused := _refused.get(None)) is not None:
        address = arguments[1]
        if isinstance(address, tuple) and is_forbidden_literal(str(address[0])):
            refused.append(address[0])
            raise PermissionError
