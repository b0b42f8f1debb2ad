"""Submitting without ever paying twice.

The lease is the stored intent: it is committed before the request leaves. Whoever finds one expired must assume that
the provider accepted the request.
"""

from datetime import datetime
from typing import Any

from tasks_app.engine.errands import Errand, Report
from tasks_app.engine.lifecycle import beginning, ending, evidence, keyed, pacing, reuse, waiting
from tasks_app.engine.lifecycle.ledger import Ledger
from tasks_app.models import Payload, Task
from tasks_app.providers.requests import CannotBuild
from tasks_app.rules import schedule
from tasks_app.rules.statuses import Cause, ErrorKind, Outcome, Status
from tasks_app.rules.submitting import Fate, fate_of


def begin_send(ledger: Ledger, task: Task, holder: str) -> Errand | None:
    """Stores the intent, or settles the attempt if it must not be sent."""
    errand = _prepare(ledger, task)
    if errand:
        traffic = ledger.traffic[task.provider_id]
        traffic.sends = errand.send = traffic.sends + 1
        traffic.admission.last_sent_at = ledger.now
        task.sends += 1
        task.first_sent_at = task.first_sent_at or ledger.now
        task.lease_until = task.alarm_at = errand.lease = errand.lease_from(ledger.now)
        task.lease_holder, task.due_at = holder, None
        task.place_until = task.place_until or max(pacing.after(ledger.now, task.profile.deadline), errand.lease)
        ledger.copy_to_attempt(task)
    ledger.announce(task)
    return errand


def _prepare(ledger: Ledger, task: Task) -> Errand | None:
    if task.may_be_accepted and ledger.now >= keyed.trusted_until(ledger, task):
        keyed.raise_uncertain(ledger, task)
        return None
    if task.id_reused_at:  # the retry call would run another task's job again
        task.error_id = evidence.store_words(ledger, task, "Nothing was sent: its id has gone to another task.")
        _stop_sending(ledger, task, ErrorKind.TRANSIENT)
        return None
    current = ledger.account(task.provider_id)
    account = keyed.account_as_first_sent(ledger, task) if task.may_be_accepted else current
    errand = Errand.about(task, account, keyed.kind_of_send(task), Cause.SCHEDULE)
    try:
        errand.request = keyed.request_of(task, account)
    except CannotBuild as error:
        task.error_id = evidence.store_words(ledger, task, f"Nothing was sent: {error}.")
        _stop_sending(ledger, task, ErrorKind.UNCLASSIFIED)
        return None
    digest = keyed.digest_of(errand.request, current)
    if task.may_be_accepted and digest != task.request_digest:
        keyed.raise_uncertain(ledger, task)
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
        waiting.note_accepted(ledger, task, report)
        accept(ledger, task, finding.provider_task_id, finding.kept, report.returned_at)
        reuse.settle_id(ledger, task, report)
    elif ours:
        task.may_be_accepted |= fate is Fate.UNKNOWN
        if task.status != Status.ABANDONED:
            _keep_error(ledger, task, report, body)
            _after_no_id(ledger, task, fate, report, body)
    ledger.log("attempt", task, fate, http_status=finding.code, provider_task_id=task.provider_task_id or None)
    ledger.copy_to_attempt(task)
    ledger.announce(task)


def accept(ledger: Ledger, task: Task, provider_task_id: str, kept: dict[str, Any], at: datetime) -> None:
    task.provider_task_id, task.kept = provider_task_id, task.kept | kept
    task.flags, task.may_be_accepted = 0, False
    pacing.release(task)  # of any other send that is still in flight
    pacing.leave_queue(task)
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
    """Either the worker that was sending has gone silent, or the key of a submit in doubt has run out."""
    if task.lease_until:
        evidence.store_lost_call(ledger, task, keyed.kind_of_send(task))
        pacing.release(task)
        task.may_be_accepted = True
        _plan_resend(ledger, task, ledger.now)
    elif ledger.now >= (trusted_until := keyed.trusted_until(ledger, task)):
        keyed.raise_uncertain(ledger, task)
    else:
        task.alarm_at = trusted_until
    ledger.announce(task)


def _after_no_id(ledger: Ledger, task: Task, fate: Fate, report: Report, body: Payload | None) -> None:
    is_from_the_queue = task.queued_at is not None
    if fate is Fate.REFUSED:
        if is_from_the_queue:
            waiting.note_bad_input(ledger, task)
        _stop_sending(ledger, task, ErrorKind.PERMANENT)
    elif fate is Fate.NOT_ACCEPTED and is_from_the_queue:
        waiting.keep_turn(ledger, task, report, body)
    else:
        if is_from_the_queue:
            waiting.note_doubt(ledger, task, report)
        _plan_resend(ledger, task, report.returned_at, counts=report.finding.outcome is not Outcome.NO_CONNECTION)


def _plan_resend(ledger: Ledger, task: Task, at: datetime, *, counts: bool = True) -> None:
    """A resend that could not reach the provider does not count, so an outage does not use them up."""
    pacing.leave_queue(task)
    trusted_until = keyed.trusted_until(ledger, task)
    if at >= trusted_until or schedule.resends_are_spent(task.profile, task.waits):
        keyed.raise_uncertain(ledger, task)
        return
    waits_so_far = task.waits if counts else task.sends - 1
    pacing.set_due(task, pacing.after(at, schedule.jittered_wait(task.profile, waits_so_far, ledger.random)))
    task.waits += counts
    task.alarm_at = trusted_until


def _stop_sending(ledger: Ledger, task: Task, kind: ErrorKind) -> None:
    if task.may_be_accepted:
        keyed.raise_uncertain(ledger, task)
    else:
        task.error_kind = kind
        ending.fail(ledger, task, ledger.now, may_retry=True)


def _keep_error(ledger: Ledger, task: Task, report: Report, body: Payload | None) -> None:
    """The provider's own last words are worth more than our note that it could not be reached afterwards."""
    if body:
        task.error_id, task.error_code = body.pk, report.finding.error_code
    elif not task.error_id or report.finding.reply:
        task.error_id = evidence.store_words(ledger, task, report.finding.problem)
