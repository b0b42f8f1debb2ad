"""Following one task until it ends, or until the caller would rather hear how it stands."""

import math
import time
from collections.abc import Callable

from longwatch_client.api import Api, logger, task_path
from longwatch_client.task import Outcome, Task

OnFlag = Callable[[Task], object]

TIMEOUT = 86400.0
DOUBT_TIMEOUT = 120.0  # most doubts clear by themselves sooner: a lost submit is found, or reads work again
LONGEST_WAIT = 50.0  # within the minute that proxies commonly allow
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0


class Deadline:
    """When to stop waiting for one task: at the caller's timeout, or once a doubt has stood for too long."""

    def __init__(self, timeout: float | None, doubt_timeout: float | None) -> None:
        self.timeout_at = math.inf if timeout is None else time.monotonic() + timeout
        self._doubt_timeout = math.inf if doubt_timeout is None else doubt_timeout
        self._doubt_ends_at = math.inf

    def note(self, task: Task) -> None:
        if task.outcome is Outcome.UNKNOWN:
            self._doubt_ends_at = min(self._doubt_ends_at, time.monotonic() + self._doubt_timeout)
        else:
            self._doubt_ends_at = math.inf

    @property
    def seconds_left(self) -> float:
        return min(self.timeout_at, self._doubt_ends_at) - time.monotonic()


def is_settled(task: Task, *, with_files: bool) -> bool:
    return task.terminal and not (with_files and task.has_pending_files)


async def follow(api: Api, task_id: str, deadline: Deadline, on_flag: OnFlag | None, *, with_files: bool) -> Task:
    """Returns the task that stands for `task_id`, once it is settled or the deadline has come."""
    flags: tuple[str, ...] = ()
    told, pause = "", _FIRST_PAUSE
    while True:
        asked_at, seconds = time.monotonic(), min(LONGEST_WAIT, deadline.seconds_left)
        body = await api.long_poll(task_path(task_id), {"ignore": ",".join(flags)}, seconds, deadline.timeout_at)
        task = Task.from_api(body)
        if is_settled(task, with_files=with_files):
            return task
        deadline.note(task)
        if deadline.seconds_left <= 0:
            return task
        if task.flags and not task.terminal and task.message != told:
            told = task.message
            await api.runtime.settle((on_flag or _log)(task))
        flags = task.flags
        # A wait is answered at once while files are being saved, and while the server is stopping.
        await api.runtime.sleep(max(0, min(asked_at + pause - time.monotonic(), deadline.seconds_left)))
        pause = min(1.5 * pause, _LONGEST_PAUSE) if task.terminal else _FIRST_PAUSE


def _log(task: Task) -> None:
    logger.warning("%s", task.message)
