"""Adds each call and each job's ending to its provider's track record, and backs off when the rule says so."""

import logging
from datetime import datetime, timedelta

from tasks_app.models import CallTally, ProviderState, Task
from tasks_app.rules import health as rules
from tasks_app.rules import scorekeeping
from tasks_app.rules.admission import SINGLED_OUT_AT
from tasks_app.rules.phase import Phase
from tasks_app.rules.ratelimit import PAUSE_AFTER_BARE_429
from tasks_app.rules.statuses import ANSWERS, POLL_KINDS, Outcome, Status
from tasks_app.rules.trackrecord import Ending, ErrorRate, Failure
from tasks_app.tasks.calls import CallResult

logger = logging.getLogger("longwatch")

_SAME_MOMENT = timedelta(seconds=1)  # as an outage begins, the last good replies and the first failures cross


def note_call(state: ProviderState, task: Task, result: CallResult) -> None:
    """Adds a call to its provider's track record. Call it before the result changes the task."""
    outcome = result.parsed.outcome
    if outcome is Outcome.INTERRUPTED:
        return
    if outcome not in ANSWERS:
        state.last_failure_at = result.returned_at
    if result.call.is_from_the_queue:
        if result.call.costs_money or outcome not in ANSWERS:  # an upload that works does not show that submits do
            _note_submit(state, task, result)
        return
    if outcome is Outcome.THROTTLED:  # a submit's 429 holds only submits
        slow_down(state, result)
    if result.call.kind in POLL_KINDS:
        note_read = _note_good_read if outcome in ANSWERS else _note_failed_read
        note_read(state, task, result)


def note_ending(state: ProviderState, task: Task, status: Status, at: datetime) -> None:
    """Adds a job's ending to its provider's track record. Call it before the task changes.

    A watched id that had already ended is left out, since it says nothing of the present.
    """
    is_outcome = status in (Status.SUCCEEDED, Status.FAILED, Status.EXPIRED) and not task.cancel_requested_at
    was_seen_unfinished = task.sends or task.unfinished_at
    if is_outcome and was_seen_unfinished and task.accepted_at and not task.attempt_has_ended:
        ending = Ending(task=task.pk, failed=status is not Status.SUCCEEDED, accepted_at=task.accepted_at, at=at)
        scorekeeping.note_ending(state.track_record, ending, saw_it_start=task.sends > 0)


def note_reads_work(state: ProviderState, at: datetime) -> None:
    """Notes that a read, or a list, has been answered."""
    record = state.track_record
    state.last_good_at = max(at, state.last_good_at or at)
    if record.reads or record.wrong_reads or state.backing_off_since:
        resume(state, at)


def note_repair(state: ProviderState, now: datetime) -> None:
    """Gives the provider a fresh start, after a new key or definition."""
    resume(state, now)
    _try_submits_afresh(state, now)


def note_submits_resumed(state: ProviderState, now: datetime) -> None:
    """Gives submits a fresh start. The end of a pause is a person's word that the trouble is over."""
    state.track_record.queue_moved_at, state.track_record.endings = now, []
    _try_submits_afresh(state, now)


def slow_down(state: ProviderState, result: CallResult) -> None:
    """Holds the provider's calls after a 429, for as long as it asks."""
    hold_calls(state, result.retry_after or result.returned_at + timedelta(seconds=PAUSE_AFTER_BARE_429))


def hold_calls(state: ProviderState, until: datetime) -> None:
    state.blocked_until = state.resumed_at = max(until, state.blocked_until or until)


def resume(state: ProviderState, now: datetime) -> None:
    """Ends the streak of failed reads, and the backing off if it had come to that."""
    if scorekeeping.note_reads_work(state.track_record) or state.backing_off_since:
        state.admission.repaired(now)
        state.wake_queue(now)
    if state.backing_off_since:
        state.resumed_at = max(now, state.blocked_until or now)
        state.backing_off_since = state.outage_checked_at = None
        logger.info("provider_resumed", extra={"fields": {"provider": state.provider.name}})


def follow_clock(state: ProviderState, step: timedelta, now: datetime) -> None:
    """Moves the track record back with the clock.

    The tallies of minutes still to come are dropped, or they would be counted again when those come.
    """
    state.track_record.move_back(step)
    CallTally.objects.filter(provider_id=state.pk, minute__gt=CallTally.minute_of(now)).delete()


def has_waited_since(state: ProviderState, moment: datetime) -> bool:
    """Whether a task that is in the queue, or is being sent from it, was there at that moment."""
    tasks = Task.objects.filter(provider_id=state.pk, queued_at__lte=moment)
    return tasks.waiting().exists() or tasks.filter(lease_until__isnull=False, phase=Phase.SENDING).exists()


def _note_good_read(state: ProviderState, task: Task, result: CallResult) -> None:
    note_reads_work(state, result.returned_at)
    if not task.failed_reads:
        scorekeeping.count(state.track_record.read_errors, result.returned_at)


def _note_failed_read(state: ProviderState, task: Task, result: CallResult) -> None:
    if task.terminal:  # nobody waits for it, so it must hold nothing back
        return
    record, failure = state.track_record, _failure(result)
    # A task that was already failing when a later read of another was answered has trouble of its own.
    if task.failing_since and state.last_good_at and task.failing_since + _SAME_MOMENT < state.last_good_at:
        record.lone_read = failure
        return
    scorekeeping.note_failed_read(
        record, failure, task.pk, was_answered=task.heard_at is not None, is_first=not task.failed_reads
    )
    if not state.backing_off_since and record.reads and rules.should_back_off(record.reads):
        state.backing_off_since = state.outage_checked_at = failure.at
        fields = {"provider": state.provider.name, "outcome": failure.outcome}
        logger.warning("provider_backing_off", extra={"fields": fields})


def _note_submit(state: ProviderState, task: Task, result: CallResult) -> None:
    record, call, at = state.track_record, result.call, result.returned_at
    outcome, workload = result.parsed.outcome, call.account.definition.workload_key(task.workload)
    if outcome is Outcome.NOT_SENT:  # its request could not be built, which says nothing of the provider
        return
    if outcome is Outcome.ACCEPTED:
        scorekeeping.note_accepted_submit(record, task.pk, workload, call.send, at)
    elif _says_it_is_full(state, result):
        record.submits = None
    elif outcome is Outcome.REJECTED:
        scorekeeping.note_answered_submit(record, call.send, at)
    elif task.overtaken < SINGLED_OUT_AT:
        if _has_lapsed(state, task, at):
            record.submits = None
        scorekeeping.note_failed_submit(
            record, _failure(result), task.pk, workload, state.sends, is_first=task.sends == 1
        )


def _says_it_is_full(state: ProviderState, result: CallResult) -> bool:
    """Says whether a refusal means only that the provider has no room.

    A server error in `resend_on` can mean full or down. It is taken for full while jobs of ours run there.
    """
    outcome = result.parsed.outcome
    if outcome is Outcome.KEY_REJECTED or result.parsed.code not in result.call.account.definition.resend_on:
        return outcome is Outcome.THROTTLED
    running = Task.objects.filter(provider_id=state.pk).running_jobs(result.returned_at)
    return outcome is not Outcome.SERVER_ERROR or running.exists()


def _has_lapsed(state: ProviderState, task: Task, now: datetime) -> bool:
    """Whether the failed submits so far were followed by a long time with nothing to send."""
    if not (streak := state.track_record.submits):
        return False
    lapsed_at = rules.lapses_at(streak.latest.at)
    wanted_since = task.queued_at or task.first_sent_at or now
    return wanted_since > lapsed_at and not has_waited_since(state, lapsed_at)


def _try_submits_afresh(state: ProviderState, now: datetime) -> None:
    state.track_record.submit_errors = ErrorRate()
    if state.track_record.submits:
        state.track_record.submits.outdated = True
    state.admission.repaired(now)
    state.wake_queue(now)


def _failure(result: CallResult) -> Failure:
    return Failure(outcome=result.parsed.outcome, code=result.parsed.code, at=result.returned_at)
