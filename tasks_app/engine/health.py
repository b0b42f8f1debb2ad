"""Adds each call and each job's ending to its provider's track record, and backs off when the rule says so."""

import logging
from datetime import datetime, timedelta

from tasks_app.engine.errands import Report
from tasks_app.models import CallTally, Task, Traffic
from tasks_app.rules import health as rules
from tasks_app.rules import scorekeeping
from tasks_app.rules.admission import SINGLED_OUT_AT
from tasks_app.rules.phase import Phase
from tasks_app.rules.statuses import ANSWERS, POLL_KINDS, Outcome, Status
from tasks_app.rules.trackrecord import Ending, ErrorRate, Failure
from tasks_app.rules.traffic import PAUSE_AFTER_BARE_429

logger = logging.getLogger("longwatch")

_SAME_MOMENT = timedelta(seconds=1)  # as an outage begins, the last good replies and the first failures cross


def note_call(traffic: Traffic, task: Task, report: Report) -> None:
    """Call this before the report changes the task."""
    outcome = report.finding.outcome
    if outcome is Outcome.INTERRUPTED:
        return
    if outcome not in ANSWERS:
        traffic.last_failure_at = report.returned_at
    if report.errand.costs_money:
        _note_submit(traffic, task, report)
        return
    if outcome is Outcome.THROTTLED:  # a submit's 429 holds only submits
        slow_down(traffic, report)
    if report.errand.kind in POLL_KINDS:
        note_read = _note_good_read if outcome in ANSWERS else _note_failed_read
        note_read(traffic, task, report)


def note_ending(traffic: Traffic, task: Task, status: Status, at: datetime) -> None:
    """Call this before the task changes. A watched id that had already ended says nothing of the present."""
    is_outcome = status in (Status.SUCCEEDED, Status.FAILED, Status.EXPIRED) and not task.cancel_requested_at
    if is_outcome and task.accepted_at and not task.attempt_has_ended and (task.sends or task.unfinished_at):
        ending = Ending(task=task.pk, failed=status is not Status.SUCCEEDED, accepted_at=task.accepted_at, at=at)
        scorekeeping.note_ending(traffic.track_record, ending, saw_it_start=task.sends > 0)


def note_repair(traffic: Traffic, now: datetime) -> None:
    """After a new key or definition."""
    resume(traffic, now)
    _try_submits_afresh(traffic, now)


def note_submits_resumed(traffic: Traffic, now: datetime) -> None:
    """The end of a pause is a person's word that the trouble is over."""
    traffic.track_record.queue_moved_at, traffic.track_record.endings = now, []
    _try_submits_afresh(traffic, now)


def slow_down(traffic: Traffic, report: Report) -> None:
    """After a 429."""
    until = report.retry_after or report.returned_at + timedelta(seconds=PAUSE_AFTER_BARE_429)
    traffic.blocked_until = traffic.resumed_at = max(until, traffic.blocked_until or until)


def resume(traffic: Traffic, now: datetime) -> None:
    """End the run of failed reads, and the backing off if it had come to that."""
    if scorekeeping.note_reads_work(traffic.track_record) or traffic.backing_off_since:
        traffic.admission.repaired(now)
        traffic.wake_queue(now)
    if traffic.backing_off_since:
        traffic.resumed_at = max(now, traffic.blocked_until or now)
        traffic.backing_off_since = traffic.probed_at = None
        logger.info("provider_resumed", extra={"fields": {"provider": traffic.provider.name}})


def follow_clock(traffic: Traffic, step: timedelta, now: datetime) -> None:
    """After a step back. The tallies of minutes still to come would be counted again when those come."""
    traffic.track_record.move_back(step)
    CallTally.objects.filter(provider_id=traffic.pk, minute__gt=CallTally.minute_of(now)).delete()


def has_waited_since(traffic: Traffic, moment: datetime) -> bool:
    """Whether a task that is in the queue, or is being sent from it, was there at that moment."""
    tasks = Task.objects.filter(provider_id=traffic.pk, queued_at__lte=moment)
    return tasks.waiting().exists() or tasks.filter(lease_until__isnull=False, phase=Phase.SENDING).exists()


def _note_good_read(traffic: Traffic, task: Task, report: Report) -> None:
    at, record = report.returned_at, traffic.track_record
    traffic.last_good_at = max(at, traffic.last_good_at or at)
    if record.reads or record.wrong_reads or traffic.backing_off_since:
        resume(traffic, at)
    if not task.failed_reads:
        scorekeeping.count(record.read_errors, at)


def _note_failed_read(traffic: Traffic, task: Task, report: Report) -> None:
    if task.terminal:  # nobody waits for it, so it must hold nothing back
        return
    record, failure = traffic.track_record, _failure(report)
    # A task that was already failing when a later read of another was answered has trouble of its own.
    if task.failing_since and traffic.last_good_at and task.failing_since + _SAME_MOMENT < traffic.last_good_at:
        record.lone_read = failure
        return
    scorekeeping.note_failed_read(
        record, failure, task.pk, was_answered=task.heard_at is not None, is_first=not task.failed_reads
    )
    if not traffic.backing_off_since and record.reads and rules.should_back_off(record.reads):
        traffic.backing_off_since = traffic.probed_at = failure.at
        fields = {"provider": traffic.provider.name, "outcome": failure.outcome}
        logger.warning("provider_backing_off", extra={"fields": fields})


def _note_submit(traffic: Traffic, task: Task, report: Report) -> None:
    record, errand, at = traffic.track_record, report.errand, report.returned_at
    outcome, workload = report.finding.outcome, errand.account.definition.workload_key(task.workload)
    if outcome is Outcome.ACCEPTED:
        scorekeeping.note_accepted_submit(record, task.pk, workload, errand.send, at)
    elif _says_it_is_full(traffic, report):
        record.submits = None
    elif outcome is Outcome.REJECTED:
        scorekeeping.note_answered_submit(record, errand.send, at)
    elif task.overtaken < SINGLED_OUT_AT:
        if _has_lapsed(traffic, task, at):
            record.submits = None
        scorekeeping.note_failed_submit(
            record, _failure(report), task.pk, workload, traffic.sends, is_first=task.sends == 1
        )


def _says_it_is_full(traffic: Traffic, report: Report) -> bool:
    """A server error in `resend_on` can mean full or down. It is taken for full while jobs of ours run there."""
    outcome = report.finding.outcome
    if outcome is Outcome.KEY_REJECTED or report.finding.code not in report.errand.account.definition.resend_on:
        return outcome is Outcome.THROTTLED
    running = Task.objects.filter(provider_id=traffic.pk).holding_places(report.returned_at)
    return outcome is not Outcome.SERVER_ERROR or running.exclude(provider_task_id="").exists()


def _has_lapsed(traffic: Traffic, task: Task, now: datetime) -> bool:
    """Whether the failed submits so far were followed by a long time with nothing to send."""
    if not (streak := traffic.track_record.submits):
        return False
    lapsed_at = rules.lapses_at(streak.latest.at)
    return (task.queued_at or task.first_sent_at or now) > lapsed_at and not has_waited_since(traffic, lapsed_at)


def _try_submits_afresh(traffic: Traffic, now: datetime) -> None:
    traffic.track_record.submit_errors = ErrorRate()
    if traffic.track_record.submits:
        traffic.track_record.submits.outdated = True
    traffic.admission.repaired(now)
    traffic.wake_queue(now)


def _failure(report: Report) -> Failure:
    return Failure(outcome=report.finding.outcome, code=report.finding.code, at=report.returned_at)
