"""Tasks from a backup. The installation went on after it was taken, and what it sent then is not on record."""

import contextlib
from datetime import datetime

from tasks_app.engine.lifecycle import beginning, keyed, pacing
from tasks_app.engine.lifecycle.ledger import Ledger
from tasks_app.models import Task
from tasks_app.providers.requests import CannotBuild
from tasks_app.rules.errors import Refused
from tasks_app.rules.roles import AUTOMATIC, Action
from tasks_app.rules.statuses import Flag


def doubt(ledger: Ledger, task: Task, taken_at: datetime) -> None:
    """For each unfinished task. One that the provider had accepted is read as before."""
    task.unseen_since = task.unseen_since or taken_at
    if task.sending:  # it holds its place already, so it must not wait for another
        task.may_be_accepted = True
        pacing.leave_queue(task)
    pacing.release(task)
    if task.retry_due:
        doubt_retry(ledger, task)
    elif not task.provider_task_id and not task.has(Flag.SUBMIT_UNCERTAIN):
        _presume_sent(ledger, task, key_is_known=True)
    ledger.announce(task)


def doubt_retry(ledger: Ledger, task: Task) -> None:
    """An automatic retry goes ahead only where it comes to the key that it would have had before the restore."""
    definition = ledger.account(task.provider_id).definition
    if not (task.key_seed and definition.submit and definition.submit.is_keyed and not definition.retry):
        presume_retried(ledger, task)


def presume_retried(ledger: Ledger, task: Task) -> None:
    """Leaves the next attempt to a person. Calling the task failed would only invite its caller to pay again."""
    refused = Refused("restored", "This retry may have been sent after the backup that was restored was taken.")
    ledger.decide(task, AUTOMATIC, Action.RETRY, refused)
    presume_next_attempt_sent(ledger, task, may_resend=False)


def presume_next_attempt_sent(ledger: Ledger, task: Task, *, may_resend: bool = True) -> None:
    has_retry_call = ledger.account(task.provider_id).definition.retry is not None
    since = task.unseen_since
    beginning.next_attempt(ledger, task, in_place=has_retry_call and not task.id_reused_at)
    task.unseen_since = task.first_sent_at = since
    _presume_sent(ledger, task, key_is_known=may_resend)


def _presume_sent(ledger: Ledger, task: Task, *, key_is_known: bool) -> None:
    """While its key surely holds, it is sent in its turn, and the provider answers with the job if it has one."""
    earliest_send = max(filter(None, (task.unseen_since, task.queued_at)))
    task.first_sent_at = task.first_sent_at or earliest_send
    if not task.may_be_accepted:  # so no request of it is on record as having left
        task.sent_version, task.request_digest = ledger.account(task.provider_id).version, ""
    task.may_be_accepted, task.expires_at = True, None
    if key_is_known and ledger.now < keyed.trusted_until(ledger, task):
        _note_request(ledger, task)
        task.alarm_at = ledger.now  # which sets the right one
        task.due_at = None if task.queued_at else ledger.now
    else:
        keyed.raise_uncertain(ledger, task)
    ledger.copy_to_attempt(task)


def _note_request(ledger: Ledger, task: Task) -> None:
    """So that it is not sent if the secret or the address changes before its turn."""
    if not task.request_digest:
        account = ledger.account(task.provider_id)
        with contextlib.suppress(CannotBuild):  # which its turn will find too
            task.request_digest = keyed.digest_of(keyed.request_of(task, account), account)
