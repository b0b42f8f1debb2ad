"""The kinds of request that can come by the thousand, and their turns inside Django.

Only a few of each kind are inside at a time, since there each takes a thread and a connection to the database. A crowd
of one kind therefore keeps no other kind out.
"""

import asyncio
import re
from collections import deque
from enum import Enum, auto
from urllib.parse import parse_qs

from tasks_app.api.bodylimit import Message
from tasks_app.common.limits import SMALL_BYTES

_TASKS = re.compile(r"/api/v1/tasks/?")
_ONE_TASK = re.compile(r"/api/v1/tasks/[^/]+/?")
_MAY_WAIT = re.compile(r"/api/v1/((tasks|batches)/[^/]+|events)/?")


class Kind(Enum):
    NEW_TASK = auto()
    GET_TASK = auto()
    LONG_POLL = auto()
    TIME_IS_UP = auto()  # a long poll's last pass
    CALLBACK = auto()
    GATEWAY = auto()
    GATEWAY_READ = auto()


KIND = "longwatch.kind"  # in a scope: the kind that its path alone does not show
MAY_WAIT = (Kind.LONG_POLL, Kind.GATEWAY, Kind.GATEWAY_READ)


# Python runs one thread at a time, so more would be no quicker. New tasks have more, to share their commits.
AT_ONCE = {
    Kind.NEW_TASK: 16,
    Kind.GET_TASK: 3,
    Kind.LONG_POLL: 3,
    Kind.TIME_IS_UP: 2,  # fewer, so that those who ask again at once cannot pile up ahead of a newcomer
    Kind.CALLBACK: 3,
    Kind.GATEWAY: 3,
    Kind.GATEWAY_READ: 3,
}


def kind_of(scope: Message) -> Kind | None:
    """Gives the request's kind, if it is one of these. Their bodies are small, and their answers are never streamed."""
    if kind := scope.get(KIND):
        return Kind(kind)
    method, path = scope["method"], scope["path"]
    if method == "POST" and _TASKS.fullmatch(path):
        size = dict(scope["headers"]).get(b"content-length")
        return Kind.NEW_TASK if size and int(size) <= SMALL_BYTES else None
    if method == "GET" and _MAY_WAIT.fullmatch(path) and "wait" in parse_qs(scope["query_string"].decode("latin-1")):
        return Kind.LONG_POLL
    if method == "GET" and _ONE_TASK.fullmatch(path):
        return Kind.GET_TASK
    return Kind.CALLBACK if path.startswith("/hooks/") else None


class Turns:
    """A semaphore. With `from_both_ends`, every other turn goes to the newest in line.

    When thousands of long polls come at once, most only go on to sleep. One that comes after them, or is woken, then
    need not wait for them all, and the oldest still moves up.
    """

    def __init__(self, at_once: int, *, from_both_ends: bool = False) -> None:
        self._free, self._from_both_ends = at_once, from_both_ends
        self._line: deque[asyncio.Future[None]] = deque()
        self._newest_is_next = False

    async def acquire(self) -> None:
        if self._free:
            self._free -= 1
            return
        self._line.append(turn := asyncio.get_running_loop().create_future())
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # it had just been given its turn
                self.release()
            raise

    def release(self) -> None:
        self._newest_is_next = self._from_both_ends and not self._newest_is_next
        while self._line:
            turn = self._line.pop() if self._newest_is_next else self._line.popleft()
            if not turn.cancelled():
                turn.set_result(None)
                return
        self._free += 1
