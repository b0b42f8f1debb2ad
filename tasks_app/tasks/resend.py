"""When a submit that may have been accepted can go again: as the same bytes, under a key that still holds."""

from dataclasses import replace
from datetime import datetime

from tasks_app.common.durations import after
from tasks_app.models import ProviderVersion, Task
from tasks_app.providers.account import Account, parsed_definition
from tasks_app.rules import listing
from tasks_app.rules.statuses import CallKind, Flag
from tasks_app.rules.submitting import seconds_to_trust_key
from tasks_app.tasks import timers
from tasks_app.tasks.transaction import TaskTransaction


def is_safe(tx: TaskTransaction, task: Task) -> bool:
    """Whether the key still holds, at the same account. Another account would not have seen it."""
    return tx.now < trusted_until(tx, task) and task.account_digest == tx.account_of(task).digest


def trusted_until(tx: TaskTransaction, task: Task) -> datetime:
    """The instant from which nothing is sent. Without a key, that is the instant of the first send."""
    first_sent_at = task.first_sent_at or tx.now
    submit = account_as_first_sent(tx, task).definition.submit
    if submit is None or not submit.is_keyed or task.kind_of_send is not CallKind.SUBMIT:
        return first_sent_at
    return after(first_sent_at, seconds_to_trust_key(submit.idempotency_ttl))


def account_as_first_sent(tx: TaskTransaction, task: Task) -> Account:
    """The account with the definition that made the request in doubt, since a later one could give other bytes."""
    account = tx.account_of(task)
    if task.sent_version in (None, account.version):
        return account
    version = ProviderVersion.objects.get(provider_id=task.provider_id, number=task.sent_version)
    return replace(account, version=version.number, definition=parsed_definition(version.document))


def raise_uncertain(tx: TaskTransaction, task: Task) -> None:
    """Stops sending, and leaves the task to `lost_submits` or to a person. Only an id settles the attempt now."""
    timers.leave_queue(task)
    task.set_flag(Flag.SUBMIT_UNCERTAIN)
    task.due_at = task.alarm_at = None
    task.clear_error()
    if tx.account_of(task).definition.finds_lost_submits:
        state, task.look_at = tx.state_of(task), listing.first_look_at(tx.now)
        state.look_due_at = min(state.look_due_at or task.look_at, task.look_at)
    tx.log("attempt", task, "submit_uncertain")
