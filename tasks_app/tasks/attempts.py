"""Starting an attempt: a task's first, or its next after a failure."""

from tasks_app.common.text import folded
from tasks_app.db.instances import new_row
from tasks_app.models import Attempt, SearchKey, Task
from tasks_app.models.attempts import AttemptProgress
from tasks_app.providers.costs import Quote
from tasks_app.tasks import attempt_keys, costs, timers
from tasks_app.tasks.transaction import TaskTransaction


def start_next(tx: TaskTransaction, task: Task, quote: Quote, payer: str, *, in_place: bool) -> None:
    """Files the failed attempt, and queues the next. `in_place`: through the provider's retry call, under its id."""
    tx.copy_to_attempt(task)
    costs.close_attempt(tx, task)
    retries_id, kept = task.provider_task_id or task.retries_id, task.kept
    for field in AttemptProgress._meta.fields:
        setattr(task, field.attname, field.get_default())
    if in_place:
        task.retries_id, task.kept = retries_id, kept
    task.attempt += 1
    costs.set_quote(task, quote, payer)
    task.key = attempt_keys.key_of(task.key_seed, task.attempt)
    if task.quiet_until and task.quiet_until > tx.now:
        task.due_at = task.quiet_until
    join_queue(tx, task)
    add_row(tx, task)
    tx.announce(task)


def join_queue(tx: TaskTransaction, task: Task) -> None:
    task.queued_at = tx.now
    task.caller = task.caller_name
    timers.set_queue_alarm(task)
    tx.state_of(task).wake_queue(tx.now)


def add_row(tx: TaskTransaction, task: Task) -> None:
    """Adds the current attempt to the task's history."""
    tx.add(new_row(Attempt, task_id=task.pk, number=task.attempt, created_at=tx.now, **task.attempt_columns()))


def make_findable(tx: TaskTransaction, task: Task, text: str) -> None:
    """Lets a lookup find the task by any part of this id or reference."""
    if text:
        tx.add(new_row(SearchKey, task_id=task.pk, text=folded(text)))
