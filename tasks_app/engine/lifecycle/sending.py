"""Submitting without ever paying twice.

The lease is the stored intent: it is committed before the request leaves. Whoever finds one expired must assume that
the provider accepted the request.
"""

from dataclasses import replace
from datetime import datetime
from typing import Any

from django.utils.crypto import salted_hmac

from tasks_app.engine.errands import Errand, Report
from tasks_app.engine.lifecycle import beginning, ending, evidence, pacing
from tasks_app.engine.lifecycle.ledger import Ledger
from tasks_app.models import Payload, ProviderVersion, Task
from tasks_app.providers.account import Account, parsed
from tasks_app.providers.requests import CannotBuild, Request, build
from tasks_app.providers.sealing import CannotUnseal
from tasks_app.rules import schedule
from tasks_app.rules.statuses import CallKind, Cause, ErrorKind, Flag, Status
from tasks_app.rules.submitting import Fate, fate_of, seconds_to_trust_key


def begin_send(ledger: Ledger, task: Task, holder: str) -> Errand | None:
    """Stores the intent, or settles the attempt if it must not be sent."""
    errand = _prepare(ledger, task)
    if errand:
        task.sends += 1
        task.first_sent_at = task.first_sent_at or ledger.now
        task.lease_until = task.alarm_at = errand.lease = errand.lease_from(ledger.now)
        task.lease_holder, task.due_at = holder, None
        ledger.copy_to_attempt(task)
    ledger.announce(task)
    return errand


def _prepare(ledger: Ledger, task: Task) -> Errand | None:
    if task.first_sent_at and ledger.now >= _last_chance(ledger, task):
        _stop_sending(ledger, task, ErrorKind.TRANSIENT)
        return None
    current = ledger.account(task.provider_id)
    account = _as_first_sent(ledger, task) if task.may_be_accepted else current
    errand = Errand.about(task, account, _kind(task), Cause.SCHEDULE)
    try:
        errand.request = build(account.definition, errand.kind, {**errand.scope, "input": _input(task)})
    except CannotBuild as error:
        task.error_id = evidence.store_words(ledger, task, f"Nothing was sent: {error}.")
        _stop_sending(ledger, task, ErrorKind.UNCLASSIFIED)
        return None
    digest = _digest(errand.request, current)
    if task.may_be_accepted and digest != task.request_digest:
        _raise_uncertain(ledger, task)  # another secret or address may be another account, which has not seen the key
        return None
    task.request_digest, task.sent_version = digest, account.version
    return errand


def record_send(ledger: Ledger, task: Task, report: Report) -> None:
    errand, finding = report.errand, report.finding
    body = evidence.store_call(ledger, task, report)
    ours = errand.lease == task.lease_until
    if ours:
        pacing.release(task)
    if errand.attempt != task.attempt or task.provider_task_id or task.erased_at:
        return
    resend_on = errand.account.definition.resend_on
    fate = fate_of(finding.outcome, finding.code, resend_on, repeating_key=task.may_be_accepted)
    task.quiet_until = report.retry_after
    if fate is Fate.ACCEPTED:  # an id is taken however late it comes
        accept(ledger, task, finding.provider_task_id, finding.kept, report.returned_at)
    elif ours:
        task.may_be_accepted |= fate is Fate.UNKNOWN
        if task.status != Status.ABANDONED:
            _keep_error(ledger, task, report, body)
            _after_no_id(ledger, task, fate, report.returned_at)
    ledger.log("attempt", task, fate, http_status=finding.code, provider_task_id=task.provider_task_id or None)
    ledger.copy_to_attempt(task)
    ledger.announce(task)


def accept(ledger: Ledger, task: Task, provider_task_id: str, kept: dict[str, Any], at: datetime) -> None:
    task.provider_task_id, task.kept = provider_task_id, task.kept | kept
    task.flags, task.may_be_accepted = 0, False
    ending.clear_error(task)
    if provider_task_id != task.retries_id:
        beginning.make_findable(ledger, task, provider_task_id)
    pacing.start_watching(task, at)
    if task.status == Status.ABANDONED:
        task.alarm_at = None
    else:
        task.status = Status.QUEUED
    pacing.plan_first_read(ledger, task, at)


def sound_alarm(ledger: Ledger, task: Task) -> None:
    """Either the worker that was sending has gone silent, or the time for sending again is over."""
    if task.lease_until:
        evidence.store_lost_call(ledger, task, _kind(task))
        pacing.release(task)
        task.may_be_accepted = True
        _after_no_id(ledger, task, Fate.UNKNOWN, ledger.now)
    else:
        _stop_sending(ledger, task, ErrorKind.TRANSIENT)
    ledger.announce(task)


def _after_no_id(ledger: Ledger, task: Task, fate: Fate, at: datetime) -> None:
    if fate is Fate.REFUSED:
        _stop_sending(ledger, task, ErrorKind.PERMANENT)
    elif at >= (last_chance := _last_chance(ledger, task)):
        _stop_sending(ledger, task, ErrorKind.TRANSIENT)
    else:
        pacing.set_due(task, pacing.after(at, schedule.jittered_wait(task.profile, task.sends - 1, ledger.random)))
        task.alarm_at = last_chance


def _stop_sending(ledger: Ledger, task: Task, kind: ErrorKind) -> None:
    if task.may_be_accepted:  # from then on only an id settles the attempt
        _raise_uncertain(ledger, task)
    else:
        task.error_kind = kind
        ending.fail(ledger, task, ledger.now, may_retry=True)


def _raise_uncertain(ledger: Ledger, task: Task) -> None:
    pacing.set_flag(task, Flag.SUBMIT_UNCERTAIN)
    task.due_at = task.alarm_at = None
    ending.clear_error(task)
    ledger.log("attempt", task, "submit_uncertain")


def _keep_error(ledger: Ledger, task: Task, report: Report, body: Payload | None) -> None:
    """The provider's own last words are worth more than our note that it could not be reached afterwards."""
    if body:
        task.error_id, task.error_code = body.pk, report.finding.error_code
    elif not task.error_id or report.finding.reply:
        task.error_id = evidence.store_words(ledger, task, report.finding.problem)


def _last_chance(ledger: Ledger, task: Task) -> datetime:
    """Nothing is sent from this instant on."""
    seconds = task.profile.deadline
    if task.may_be_accepted:
        submit = _as_first_sent(ledger, task).definition.submit
        keyed = submit is not None and submit.is_keyed and _kind(task) is CallKind.SUBMIT
        seconds = min(seconds, seconds_to_trust_key(submit.idempotency_ttl)) if submit and keyed else 0
    return pacing.after(task.first_sent_at or ledger.now, seconds)


def _as_first_sent(ledger: Ledger, task: Task) -> Account:
    """The definition that made the request in doubt, since a later one could give other bytes."""
    account = ledger.account(task.provider_id)
    if task.sent_version in (None, account.version):
        return account
    version = ProviderVersion.objects.get(provider_id=task.provider_id, number=task.sent_version)
    return replace(account, version=version.number, definition=parsed(version.document))


def _kind(task: Task) -> CallKind:
    return CallKind.RETRY if task.retries_id else CallKind.SUBMIT


def _input(task: Task) -> Any:
    payload = Payload.objects.filter(pk=task.input_id).first() if task.input_id and not task.retries_id else None
    return payload.value if payload else None


def _digest(request: Request, current: Account) -> str:
    try:
        secret = current.secret
    except CannotUnseal:
        secret = ""  # the call will report this
    identity = [current.definition.base_url, current.definition.auth.model_dump(), secret]
    head = repr([*identity, request.method, str(request.url), request.headers]).encode()
    return salted_hmac("longwatch.request", head + request.body, algorithm="sha256").hexdigest()
