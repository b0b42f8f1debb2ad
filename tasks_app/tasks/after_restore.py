"""Tasks from a backup. The installation went on after it was taken, and what it sent then is not on record."""

from datetime import datetime

from tasks_app.common.errors import Refused
from tasks_app.models import Task
from tasks_app.rules.roles import AUTOMATIC, Action
from tasks_app.rules.statuses import Flag
from tasks_app.tasks import attempts, costs, resend, timers
from tasks_app.tasks.transaction import TaskTransaction


def doubt(tx: TaskTransaction, task: Task, taken_at: datetime) -> None:
    """Allows for what may have been sent for this unfinished task. One that was accepted is read as before."""
    task.unseen_since = task.unseen_since or taken_at
    if task.sending:  # it holds its place already, so it must not wait for another
        task.may_be_accepted = True
        timers.leave_queue(task)
    timers.release(task)
    if task.retry_due:
        doubt_retry(tx, task)
    elif not task.provider_task_id and not task.has(Flag.SUBMIT_UNCERTAIN):
        _presume_sent(tx, task, key_is_known=True)
    tx.announce(task)


def doubt_account(tx: TaskTransaction, task: Task) -> None:
    """Leaves to a person what would be sent again under its key, since another account has not seen that key."""
    task.key_seed = None  # as for a retry that is still to come: see `doubt_retry`
    if task.retry_due:
        presume_retried(tx, task)
    elif not task.provider_task_id and not task.has(Flag.SUBMIT_UNCERTAIN):
        _presume_sent(tx, task, key_is_known=False)
    tx.announce(task)


def doubt_retry(tx: TaskTransaction, task: Task) -> None:
    """Lets an automatic retry go ahead only where it comes to the key that it would have had before the restore."""
    definition = tx.account_of(task).definition
    if not (task.key_seed and definition.submit and definition.submit.is_keyed and not definition.retry):
        presume_retried(tx, task)


def presume_retried(tx: TaskTransaction, task: Task) -> None:
    """Leaves the next attempt to a person. Calling the task failed would only invite its caller to pay again."""
    refused = Refused("restored", "This retry may have been sent after the backup that was restored was taken.")
    tx.decide(task, AUTOMATIC, Action.RETRY, refused)
    presume_next_attempt_sent(tx, task, may_resend=False)


def presume_next_attempt_sent(tx: TaskTransaction, task: Task, *, may_resend: bool = True) -> None:
    has_retry_call = tx.account_of(task).definition.retry is not None
    since = task.unseen_since
    in_place = has_retry_call and not task.id_reused_at
    attempts.start_next(tx, task, costs.quote_again(task), task.payer_name, in_place=in_place)
    task.unseen_since = task.first_sent_at = since
    _presume_sent(tx, task, key_is_known=may_resend)


def _presume_sent(tx: TaskTransaction, task: Task, *, key_is_known: bool) -> None:
    """Treats the task as perhaps sent. While its key surely holds it goes again, and gets the job if there is one."""
    earliest_send = max(filter(None, (task.unseen_since, task.queued_at)))
    task.first_sent_at = task.first_sent_at or earliest_send
    if not task.may_be_accepted:  # no request of it is on record as having left
        account = tx.account_of(task)
        task.sent_version, task.account_digest = account.version, account.digest
    task.may_be_accepted, task.expires_at = True, None
    if key_is_known and resend.is_safe(tx, task):
        task.alarm_at = tx.now  # which sets the right one
        task.due_at = None if task.queued_at else tx.now
    else:
        resend.raise_uncertain(tx, task)
    tx.copy_to_attempt(task)
