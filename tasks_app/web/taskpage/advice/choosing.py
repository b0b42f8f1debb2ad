"""Chooses the advice that fits a task's situation."""

from collections.abc import Callable
from dataclasses import replace

from tasks_app.health.backlog import Spot
from tasks_app.models import Task
from tasks_app.rules.messages import Situation
from tasks_app.rules.roles import COMMAND_LINE
from tasks_app.tasks import describe
from tasks_app.web.taskpage.advice import endings, submitting, watching
from tasks_app.web.taskpage.advice.parts import Advice
from tasks_app.web.ui.labels import action_label


def advise(task: Task, last_error: str, spot: Spot | None) -> Advice:
    """Chooses the advice for a task.

    `last_error` is why the newest call failed, if it did. `spot` is where the task is in the queue, if it is.
    """
    if task.resubmitted_as:
        return endings.resubmitted(task, task.resubmitted_as)
    if task.retry_due:
        return endings.awaiting_retry(task)
    if describe.was_taken_back(task):
        return endings.taken_back(task)
    if spot:
        return submitting.to_resend(task, spot) if task.may_be_accepted else submitting.in_line(task, last_error, spot)
    return _within_the_gate(task, _ADVISERS[describe.situation_of(task)](task, last_error))


def _within_the_gate(task: Task, advice: Advice) -> Advice:
    """Replaces a step that the gate would refuse with the reason why."""
    if advice.action is None or (button := describe.button(task, COMMAND_LINE, advice.action)).allowed:
        return advice
    return replace(advice, step=f"{action_label(advice.action)} is not possible. {button.reason}", action=None)


_ADVISERS: dict[Situation, Callable[[Task, str], Advice]] = {
    Situation.PENDING: submitting.pending,
    # A task that is in line is advised by its spot. These are for one whose turn has just come.
    Situation.IN_LINE: submitting.pending,
    Situation.RETRY_IN_LINE: submitting.pending,
    Situation.START_DELAYED: submitting.pending,
    Situation.PAUSED: submitting.pending,
    Situation.RATE_LIMITED: submitting.pending,
    Situation.HELD_BY_US: submitting.pending,
    Situation.PROVIDER_UNAVAILABLE: submitting.pending,
    Situation.QUEUED: watching.in_progress,
    Situation.RUNNING: watching.in_progress,
    Situation.PAST_DEADLINE: watching.past_deadline,
    Situation.UNKNOWN_STATUS: watching.unknown_word,
    Situation.NOT_FOUND: watching.not_found,
    Situation.READ_FAILING: watching.read_failing,
    Situation.SUBMIT_UNCERTAIN: submitting.uncertain,
    Situation.NEEDS_INPUT: watching.needs_input,
    Situation.AWAITING_RESULT: watching.awaiting_result,
    Situation.SUCCEEDED: endings.succeeded,
    Situation.SUCCEEDED_WITHOUT_RESULT: endings.without_result,
    Situation.SUCCEEDED_IN_PART: endings.in_part,
    Situation.FILE_NOT_KEPT: endings.file_not_kept,
    Situation.FAILED: endings.failed,
    Situation.CANCELLED: endings.ended_otherwise,
    Situation.EXPIRED: endings.ended_otherwise,
    Situation.EXPIRED_UNSENT: endings.expired_unsent,
    Situation.RETRY_EXPIRED_UNSENT: endings.expired_unsent,
    Situation.ABANDONED: endings.ended_otherwise,
}
