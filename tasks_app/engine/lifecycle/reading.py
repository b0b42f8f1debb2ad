"""A read, from its lease to the plan for the next. The poller, a recheck and the gate all record theirs here."""

from datetime import datetime

from tasks_app.engine.errands import Errand, Report
from tasks_app.engine.lifecycle import ending, evidence, pacing
from tasks_app.engine.lifecycle.believing import Word, believe
from tasks_app.engine.lifecycle.ledger import Ledger
from tasks_app.models import Call, Payload, Task
from tasks_app.providers.replies import Reply, judge_again
from tasks_app.rules.schedule import UNCOUNTED_FAILED_READS
from tasks_app.rules.statuses import (
    ANSWERS,
    FAILED_READS_TO_FLAG,
    IN_PROGRESS,
    CallKind,
    Cause,
    Flag,
    Outcome,
    Status,
)

_ON_SCHEDULE = (Cause.SCHEDULE, Cause.FOLLOW_UP)


def begin_read(ledger: Ledger, task: Task, holder: str, *, probe: bool = False) -> Errand | None:
    """Leases the task for its next call. An automatic retry that has no id to read starts at once instead."""
    if task.lease_until:
        give_up_for_lost(ledger, task)
        if task.due_at is None:
            return None
    if task.retry_due and (task.id_reused_at or not task.provider_task_id):
        ending.retry_automatically(ledger, task, None)
        ledger.announce(task)
        return None
    errand = Errand.about(task, ledger.account(task.provider_id), _kind(ledger, task), _cause(task, ledger.now, probe))
    task.lease_until = errand.lease = errand.lease_from(ledger.now)
    task.lease_holder, task.hinted = holder, False
    return errand


def give_up_for_lost(ledger: Ledger, task: Task) -> None:
    """A read that never reported back is repeated at once, but counts, since its reply may be what stops workers."""
    evidence.store_lost_call(ledger, task, _kind(ledger, task))
    pacing.release(task)
    task.reads_left = max(task.reads_left - 1, 0)
    task.failed_reads += 1
    if task.failed_reads >= FAILED_READS_TO_FLAG:
        pacing.set_flag(task, Flag.READ_FAILING, not task.terminal)
        task.due_at = task.due_at if task.reads_left else None
        ledger.announce(task)


def _kind(ledger: Ledger, task: Task) -> CallKind:
    return (
        CallKind.FETCH if task.awaiting_result and ledger.account(task.provider_id).definition.fetch else CallKind.READ
    )


def _cause(task: Task, now: datetime, probe: bool) -> Cause:
    if task.retry_due:
        return Cause.AUTO_RETRY
    if probe and not (task.due_at and task.due_at <= now):
        return Cause.PROBE
    if task.hinted:
        return Cause.HINT
    following_up = task.close_until and task.close_until < now and not task.alarm_at
    return Cause.FOLLOW_UP if following_up else Cause.SCHEDULE


def record_read(ledger: Ledger, task: Task, report: Report) -> None:
    errand, finding = report.errand, report.finding
    body = evidence.store_call(ledger, task, report)
    if errand.attempt != task.attempt or errand.scope["id"] != task.provider_task_id or task.erased_at:
        return
    if task.id_reused_at:
        return
    task.reads += 1
    read_before = task.last_read_at
    task.last_read_at = max(report.returned_at, task.last_read_at or report.returned_at)
    if errand.lease:
        if errand.lease != task.lease_until:
            return  # another worker has taken the task over
        pacing.release(task)
    if finding.outcome is Outcome.INTERRUPTED:
        return  # still due
    _count(ledger, task, report, read_before)
    if errand.cause is Cause.HINT and not task.retry_due:
        task.due_at = None  # the callback's time has been served
    # A time still to come was stored before the clock stepped back.
    in_order = task.heard_at is None or report.sent_at >= task.heard_at or task.heard_at > ledger.now
    unknown_before = _unknown_word(task)
    if in_order:
        _apply(ledger, task, report, body)
    _plan_next(ledger, task, report, in_order)
    if _unknown_word(task) not in (None, unknown_before):
        ledger.log("unknown_word", task, "unknown_status")
    ledger.announce(task)
    if task.due_at is None:
        ledger.copy_to_attempt(task)
    if finding.outcome is Outcome.UNKNOWN_WORD and errand.account.version != task.provider.version:
        judge_stored_word(ledger, task, body)  # the word may have been mapped while this read was in flight


def _count(ledger: Ledger, task: Task, report: Report, read_before: datetime | None) -> None:
    """Takes the read from what is left of the watch. Time in which the task could not be read takes nothing."""
    if task.due_at is None:
        return
    in_an_outage = ledger.traffic[task.provider_id].backing_off_since is not None
    is_forgiven = (
        report.finding.outcome not in ANSWERS
        and task.profile.follow_up_for > 0
        and (in_an_outage or task.failed_reads < UNCOUNTED_FAILED_READS)
    )
    if is_forgiven:
        pacing.give_back_lost_time(task, read_before or task.due_at, report.returned_at)
        return
    pacing.give_back_lost_time(task, max(task.due_at, read_before or task.due_at), report.sent_at)
    if report.errand.cause in _ON_SCHEDULE:
        task.reads_left = max(task.reads_left - 1, 0)


def _unknown_word(task: Task) -> str | None:
    return task.raw_status if task.has(Flag.UNKNOWN_STATUS) else None


def _apply(ledger: Ledger, task: Task, report: Report, body: Payload | None) -> None:
    errand, finding, at = report.errand, report.finding, report.returned_at
    task.quiet_until = report.retry_after or task.quiet_until
    if finding.outcome in ANSWERS:
        task.heard_at, task.judged_version = report.sent_at, errand.account.version
        task.failed_reads, task.failing_since = 0, None
        if finding.outcome in IN_PROGRESS and task.status != Status.SUCCEEDED:
            task.unfinished_at, task.unseen_since = report.sent_at, None
        newly_mapped = finding.word is not None and finding.word == _unknown_word(task)
        may_retry = errand.cause is not Cause.GATE and not newly_mapped
        believe(ledger, task, Word(errand.account.definition, errand.kind, finding, body, at, may_retry))
    else:
        task.failed_reads += 1
        task.failing_since = task.failing_since or at
    pacing.set_flag(task, Flag.READ_FAILING, task.failed_reads >= FAILED_READS_TO_FLAG and not task.terminal)
    # A failed read may be the first after a long stop, so it takes several to give up on a result.
    has_looked = not 0 < task.failed_reads < FAILED_READS_TO_FLAG
    if has_looked and (grace_ends := pacing.result_grace_ends(task)) and at >= grace_ends:
        ending.succeed(ledger, task, at)
        pacing.set_flag(task, Flag.RESULT_MISSING)


def _plan_next(ledger: Ledger, task: Task, report: Report, in_order: bool) -> None:
    errand, at = report.errand, report.returned_at
    fetch_is_next = task.awaiting_result and report.fetch is not None
    if task.retry_due:
        if errand.cause is Cause.AUTO_RETRY and fetch_is_next:
            pacing.set_due(task, at)
        elif errand.cause is Cause.AUTO_RETRY and in_order:
            ending.retry_automatically(ledger, task, report)
        return
    if task.deadline_at and report.sent_at >= task.deadline_at:
        pacing.pass_deadline(task, at)
    pacing.plan_read(ledger, task, at, on_schedule=errand.cause in (*_ON_SCHEDULE, Cause.AUTO_RETRY))
    if fetch_is_next:
        pacing.set_due(task, at)


def judge_stored_word(ledger: Ledger, task: Task, body: Payload | None = None) -> None:
    """Settle a task under an unknown word from the reply that had it, since the provider may have forgotten the id."""
    if not task.has(Flag.UNKNOWN_STATUS):
        return
    account = ledger.account(task.provider_id)
    task.judged_version = account.version
    calls = Call.objects.filter(
        task=task, attempt=task.attempt, outcome=Outcome.UNKNOWN_WORD, raw_status=task.raw_status
    )
    call = calls.select_related("body").order_by("-id").first()
    body = body or (call.body if call else None)
    reply = Reply((call and call.http_status) or 200, {}, body.text if body else "")
    finding = judge_again(account.definition, task.raw_status or "", reply, account.scope(task))
    if finding.outcome is Outcome.UNKNOWN_WORD:
        return
    word = Word(account.definition, CallKind.READ, finding, body, ledger.now, may_retry=False, is_stored=True)
    believe(ledger, task, word)
    pacing.set_flag(task, Flag.UNKNOWN_STATUS, False)
    if not task.terminal or task.awaiting_result:
        if task.due_at is None:
            pacing.watch_closely(task, ledger.now, task.profile.deadline)
        pacing.set_due(task, ledger.now)
    ledger.announce(task)
