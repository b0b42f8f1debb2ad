"""Bounds how much of large inputs, results and replies a web process holds at once.

A request takes its `Share` of the `Room` before it loads anything large, and gives it back once it is answered.
"""

import threading
from collections.abc import Callable
from contextvars import ContextVar

from tasks_app.common.errors import Busy
from tasks_app.common.limits import LARGE_BYTES_AT_ONCE, LONGEST_WAIT_FOR_ROOM, MOST_WAITING_FOR_ROOM, SMALL_BYTES


class Room:
    """Lets requests in, in order, while the others hold less than `size`. The last one in may pass it."""

    def __init__(
        self,
        size: int = LARGE_BYTES_AT_ONCE,
        most_waiting: int = MOST_WAITING_FOR_ROOM,
        longest_wait: float = LONGEST_WAIT_FOR_ROOM,
    ) -> None:
        self.size, self.most_waiting, self.longest_wait = size, most_waiting, longest_wait
        self.held: dict[Share, int] = {}
        self.waiting: list[Share] = []
        self._changed = threading.Condition()

    def take(self, share: "Share", *, may_wait: bool, before_waiting: Callable[[], None]) -> None:
        """Has the share hold its present size. Raises Busy if it is refused, or if its caller has gone."""
        with self._changed:
            if not may_wait or (not self.waiting and self._has_space_for(share)):
                self.held[share] = share.size
                return
            if share.may_be_refused and share not in self.held and len(self.waiting) >= self.most_waiting:
                raise Busy
            # One that holds some already goes first, since the others may be waiting for just that.
            self.waiting.insert(0 if share in self.held else len(self.waiting), share)
            self._changed.notify_all()
        try:
            before_waiting()
            self._wait_for_turn(share)
        finally:
            with self._changed:
                self.waiting.remove(share)
                self._changed.notify_all()

    def give_back(self, share: "Share") -> None:
        with self._changed:
            self.held.pop(share, None)
            self._changed.notify_all()

    def wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _wait_for_turn(self, share: "Share") -> None:
        def is_over() -> bool:
            return share.is_abandoned or (self.waiting[0] is share and self._has_space_for(share))

        with self._changed:
            in_time = self._changed.wait_for(is_over, self.longest_wait if share.may_be_refused else None)
            if share.is_abandoned or not in_time:
                raise Busy
            self.held[share] = share.size

    def _has_space_for(self, share: "Share") -> bool:
        others = {other: size for other, size in self.held.items() if other is not share}
        # If all that hold some are waiting for more, one of them must go on.
        return sum(others.values()) < self.size or all(other in self.waiting for other in others)


class Share:
    """What one request has loaded. While that is small, it takes no room and never waits."""

    def __init__(self, room: Room, on_wait: Callable[[], object] | None = None) -> None:
        self._room, self._on_wait = room, on_wait
        self.size = 0
        self.body_size = 0  # as received, and not yet in memory
        self.may_be_refused = True  # until it may have changed something, or has begun its answer
        self.is_streamed = False
        self.is_abandoned = False

    @property
    def is_large(self) -> bool:
        return self.size > SMALL_BYTES

    def grow(self, size: int, *, may_wait: bool = True, before_waiting: Callable[[], object] | None = None) -> None:
        """Returns once there is room to load this much more."""

        def step_aside() -> None:
            for callback in filter(None, (before_waiting, self._on_wait)):
                callback()

        # Of a streamed answer, one piece is in memory at a time.
        self.size = max(self.size, size) if self.is_streamed else self.size + size
        if size and self.is_large:
            self._room.take(self, may_wait=may_wait, before_waiting=step_aside)

    def give_back(self) -> None:
        if self.is_large:
            self._room.give_back(self)

    def abandon(self) -> None:
        """Ends any wait, since the caller has gone."""
        self.is_abandoned = True
        self._room.wake()


current_share: ContextVar[Share | None] = ContextVar("current_share", default=None)  # none outside a web request
