"""Step 2 of a task's story: it is sent, without ever paying twice. Once it has an id, `read` takes over.

The lease is the stored intent: it is committed before the request leaves. Whoever finds one expired must assume that
the provider accepted the request.
"""

import re
from datetime import datetime
from typing import Any
from urllib.parse import unquote

from tasks_app.common.durations import after
from tasks_app.common.long_ids import without_signature
from tasks_app.common.masking import DISTINCTIVE_LENGTH
from tasks_app.models import Payload, Task
from tasks_app.rules import schedule
from tasks_app.rules.statuses import CallKind, Cause, ErrorKind, Outcome, Status
from tasks_app.rules.submitting import SubmitOutcome, submit_outcome
from tasks_app.tasks import attempts, costs, evidence, finish, read, resend, reused_ids, timers, uploading, waiting
from tasks_app.tasks.calls import Observation, PlannedCall
from tasks_app.tasks.transaction import TaskTransaction


def begin_send(tx: TaskTransaction, task: Task, holder: str) -> PlannedCall | None:
    """Stores the intent to send and returns the call, or settles the attempt if it must not be sent."""
    call = None
    if task.may_be_accepted and (not resend.is_safe(tx, task) or uploading.cannot_be_repeated(tx, task)):
        resend.raise_uncertain(tx, task)
    elif task.id_reused_at:  # the retry call would run another task's job again
        task.error_id = evidence.store_words(tx, task, "Nothing was sent: its id has gone to another task.")
        _stop_sending(tx, task, ErrorKind.TRANSIENT)
    elif upload := uploading.next_call(tx, task):
        call = uploading.begin(tx, task, upload, holder)
    else:
        call = _plan_call(tx, task)
        _store_intent(tx, task, call, holder)
    tx.announce(task)
    return call


def _plan_call(tx: TaskTransaction, task: Task) -> PlannedCall:
    account = resend.account_as_first_sent(tx, task) if task.may_be_accepted else tx.account_of(task)
    call = PlannedCall.about(task, account, task.kind_of_send, Cause.SCHEDULE)
    if call.kind is CallKind.SUBMIT and task.input_id:
        call.input_text = Payload.objects.filter(pk=task.input_id).values_list("text", flat=True).first()
        call.passed_headers = task.passed_headers or {}
        uploading.attach_files(call, task)
    return call


def _store_intent(tx: TaskTransaction, task: Task, call: PlannedCall, holder: str) -> None:
    state = tx.state_of(task)
    state.sends += 1
    state.admission.last_sent_at = tx.now
    call.send = state.sends

    lease = timers.lease(task, call, holder, tx.now)
    task.alarm_at, task.due_at = lease, None
    task.sends += 1
    task.first_sent_at = task.first_sent_at or tx.now
    task.sent_version = call.account.version
    task.account_digest = tx.account_of(task).digest
    task.place_until = task.place_until or max(after(tx.now, task.profile.deadline), lease)
    tx.copy_to_attempt(task)


def record_send(tx: TaskTransaction, task: Task, observation: Observation) -> None:
    """Acts on the answer to a submit or a retry call."""
    subject, parsed = observation.subject, observation.parsed
    body = evidence.store_observation(tx, task, observation)
    holds_the_lease = subject.lease == task.lease_until
    if holds_the_lease:
        timers.release(task)
    if subject.attempt != task.attempt or task.provider_task_id or task.accepted_at or task.erased_at:
        return

    resend_on = observation.call.account.definition.resend_on
    outcome = submit_outcome(parsed.outcome, parsed.code, resend_on, repeating_key=task.may_be_accepted)
    task.quiet_until = observation.retry_after
    if outcome is not SubmitOutcome.NOT_ACCEPTED:
        costs.note_charge(tx, task, observation)
    if outcome is SubmitOutcome.ACCEPTED:  # an id is taken however late it comes
        waiting.note_accepted(tx, task, observation)
        accept(tx, task, parsed.provider_task_id, parsed.kept, observation.returned_at)
        reused_ids.settle_id(tx, task, observation)
        if (ending := observation.as_a_read) and not task.id_reused_at:
            read.record_ending_at_once(tx, task, ending, body)
    elif holds_the_lease:
        task.may_be_accepted |= outcome is SubmitOutcome.UNKNOWN
        if task.status != Status.ABANDONED:
            _go_on_without_an_id(tx, task, outcome, observation, body)
    tx.log(
        "attempt",
        task,
        outcome,
        http_status=parsed.code,
        provider_task_id=without_signature(task.provider_task_id) or None,
    )
    tx.copy_to_attempt(task)
    tx.announce(task)


def accept(tx: TaskTransaction, task: Task, provider_task_id: str, kept: dict[str, Any], at: datetime) -> None:
    """Gives the attempt its id, from the provider's answer or from a person, and starts watching it."""
    if task.retries_id and provider_task_id != task.retries_id:  # what names the old job would lead back to it
        task.kept = {name: value for name, value in task.kept.items() if not _names(value, task.retries_id)}
    task.provider_task_id, task.kept = provider_task_id, task.kept | kept
    task.flags, task.may_be_accepted = 0, False
    task.clear_error()
    timers.release(task)  # of any other send that is still in flight
    timers.leave_queue(task)
    if provider_task_id != task.retries_id:
        attempts.make_findable(tx, task, provider_task_id)
    timers.start_watching(task, at)
    if task.status == Status.ABANDONED:
        task.alarm_at = None
    else:
        task.status = Status.QUEUED
    read.plan_first_read(tx, task, at)


def _names(value: Any, provider_task_id: str) -> bool:
    """Whether a kept value holds the id. A short one must stand alone, since "1" is also in "eu-west-1"."""
    pattern = re.escape(provider_task_id)
    if len(provider_task_id) < DISTINCTIVE_LENGTH:
        pattern = rf"(?<![\w-]){pattern}(?![\w-])"
    return any(re.search(pattern, text) for text in (str(value), unquote(str(value))))


def sound_alarm(tx: TaskTransaction, task: Task) -> None:
    """Acts when the worker that was sending has gone silent, or the key of a submit in doubt has run out."""
    if task.is_uploading:
        uploading.give_up_for_lost(tx, task)
    elif task.lease_until:
        evidence.store_lost_call(tx, task, task.kind_of_send)
        timers.release(task)
        task.may_be_accepted = True
        _resend_or_ask_a_person(tx, task, tx.now)
    elif tx.now >= resend.trusted_until(tx, task):
        resend.raise_uncertain(tx, task)
    else:
        task.alarm_at = resend.trusted_until(tx, task)
    tx.announce(task)


def _go_on_without_an_id(
    tx: TaskTransaction, task: Task, outcome: SubmitOutcome, observation: Observation, body: Payload | None
) -> None:
    parsed, is_from_the_queue = observation.parsed, task.queued_at is not None
    if parsed.outcome is Outcome.NOT_SENT:
        task.error_id = evidence.store_words(tx, task, f"Nothing was sent: {parsed.problem}.")
        task.first_sent_at = task.first_sent_at if task.may_be_accepted else None
        _stop_sending(tx, task, ErrorKind.UNCLASSIFIED)
        return
    evidence.keep_refusal(tx, task, observation, body)
    if outcome is SubmitOutcome.REFUSED:
        if is_from_the_queue:
            waiting.note_bad_input(tx, task)
        _stop_sending(tx, task, ErrorKind.PERMANENT)
    elif outcome is SubmitOutcome.NOT_ACCEPTED and is_from_the_queue:
        waiting.keep_turn(tx, task, observation, body)
    else:
        if is_from_the_queue:
            waiting.note_doubt(tx, task, observation)
        has_reached_it = parsed.outcome is not Outcome.NO_CONNECTION
        _resend_or_ask_a_person(tx, task, observation.returned_at, counts=has_reached_it)


def _resend_or_ask_a_person(tx: TaskTransaction, task: Task, at: datetime, *, counts: bool = True) -> None:
    """Deals with a lost submit: it goes again while its key holds, and is flagged `submit_uncertain` after that.

    A resend that could not reach the provider does not count, so that an outage does not use them up.
    """
    timers.leave_queue(task)
    trusted_until = resend.trusted_until(tx, task)
    if at >= trusted_until or schedule.resends_are_spent(task.profile, task.waits):
        resend.raise_uncertain(tx, task)
        return
    waits_so_far = task.waits if counts else task.sends - 1
    timers.set_due(task, after(at, schedule.jittered_wait(task.profile, waits_so_far, tx.random)))
    task.alarm_at = trusted_until
    if counts:
        task.waits += 1


def _stop_sending(tx: TaskTransaction, task: Task, kind: ErrorKind) -> None:
    if task.may_be_accepted:
        resend.raise_uncertain(tx, task)
    else:
        task.error_kind = kind
        finish.fail(tx, task, tx.now, may_retry=True)
