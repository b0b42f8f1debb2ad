"""Giving the provider a task's files before its submit, where the definition has an `upload` call.

The task stays in the queue meanwhile, and takes a turn for each file. An upload starts no job, so one that fails in
any unclear way is simply made again.
"""

import json
from datetime import timedelta

from tasks_app.common.jsontext import compact
from tasks_app.models import InputFile, Task
from tasks_app.providers.account import Account
from tasks_app.rules.statuses import CallKind, Cause, ErrorKind, Outcome
from tasks_app.rules.submitting import SubmitOutcome, submit_outcome
from tasks_app.tasks import evidence, finish, input_files, resend, timers, waiting
from tasks_app.tasks.calls import Observation, PlannedCall
from tasks_app.tasks.transaction import TaskTransaction

_TRUSTED_FOR = timedelta(hours=12)  # some providers delete an upload after a day


def next_call(tx: TaskTransaction, task: Task) -> PlannedCall | None:
    """Plans the upload that must come before the task's submit, if one must."""
    account = tx.account_of(task)
    if not (task.has_input_files and account.definition.upload and task.kind_of_send is CallKind.SUBMIT):
        return None
    if task.may_be_accepted:  # it goes again only as the very same bytes
        return None
    for file in _files_of(task):
        is_recent = file.uploaded_at and tx.now - file.uploaded_at < _TRUSTED_FOR
        if not (is_recent and file.value_is_for == _purpose(task, account)):
            call = PlannedCall.about(task, account, CallKind.UPLOAD, Cause.SCHEDULE)
            call.attachments = {file.upload.uid: input_files.attachment_of(file.upload)}
            return call
    return None


def cannot_be_repeated(tx: TaskTransaction, task: Task) -> bool:
    """Whether a submit in doubt had values from uploads that are not on record, as after a restore."""
    if not task.has_input_files or resend.account_as_first_sent(tx, task).definition.upload is None:
        return False
    return any(file.value_is_for != _purpose(task, tx.account_of(task)) for file in _files_of(task))


def attach_files(call: PlannedCall, task: Task) -> None:
    """Gives a submit the task's files, each with what its upload gave."""
    if not task.has_input_files:
        return
    definition = call.account.definition
    for file in _files_of(task):
        value = json.loads(file.value) if definition.upload and file.value else None
        call.attachments[file.upload.uid] = input_files.attachment_of(file.upload, value)
    if not definition.upload and definition.submit and definition.submit.encoding_with_files != "multipart":
        call.input_size += sum(file.size_as_text for file in call.attachments.values())


def begin(tx: TaskTransaction, task: Task, call: PlannedCall, holder: str) -> PlannedCall:
    state = tx.state_of(task)
    state.sends += 1
    call.send = state.sends
    task.alarm_at, task.due_at = timers.lease(task, call, holder, tx.now), None
    task.is_uploading = True
    task.place_until = task.lease_until  # or a task behind it would take the place, once for each file
    return call


def record(tx: TaskTransaction, task: Task, observation: Observation) -> None:
    """Acts on the answer to an upload. Unless the file itself is refused, the task goes back to its turn."""
    call, parsed = observation.call, observation.parsed
    body = evidence.store_observation(tx, task, observation)
    if not task.is_uploading or observation.subject.lease != task.lease_until:
        return
    timers.release(task)
    waiting.set_alarm(tx, task)
    outcome = submit_outcome(parsed.outcome, parsed.code, call.account.definition.resend_on, repeating_key=False)
    if outcome is SubmitOutcome.ACCEPTED:
        file = InputFile.objects.filter(task=task, upload__uid__in=call.attachments)
        file.update(value=compact(parsed.result), value_is_for=_purpose(task, call.account), uploaded_at=tx.now)
    elif parsed.outcome is not Outcome.INTERRUPTED:
        task.sends += 1  # the queue tells tried tasks from untried ones by this
        evidence.keep_refusal(tx, task, observation, body)
        if outcome is SubmitOutcome.REFUSED:
            waiting.note_bad_input(tx, task)
            task.error_kind = ErrorKind.PERMANENT if parsed.reply else ErrorKind.UNCLASSIFIED
            finish.fail(tx, task, tx.now, may_retry=False)
        else:
            waiting.keep_turn(tx, task, observation, body)
    tx.announce(task)


def give_up_for_lost(tx: TaskTransaction, task: Task) -> None:
    evidence.store_lost_call(tx, task, CallKind.UPLOAD)
    timers.release(task)
    waiting.set_alarm(tx, task)


def _files_of(task: Task) -> list[InputFile]:
    return list(InputFile.objects.filter(task=task).select_related("upload__blob").order_by("pk"))


def _purpose(task: Task, account: Account) -> str:
    """Names the attempt and the account that an upload's value is good for."""
    return f"{task.attempt} {account.digest}"
