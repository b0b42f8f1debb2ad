"""A task in its provider's queue. Nothing has been accepted, so a refusal or a long wait costs it nothing."""

import hashlib
from collections.abc import Collection

from django.db.models import QuerySet

from tasks_app.engine.errands import Report
from tasks_app.engine.lifecycle import ending, evidence, keyed, pacing
from tasks_app.engine.lifecycle.ledger import Ledger
from tasks_app.models import Payload, Task, Traffic
from tasks_app.providers.account import definition_of
from tasks_app.rules import admission as rules
from tasks_app.rules import queue, schedule
from tasks_app.rules.admission import ACCOUNT_TROUBLE, SINGLED_OUT_AT, Line, Refusal
from tasks_app.rules.statuses import ErrorKind, Flag, Status

_LONGEST_COMMON_REPLY = 2000


def set_alarm(ledger: Ledger, task: Task) -> None:
    pacing.set_queue_alarm(task)
    if task.may_be_accepted:  # after a restore, it waits only while its key holds
        task.alarm_at = min(filter(None, (task.alarm_at, keyed.trusted_until(ledger, task))))


def sound_alarm(ledger: Ledger, task: Task) -> None:
    if task.may_be_accepted and ledger.now >= keyed.trusted_until(ledger, task):
        keyed.raise_uncertain(ledger, task)
    elif task.expires_at and task.expires_at <= ledger.now:
        _expire(ledger, task)
    else:
        is_late = task.queued_at is not None and ledger.now >= pacing.after(task.queued_at, task.profile.deadline)
        pacing.set_flag(task, Flag.START_DELAYED, is_late or task.has(Flag.START_DELAYED))
        set_alarm(ledger, task)


def take_turn(ledger: Ledger, task: Task) -> None:
    """Its caller has had a turn, since the task leaves the queue with its submit."""
    traffic = ledger.traffic[task.provider_id]
    entry = entry_of(traffic, task.id, task.caller, task.workload)
    traffic.admission.served = queue.after_turn(traffic.admission.served, entry)


def entry_of(traffic: Traffic, task_id: int, caller: str, workload: str) -> queue.Entry:
    definition = definition_of(traffic.provider)
    key = definition.workload_key(workload)
    unstated_cap = [key] if key in traffic.admission.lines else []
    return queue.Entry(task_id, caller, key, " ".join(definition.caps_on(key) or unstated_cap))


def note_accepted(ledger: Ledger, task: Task, report: Report) -> None:
    """Call this before the task changes. What became of this task tells whose the others' refusals were."""
    if task.queued_at:
        take_turn(ledger, task)
    admission, was_rejected = ledger.traffic[task.provider_id].admission, task.rejected_since is not None
    workload, deadline = _workload(ledger, task), task.profile.deadline
    admission.accept(workload, report.errand.send, report.returned_at, deadline, was_rejected=was_rejected)
    refused = Task.objects.filter(provider_id=task.provider_id).waiting().filter(sends__gt=0).exclude(pk=task.pk)
    beside_it = refused.filter(workload__iexact=task.workload)
    if was_rejected:
        for other in ledger.load(refused.filter(rejected_since__isnull=False)):
            other.overtaken, other.rejected_since = 0, None
    elif report.errand.out_of_turn:
        for other in ledger.load(beside_it):
            overtaken = other.overtaken + rules.overtaking(other.rejected_since, ledger.now, other.profile.deadline)
            other.overtaken = min(overtaken, SINGLED_OUT_AT)
    elif task.overtaken:  # so that was luck, as it is likely to have been for the others
        for other in ledger.load(beside_it.filter(overtaken__gt=0, overtaken__lt=SINGLED_OUT_AT)):
            other.overtaken = 0


def note_doubt(ledger: Ledger, task: Task, report: Report) -> None:
    traffic = ledger.traffic[task.provider_id]
    take_turn(ledger, task)
    traffic.admission.doubt(_workload(ledger, task), report.errand.send, traffic.sends, ledger.now)


def note_bad_input(ledger: Ledger, task: Task) -> None:
    take_turn(ledger, task)
    ledger.traffic[task.provider_id].admission.answer(_workload(ledger, task))


def keep_turn(ledger: Ledger, task: Task, report: Report, body: Payload | None) -> None:
    """After a refusal that accepted nothing."""
    traffic, at = ledger.traffic[task.provider_id], report.returned_at
    task.place_until = None
    task.first_sent_at = task.first_sent_at if task.may_be_accepted else None
    running = Task.objects.filter(provider_id=task.provider_id).holding_places(ledger.now).exclude(provider_task_id="")
    ledger.write_tasks()
    refusal = Refusal(
        by=rules.blocker_of(report.finding.outcome, report.finding.code),
        workload=_workload(ledger, task),
        send=report.errand.send,
        at=at,
        retry_after=report.retry_after,
        overtaken=task.overtaken,
        out_of_turn=report.errand.out_of_turn,
        running=running.count(),
    )
    task.rejected_since = (task.rejected_since or at) if refusal.by in ACCOUNT_TROUBLE else None

    def delay(waits: int) -> float:
        return schedule.jittered_wait(task.profile, waits, ledger.random)

    if task.overtaken >= SINGLED_OUT_AT:
        task.due_at = report.retry_after or pacing.after(at, delay(task.sends - 1))
    else:
        traffic.admission.refuse(refusal, traffic.sends, delay)
    line = traffic.admission.line(refusal.workload, traffic.sends, at)
    _remember_refusal(line, task, report, body)
    if _is_rejected_alone(ledger, task, line):
        task.error_kind = ErrorKind.TRANSIENT
        ending.fail(ledger, task, ledger.now, may_retry=True)
    else:
        set_alarm(ledger, task)


def time_out(ledger: Ledger, tasks: QuerySet[Task], line: Line, timeouts: Collection[tuple[int, float]]) -> None:
    """Has the tasks that have had their `queue_timeout` expire. `timeouts` gives that of each profile version."""
    for version_id, seconds in timeouts:
        if queued_by := line.timed_out_if_queued_by(seconds):
            overdue = tasks.filter(profile_version_id=version_id, queued_at__lte=queued_by, may_be_accepted=False)
            # There may be thousands, so their alarms end them a batch at a time.
            unmarked = overdue.exclude(expires_at__lte=ledger.now)
            ledger.update(unmarked, expires_at=ledger.now, alarm_at=ledger.now)


def _is_rejected_alone(ledger: Ledger, task: Task, line: Line) -> bool:
    if task.rejected_since is None or task.may_be_accepted:
        return False
    others_are_accepted = max(task.overtaken, line.overtaken) >= SINGLED_OUT_AT
    for_long = ledger.now >= pacing.after(task.rejected_since, task.profile.deadline)
    return for_long and others_are_accepted and not ledger.traffic[task.provider_id].admission.refuses_anyone


def _remember_refusal(line: Line, task: Task, report: Report, body: Payload | None) -> None:
    text = body.text if body and len(body.text) <= _LONGEST_COMMON_REPLY else ""
    reply_digest = hashlib.sha256(text.encode()).hexdigest()
    input_digest = Payload.digest_in(task.input_id) if task.input_id else ""
    if (reply_digest, task.caller) != (line.reply_digest, line.refused_caller):
        line.common_reply = ""
    elif input_digest != line.input_digest:
        line.common_reply = text
    line.problem, line.refused_caller = report.finding.problem, task.caller
    line.input_digest, line.reply_digest = input_digest, reply_digest


def _expire(ledger: Ledger, task: Task) -> None:
    admission = ledger.traffic[task.provider_id].admission
    line = admission.lines.get(_workload(ledger, task))
    if line and line.common_reply and line.refused_caller == task.caller:
        ledger.add(reply := Payload.of(task.id, Payload.Form.REPLY, line.common_reply, private=True))
        task.error_id = reply.pk
    elif line and line.problem and not task.error_id:
        task.error_id = evidence.store_words(ledger, task, f"The provider was refusing submits: {line.problem}.")
    task.error_kind = ErrorKind.TRANSIENT if task.error_id else ""
    ending.end(ledger, task, Status.EXPIRED, ledger.now)


def _workload(ledger: Ledger, task: Task) -> str:
    return ledger.account(task.provider_id).definition.workload_key(task.workload)
