"""Each way in which a call gives no result. None is a subclass of another, so none is caught as another by mistake."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from longwatch_client.task import Outcome, Task


class LongwatchError(Exception):
    """To go on later, call `wait(task_id)`. If `task_id` is None, send the same order under `key`."""

    key: str | None = None
    task_id: str | None = None

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message

    def __reduce__(self) -> tuple[Any, ...]:
        # Job queues and process pools pickle errors, and the default would call each subclass with only the message.
        return _blank, (type(self), self.message), self.__dict__


def _blank(kind: type[LongwatchError], message: str) -> LongwatchError:
    return kind.__new__(kind, message)


class Refused(LongwatchError):
    """Longwatch said no. `code` says why, such as `over_budget`, `no_price`, `forbidden` or `invalid`."""

    def __init__(self, message: str, code: str, http_status: int) -> None:
        super().__init__(message)
        self.code, self.http_status = code, http_status


class Unreachable(LongwatchError):
    """Longwatch gave no usable answer. It may have the order, so send that again only under `key`."""


class TaskError(LongwatchError):
    """The task exists, and has no whole result. Unless a file is lacking, `message` is fit for a customer."""

    def __init__(self, task: Task, message: str = "") -> None:
        super().__init__(message or task.message)
        self.task, self.task_id = task, task.id


class StillRunning(TaskError):
    """The caller's time is up, and the task goes on."""


class Unknown(TaskError):
    """Nobody knows yet what became of the job, which may be running and billed. Do not submit it again."""


class Failed(TaskError):
    """The task has failed, expired, or been cancelled or abandoned, as `task.status` says."""


class Incomplete(TaskError):
    """The job succeeded and was billed, but its result or a file is lacking. `task` has what there is."""


_BY_OUTCOME = {
    Outcome.RUNNING: StillRunning,
    Outcome.UNKNOWN: Unknown,
    Outcome.FAILED: Failed,
    Outcome.INCOMPLETE: Incomplete,
}


def require_success(task: Task, *, with_files: bool) -> Task:
    """Returns a task that has its whole result, and `with_files` all of them saved. Otherwise raises its TaskError."""
    if task.outcome is not Outcome.SUCCEEDED:
        raise _BY_OUTCOME[task.outcome](task)
    if with_files and task.has_pending_files:
        raise StillRunning(task, f"Task {task.id} has succeeded, and Longwatch is still downloading its files.")
    if with_files and (lacking := next((file for file in task.files if not file.path), None)):
        cause = lacking.problem or f"it is {lacking.state}"
        raise Incomplete(task, f"Task {task.id} has succeeded, but its file {lacking.name} cannot be had: {cause}")
    return task


@contextmanager
def resumable(*, key: str | None = None, task_id: str | None = None) -> Iterator[None]:
    """Has whatever is raised inside, a Ctrl-C too, say how to go on without paying again."""
    try:
        yield
    except LongwatchError as error:
        error.key, error.task_id = key or error.key, task_id or error.task_id
        raise
    except (KeyboardInterrupt, OSError) as error:
        error.add_note(f"To go on, wait for task {task_id}." if task_id else f"The order's key is {key!r}.")
        raise
