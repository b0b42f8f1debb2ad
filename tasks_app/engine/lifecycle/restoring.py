"""Tasks from a backup. The installation went on after it was taken, and what it sent then is not on record."""

from datetime import datetime

from tasks_app.engine.lifecycle import beginning, pacing
from tasks_app.engine.lifecycle.ledger import Ledger
from tasks_app.models import Lane, Task
from tasks_app.rules.errors import Refused
from tasks_app.rules.roles import AUTOMATIC, Action
from tasks_app.rules.statuses import Flag


def doubt(ledger: Ledger, task: Task, taken_at: datetime) -> None:
    """For each unfinished task. One that the provider had accepted is read as before."""
    task.unseen_since = task.unseen_since or taken_at
    pacing.release(task)
    if task.retry_due:
        presume_retried(ledger, task)
    elif task.lane == Lane.SEND:
        _presume_sent(ledger, task)
    ledger.announce(task)


def presume_retried(ledger: Ledger, task: Task) -> None:
    """Instead of an automatic retry. Calling the task failed would only invite its caller to pay again."""
    refused = Refused("restored", "This retry may have been sent after the backup that was restored was taken.")
    ledger.decide(task, AUTOMATIC, Action.RETRY, refused)
    since, in_place = task.unseen_since, ledger.account(task.provider_id).definition.retry is not None
    beginning.next_attempt(ledger, task, in_place=in_place)
    task.unseen_since = since
    _presume_sent(ledger, task)


def _presume_sent(ledger: Ledger, task: Task) -> None:
    task.may_be_accepted, task.first_sent_at = True, task.first_sent_at or task.unseen_since
    task.due_at = task.alarm_at = task.error_id = None
    task.error_code = ""
    pacing.set_flag(task, Flag.SUBMIT_UNCERTAIN)
    ledger.copy_to_attempt(task)
