"""What each call tells us about its provider as a whole, and when to back off from it."""

import logging
from datetime import datetime, timedelta

from tasks_app.engine.errands import Report
from tasks_app.models import Task, Traffic
from tasks_app.providers.replies import Finding
from tasks_app.rules import traffic as rules
from tasks_app.rules.statuses import ANSWERS, POLL_KINDS, Outcome

logger = logging.getLogger("longwatch")

_SAME_MOMENT = timedelta(seconds=1)  # as an outage begins, the last good replies and the first failures cross


def note_call(traffic: Traffic, task: Task, report: Report) -> None:
    """Call this before the report changes the task."""
    outcome, at = report.finding.outcome, report.returned_at
    is_poll = report.errand.kind in POLL_KINDS
    if outcome in ANSWERS:
        traffic.key_rejected_at = None
        if is_poll:
            traffic.last_good_at = max(at, traffic.last_good_at or at)
            resume(traffic, at)
    elif outcome is not Outcome.INTERRUPTED:
        traffic.last_failure_at, traffic.last_failure = at, outcome
        if outcome is Outcome.KEY_REJECTED:
            traffic.key_rejected_at = traffic.key_rejected_at or at
        if outcome is Outcome.THROTTLED and not report.errand.costs_money:  # a submit's 429 holds only submits
            slow_down(traffic, report)
        if is_poll and outcome in rules.PROVIDER_FAILURES:
            _extend_streak(traffic, task, report.finding, at)


def slow_down(traffic: Traffic, report: Report) -> None:
    """After a 429."""
    until = report.retry_after or report.returned_at + timedelta(seconds=rules.PAUSE_AFTER_BARE_429)
    traffic.blocked_until = traffic.resumed_at = max(until, traffic.blocked_until or until)


def resume(traffic: Traffic, now: datetime) -> None:
    """End the run of failures, and the backing off if it had come to that."""
    if traffic.backing_off_since:
        traffic.resumed_at = max(now, traffic.blocked_until or now)
        traffic.admission.repaired(now)
        traffic.wake_queue(now)
        logger.info("provider_resumed", extra={"fields": {"provider": traffic.provider.name}})
    traffic.backing_off_since = traffic.streak_started_at = traffic.probed_at = None
    traffic.streak_failures, traffic.streak_tasks, traffic.streak_suspects = 0, [], []


def _extend_streak(traffic: Traffic, task: Task, finding: Finding, at: datetime) -> None:
    if task.terminal:  # nobody waits for it, so it must hold nothing back
        return
    # A task that was already failing when a later read of another was answered has trouble of its own.
    if task.failing_since and traffic.last_good_at and task.failing_since + _SAME_MOMENT < traffic.last_good_at:
        return
    traffic.streak_started_at = traffic.streak_started_at or at
    traffic.streak_failures += 1
    if task.heard_at or not rules.may_be_the_ids_fault(finding.outcome, finding.code):
        traffic.streak_suspects = [pk for pk in traffic.streak_suspects if pk != task.pk]
        traffic.streak_tasks = _with(traffic.streak_tasks, task.pk)
    elif task.pk not in traffic.streak_tasks:
        traffic.streak_suspects = _with(traffic.streak_suspects, task.pk)
    seconds = (at - traffic.streak_started_at).total_seconds()
    tasks, suspects = len(traffic.streak_tasks), len(traffic.streak_suspects)
    if not traffic.backing_off_since and rules.should_back_off(tasks, suspects, traffic.streak_failures, seconds):
        traffic.backing_off_since = traffic.probed_at = at
        fields = {"provider": traffic.provider.name, "outcome": traffic.last_failure}
        logger.warning("provider_backing_off", extra={"fields": fields})


def _with(task_ids: list[int], task_id: int) -> list[int]:
    """No more are kept than it takes to back off."""
    return task_ids if task_id in task_ids or len(task_ids) >= rules.SUSPECTS_TO_BACK_OFF else [*task_ids, task_id]
