"""Step 3 of a task's story: it is read until the provider gives an ending, which `finish` acts on.

The deadline only changes the pace, from close reads to follow-up reads, which catch a late finish. The poller, a
recheck and the gate all record their reads here.
"""

from datetime import datetime

from tasks_app.common.durations import after
from tasks_app.models import Payload, Task
from tasks_app.rules import schedule
from tasks_app.rules.admission import Blocker
from tasks_app.rules.schedule import UNCOUNTED_FAILED_READS
from tasks_app.rules.statuses import (
    ANSWERS,
    ENDINGS,
    FAILED_READS_TO_FLAG,
    IN_PROGRESS,
    CallKind,
    Cause,
    Flag,
    Outcome,
    Status,
)
from tasks_app.tasks import costs, evidence, finish, retry, stored_results, timers
from tasks_app.tasks.calls import Observation, PlannedCall
from tasks_app.tasks.finish import ProviderAnswer
from tasks_app.tasks.transaction import TaskTransaction

_ON_SCHEDULE = (Cause.SCHEDULE, Cause.FOLLOW_UP)
# Every other doubt is raised afresh by each answer, if it still stands.
_LASTING_FLAGS = (Flag.CLIENT_DEADLINE_EXCEEDED | Flag.FILE_NOT_KEPT).value
_SPARING_WAIT = 30  # seconds


# Before the call


def begin_read(tx: TaskTransaction, task: Task, holder: str, *, checks_outage: bool = False) -> PlannedCall | None:
    """Leases the task for its next read. An automatic retry that has no id to read starts at once instead."""
    if task.lease_until:
        give_up_for_lost(tx, task)
        if task.due_at is None:
            return None
    if task.retry_due and (task.id_reused_at or not task.provider_task_id):
        retry.start_if_confirmed(tx, task, None)
        tx.announce(task)
        return None
    call = PlannedCall.about(task, tx.account_of(task), _kind(tx, task), _cause(task, tx.now, checks_outage))
    timers.lease(task, call, holder, tx.now)
    task.hinted = False
    return call


def give_up_for_lost(tx: TaskTransaction, task: Task) -> None:
    """Writes off a read that never reported back. It counts as failed, since its reply may be what stops workers."""
    evidence.store_lost_call(tx, task, _kind(tx, task))
    timers.release(task)
    task.reads_left = max(task.reads_left - 1, 0)
    task.failed_reads += 1
    if task.failed_reads >= FAILED_READS_TO_FLAG:
        task.set_flag(Flag.READ_FAILING, not task.terminal)
        if not task.reads_left:
            task.due_at = None
        tx.announce(task)


def _kind(tx: TaskTransaction, task: Task) -> CallKind:
    definition = tx.account_of(task).definition
    if task.awaiting_error and definition.failure:
        return CallKind.FAILURE
    return CallKind.FETCH if task.awaiting_result and definition.fetch else CallKind.READ


def _cause(task: Task, now: datetime, checks_outage: bool) -> Cause:
    if task.retry_due:
        return Cause.AUTO_RETRY
    is_due = task.due_at is not None and task.due_at <= now
    if checks_outage and not is_due:
        return Cause.OUTAGE_CHECK
    if task.hinted:
        return Cause.HINT
    is_following_up = task.close_until and task.close_until < now and not task.alarm_at
    return Cause.FOLLOW_UP if is_following_up else Cause.SCHEDULE


# After the call


def record_read(tx: TaskTransaction, task: Task, observation: Observation) -> None:
    """Stores a read or a fetch, applies what it says, and plans the next."""
    subject = observation.subject
    body = evidence.store_observation(tx, task, observation)
    is_about_this_job = (subject.attempt, subject.provider_task_id) == (task.attempt, task.provider_task_id)
    if not is_about_this_job or task.erased_at or task.id_reused_at:
        return
    read_before = task.last_read_at
    task.reads += 1
    task.last_read_at = max(observation.returned_at, read_before or observation.returned_at)
    if subject.lease:
        if subject.lease != task.lease_until:
            return  # another worker has taken the task over
        timers.release(task)
    if observation.parsed.outcome is Outcome.INTERRUPTED:
        return  # still due

    _take_from_the_watch(tx, task, observation, read_before)
    unknown_before, is_newest = task.unknown_word, _is_newest(task, observation, tx.now)
    if is_newest:
        _apply(tx, task, observation, body)
    _plan_next(tx, task, observation, is_newest)

    if task.unknown_word not in (None, unknown_before):
        tx.log("unknown_word", task, "unknown_status")
    tx.announce(task)
    if task.due_at is None:
        tx.copy_to_attempt(task)
    if observation.parsed.outcome is Outcome.UNKNOWN_WORD and observation.call.account.version != task.provider.version:
        judge_stored_word(tx, task, body)  # the word may have been mapped while this read was in flight
    elif observation.call.account.definition.result_path != tx.account_of(task).definition.result_path:
        stored_results.recover_from_late_reply(tx, task, observation, body)


def apply_listed(tx: TaskTransaction, task: Task, observation: Observation, body: Payload | None) -> None:
    """Applies an item of a list as a read, and starts the task's wait again.

    A list mostly comes before the task is due. That uses up none of its reads, and the waits grow with its age alone.
    A follow-up read is not put off at all, and a head start is not cut short.
    """
    is_watched_closely, at = task.alarm_at is not None, observation.returned_at
    due_before, waits_before = task.due_at, task.waits
    task.last_read_at = max(at, task.last_read_at or at)
    if is_watched_closely and task.due_at and task.due_at <= at:
        task.reads_left = max(task.reads_left - 1, 1)
    elif is_watched_closely:
        age = 0 if task.cancel_requested_at else (at - (task.accepted_at or at)).total_seconds()
        task.waits = max(task.waits - 1, schedule.waits_within(task.profile, age))
    _apply(tx, task, observation, body)
    if not task.retry_due:
        is_last_read_due = task.alarm_at is not None and task.alarm_at <= at
        plan_read(tx, task, at, on_schedule=is_watched_closely and not is_last_read_due)
        has_its_head_start = at < after(task.accepted_at or at, task.profile.head_start)
        if has_its_head_start and task.due_at and due_before and due_before > task.due_at and not task.hinted:
            task.due_at, task.waits = due_before, waits_before
        if task.awaiting_result or task.awaiting_error:
            timers.set_due(task, at)
    tx.announce(task)
    if task.due_at is None:
        tx.copy_to_attempt(task)


def record_ending_at_once(tx: TaskTransaction, task: Task, observation: Observation, body: Payload | None) -> None:
    """Acts on a submit's reply that already has the job's ending."""
    _apply(tx, task, observation, body)
    _plan_next(tx, task, observation, is_newest=True)


def _is_newest(task: Task, observation: Observation, now: datetime) -> bool:
    """Whether no read that left later has been answered. A time still to come is from before the clock stepped back."""
    return task.heard_at is None or observation.sent_at >= task.heard_at or task.heard_at > now


def _take_from_the_watch(
    tx: TaskTransaction, task: Task, observation: Observation, read_before: datetime | None
) -> None:
    """Counts the read against what is left of the watch. Time in which the task could not be read takes nothing."""
    if task.due_at is None:
        return
    has_failed = observation.parsed.outcome not in ANSWERS
    is_excused = tx.state_of(task).backing_off_since is not None or task.failed_reads < UNCOUNTED_FAILED_READS
    if has_failed and is_excused and task.profile.follow_up_for > 0:
        timers.give_back_lost_time(task, read_before or task.due_at, observation.returned_at)
    else:
        timers.give_back_lost_time(task, max(task.due_at, read_before or task.due_at), observation.sent_at)
        # Each such fetch follows a read, and the watch was measured out for one call a wait.
        is_early_fetch = observation.call.kind is CallKind.FETCH and observation.parsed.outcome in IN_PROGRESS
        if observation.call.cause in _ON_SCHEDULE and not is_early_fetch:
            task.reads_left = max(task.reads_left - 1, 0)
    if observation.call.cause is Cause.HINT and not task.retry_due:
        task.due_at = None  # the callback's time has been served


def _apply(tx: TaskTransaction, task: Task, observation: Observation, body: Payload | None) -> None:
    call, parsed, at = observation.call, observation.parsed, observation.returned_at
    task.quiet_until = observation.retry_after or task.quiet_until
    if task.accepted_at:  # or this is still the job of the attempt before
        costs.note_charge(tx, task, observation)
    if parsed.outcome in ANSWERS:
        task.heard_at, task.judged_version = observation.sent_at, call.account.version
        task.failed_reads, task.failing_since = 0, None
        if parsed.outcome in IN_PROGRESS and task.status != Status.SUCCEEDED:
            task.unfinished_at, task.unseen_since = observation.sent_at, None
        is_newly_mapped = parsed.word is not None and parsed.word == task.unknown_word
        may_retry = call.cause is not Cause.GATE and not is_newly_mapped
        _apply_answer(tx, task, ProviderAnswer(call.account.definition, call.kind, parsed, body, at, may_retry))
    else:
        task.failed_reads += 1
        task.failing_since = task.failing_since or at
    task.set_flag(Flag.READ_FAILING, task.failed_reads >= FAILED_READS_TO_FLAG and not task.terminal)
    finish.stop_waiting_for_a_result_if_due(tx, task, at)
    finish.stop_waiting_for_an_error_if_due(tx, task, at)


def _apply_answer(tx: TaskTransaction, task: Task, answer: ProviderAnswer) -> None:
    parsed = answer.parsed
    if task.status == Status.SUCCEEDED:
        finish.renew_result(tx, task, answer)
        return
    task.raw_status = parsed.word or task.raw_status
    task.kept = task.kept | parsed.kept
    if parsed.outcome is Outcome.NOT_FOUND:
        _note_not_found(tx, task, answer)
        return
    task.missing_since = None
    task.flags &= _LASTING_FLAGS
    if parsed.outcome in ENDINGS:
        finish.apply_ending(tx, task, answer)
    else:
        _note_unfinished(task, answer)


def _note_unfinished(task: Task, answer: ProviderAnswer) -> None:
    if task.awaiting_error:
        task.clear_error()
    task.awaiting_result = task.awaiting_error = task.retry_withheld = False
    if task.status == Status.ABANDONED:  # which yields only to success
        return
    task.ending_stands_at = None
    finish.reopen_if_ended(task, answer.at)
    outcome = answer.parsed.outcome
    if outcome is Outcome.UNKNOWN_WORD:
        task.set_flag(Flag.UNKNOWN_STATUS)
        if task.status == Status.PENDING:
            task.status = Status.QUEUED
    elif outcome is Outcome.QUEUED:
        task.status = Status.QUEUED
    else:
        task.status = Status.RUNNING
        task.running_at = task.running_at or answer.at
        task.set_flag(Flag.NEEDS_INPUT, outcome is Outcome.NEEDS_INPUT)
    if answer.parsed.progress is not None:
        task.progress = answer.parsed.progress


def _note_not_found(tx: TaskTransaction, task: Task, answer: ProviderAnswer) -> None:
    cancel = answer.definition.cancel
    if task.attempt_has_ended:  # providers forget ended tasks
        task.awaiting_result = task.awaiting_result and task.has(Flag.RESULT_MISSING)
    elif task.cancel_requested_at and cancel and cancel.erases:
        finish.end(tx, task, Status.CANCELLED, answer.at)
    else:
        task.missing_since = task.missing_since or answer.at
        is_overdue = answer.at >= after(task.missing_since, task.profile.not_found_grace)
        if is_overdue and not task.has(Flag.RESULT_MISSING):
            task.set_flag(Flag.NOT_FOUND)
            task.set_flag(Flag.NEEDS_INPUT, False)


def judge_stored_word(tx: TaskTransaction, task: Task, body: Payload | None = None) -> None:
    """Judges an unknown word again from the reply that had it, since the provider may have forgotten the id."""
    if not task.has(Flag.UNKNOWN_STATUS):
        return
    account = tx.account_of(task)
    task.judged_version = account.version
    parsed, body = evidence.judge_unknown_word_again(account, task, body)
    if parsed.outcome is Outcome.UNKNOWN_WORD:
        return
    answer = ProviderAnswer(account.definition, CallKind.READ, parsed, body, tx.now, may_retry=False, is_stored=True)
    _apply_answer(tx, task, answer)
    task.set_flag(Flag.UNKNOWN_STATUS, False)
    if not task.terminal or task.awaiting_result:
        if task.due_at is None:
            timers.watch_closely(task, tx.now, task.profile.deadline)
        timers.set_due(task, tx.now)
    tx.announce(task)


# The next read


def plan_first_read(tx: TaskTransaction, task: Task, accepted_at: datetime) -> None:
    seconds = task.profile.head_start + _close_wait(tx, task, waits_so_far=0)
    task.waits = 1
    timers.set_due(task, min(after(accepted_at, seconds), task.close_until or accepted_at))


def _plan_next(tx: TaskTransaction, task: Task, observation: Observation, is_newest: bool) -> None:
    cause, at = observation.call.cause, observation.returned_at
    error_is_next = task.awaiting_error and observation.needs_its_error
    fetch_is_next = (task.awaiting_result and observation.needs_a_fetch) or error_is_next
    if task.retry_due:
        if cause is Cause.AUTO_RETRY and fetch_is_next:
            timers.set_due(task, at)
        elif cause is Cause.AUTO_RETRY and is_newest:
            retry.start_if_confirmed(tx, task, observation)
        return
    if task.deadline_at and observation.sent_at >= task.deadline_at:
        pass_deadline(task, at)
    plan_read(tx, task, at, on_schedule=cause in (*_ON_SCHEDULE, Cause.AUTO_RETRY))
    if fetch_is_next:
        timers.set_due(task, at)


def plan_read(tx: TaskTransaction, task: Task, now: datetime, *, on_schedule: bool) -> None:
    """Sets the next read. One outside the schedule, such as a person's, neither advances that nor postpones it."""
    due = _next_on_schedule(tx, task, now)
    if on_schedule:
        task.waits += 1
    elif due and task.due_at:
        due = min(due, task.due_at)
    if task.hinted and task.status != Status.SUCCEEDED:  # a callback came while this read was in flight
        soon = after(now, schedule.HINT_GAP)
        due = min(soon, due or soon)
    timers.set_due(task, due)


def _next_on_schedule(tx: TaskTransaction, task: Task, now: datetime) -> datetime | None:
    is_settled = task.terminal and task.status != Status.ABANDONED and not task.awaiting_result
    can_be_read = task.provider_task_id and not task.id_reused_at
    if is_settled or not can_be_read or not task.reads_left or task.close_until is None:
        return None
    if now < task.close_until:
        return _next_close_read(tx, task, now)
    if task.alarm_at and not task.awaiting_result:
        return now  # the deadline passed while this read was in flight, and one last read comes before the flag
    follow_up_ends = after(task.close_until, task.profile.follow_up_for)
    if now >= follow_up_ends:
        return None
    return min(after(now, schedule.follow_up_wait(task.profile, tx.random)), follow_up_ends)


def _next_close_read(tx: TaskTransaction, task: Task, now: datetime) -> datetime:
    """Plans a read after the schedule's wait, or sooner where one must be made at some moment."""
    seconds = _close_wait(tx, task, task.waits)
    moments = (task.close_until, task.alarm_at, finish.result_grace_ends(task), task.ending_stands_at)
    return min(after(now, seconds), *(moment for moment in moments if moment and moment > now))


def _close_wait(tx: TaskTransaction, task: Task, waits_so_far: int) -> float:
    """Draws the schedule's wait.

    It is longer while the queue waits for the rate limit, since quick early reads would only cost submits.
    """
    seconds = schedule.jittered_wait(task.profile, waits_so_far, tx.random, task.failed_reads)
    state = tx.state_of(task)
    calls_are_short = state.queue_due_at and state.admission.limited_by is Blocker.RATE_LIMIT
    if calls_are_short and not task.awaiting_result and not _is_left_to_lists(tx, task):
        return max(seconds, min(task.profile.max_delay, _SPARING_WAIT))
    return seconds


def _is_left_to_lists(tx: TaskTransaction, task: Task) -> bool:
    has_lists = tx.account_of(task).definition.list is not None and not tx.state_of(task).listing.is_resting(tx.now)
    return has_lists and not task.is_unlisted(tx.now)


def pass_deadline(task: Task, now: datetime) -> None:
    """Flags a task whose ending is not known at its deadline. From here on it gets follow-up reads."""
    task.alarm_at = None
    result_is_coming = task.has(Flag.RESULT_MISSING) or (task.awaiting_result and not task.failed_reads)
    if not (task.attempt_has_ended or result_is_coming or task.awaiting_error):
        task.set_flag(Flag.CLIENT_DEADLINE_EXCEEDED)
        task.deadline_fired_at = task.deadline_fired_at or now
