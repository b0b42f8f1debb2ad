"""A submit that may have been accepted. It goes again only as the same bytes, under a key that still holds."""

from dataclasses import replace
from datetime import datetime
from typing import Any

from django.utils.crypto import salted_hmac

from tasks_app.engine.lifecycle import pacing
from tasks_app.engine.lifecycle.ledger import Ledger
from tasks_app.models import Payload, ProviderVersion, Task
from tasks_app.providers.account import Account, parsed
from tasks_app.providers.requests import Request, build
from tasks_app.providers.sealing import CannotUnseal
from tasks_app.rules.statuses import CallKind, Flag
from tasks_app.rules.submitting import seconds_to_trust_key


def trusted_until(ledger: Ledger, task: Task) -> datetime:
    """Nothing is sent from this instant on. Without a key, that is the instant of the first send."""
    submit = account_as_first_sent(ledger, task).definition.submit
    is_keyed = submit is not None and submit.is_keyed and kind_of_send(task) is CallKind.SUBMIT
    seconds = seconds_to_trust_key(submit.idempotency_ttl) if submit and is_keyed else 0
    return pacing.after(task.first_sent_at or ledger.now, seconds)


def raise_uncertain(ledger: Ledger, task: Task) -> None:
    """From here on only an id settles the attempt."""
    pacing.leave_queue(task)
    pacing.set_flag(task, Flag.SUBMIT_UNCERTAIN)
    task.due_at = task.alarm_at = None
    task.error_id, task.error_kind, task.error_code = None, "", ""
    ledger.log("attempt", task, "submit_uncertain")


def account_as_first_sent(ledger: Ledger, task: Task) -> Account:
    """With the definition that made the request in doubt, since a later one could give other bytes."""
    account = ledger.account(task.provider_id)
    if task.sent_version in (None, account.version):
        return account
    version = ProviderVersion.objects.get(provider_id=task.provider_id, number=task.sent_version)
    return replace(account, version=version.number, definition=parsed(version.document))


def kind_of_send(task: Task) -> CallKind:
    return CallKind.RETRY if task.retries_id else CallKind.SUBMIT


def request_of(task: Task, account: Account) -> Request:
    """Raises CannotBuild."""
    return build(account.definition, kind_of_send(task), {**account.scope(task), "input": _input(task)})


def digest_of(request: Request, current: Account) -> str:
    """Another secret or address may be another account, which has not seen the key, so those count too."""
    try:
        secret = current.secret
    except CannotUnseal:
        secret = ""  # the call will report this
    identity = [current.definition.base_url, current.definition.auth.model_dump(), secret]
    head = repr([*identity, request.method, str(request.url), request.headers]).encode()
    return salted_hmac("longwatch.request", head + request.body, algorithm="sha256").hexdigest()


def _input(task: Task) -> Any:
    payload = Payload.objects.filter(pk=task.input_id).first() if task.input_id and not task.retries_id else None
    return payload.value if payload else None
