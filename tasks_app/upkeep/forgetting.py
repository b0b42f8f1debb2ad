"""What retention and erasure do to a task's row. The caller deletes the rows around it."""

from tasks_app.models import Task
from tasks_app.rules.statuses import Flag
from tasks_app.tasks import timers
from tasks_app.tasks.transaction import TaskTransaction


def note_thinned(tx: TaskTransaction, task: Task) -> None:
    task.thinned_at = tx.now


def erase(tx: TaskTransaction, task: Task) -> None:
    """Clears the row of a task that has ended, and stops its follow-up.

    The ids of its payloads stay, so that a page knows that there were some.
    """
    timers.stop_following_up(task)
    task.erased_at = task.erased_at or tx.now
    task.thinned_at = task.thinned_at or tx.now
    task.set_flag(Flag.FILE_NOT_KEPT, False)
    task.kept, task.error_code, task.last_body_id = {}, "", None
    if task.came_through_gateway:
        task.passed_headers = {}
