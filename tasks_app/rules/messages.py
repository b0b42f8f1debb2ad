"""One plain sentence for a customer. Only a real failure may read as one."""

from enum import StrEnum, auto

from tasks_app.rules.ratelimit import Hold
from tasks_app.rules.statuses import Flag, Status


def gettext_noop(text: str) -> str:
    """Marks a sentence for translation without importing Django."""
    return text


class Situation(StrEnum):
    """The one thing that matters most about a task right now."""

    PENDING = auto()
    IN_LINE = auto()
    START_DELAYED = auto()
    PAUSED = auto()
    RATE_LIMITED = auto()
    PROVIDER_UNAVAILABLE = auto()
    HELD_BY_US = auto()
    RETRY_IN_LINE = auto()
    QUEUED = auto()
    RUNNING = auto()
    PAST_DEADLINE = auto()
    UNKNOWN_STATUS = auto()
    NOT_FOUND = auto()
    READ_FAILING = auto()
    SUBMIT_UNCERTAIN = auto()
    NEEDS_INPUT = auto()
    AWAITING_RESULT = auto()
    SUCCEEDED = auto()
    SUCCEEDED_WITHOUT_RESULT = auto()
    SUCCEEDED_IN_PART = auto()
    FILE_NOT_KEPT = auto()
    FAILED = auto()
    CANCELLED = auto()
    EXPIRED = auto()
    EXPIRED_UNSENT = auto()
    RETRY_EXPIRED_UNSENT = auto()
    ABANDONED = auto()


SENTENCES = {
    Situation.PENDING: gettext_noop("Task %(id)s has been received and is waiting for the provider to confirm it."),
    Situation.IN_LINE: gettext_noop("Task %(id)s is in line, not yet billed, and will be sent when its turn comes."),
    Situation.START_DELAYED: gettext_noop(
        "Task %(id)s is taking longer than usual to start, but is still in line and not yet billed."
    ),
    Situation.PAUSED: gettext_noop(
        "Task %(id)s is in line, not yet billed, and will be sent once this provider is no longer paused."
    ),
    Situation.RATE_LIMITED: gettext_noop(
        "Task %(id)s is in line, not yet billed, and will be sent as soon as the provider's rate limit allows."
    ),
    Situation.PROVIDER_UNAVAILABLE: gettext_noop(
        "Task %(id)s is in line, not yet billed, and will be sent as soon as the provider takes work again."
    ),
    Situation.HELD_BY_US: gettext_noop(
        "Task %(id)s is in line, not yet billed, and will be sent as soon as we can take on more work."
    ),
    Situation.RETRY_IN_LINE: gettext_noop("Task %(id)s is in line for another try, which is not yet billed."),
    Situation.QUEUED: gettext_noop("Task %(id)s has been accepted and is waiting its turn."),
    Situation.RUNNING: gettext_noop("Task %(id)s is being worked on."),
    Situation.PAST_DEADLINE: gettext_noop("Task %(id)s is still processing, and is taking longer than usual."),
    Situation.UNKNOWN_STATUS: gettext_noop(
        "Task %(id)s: status unknown, the raw value is recorded, do not submit again."
    ),
    Situation.NOT_FOUND: gettext_noop("The provider cannot find task %(id)s at the moment."),
    Situation.READ_FAILING: gettext_noop(
        "We cannot get an update on task %(id)s right now and will keep asking, so do not submit it again."
    ),
    Situation.SUBMIT_UNCERTAIN: gettext_noop(
        "We do not know yet whether the provider accepted task %(id)s, so do not submit it again."
    ),
    Situation.NEEDS_INPUT: gettext_noop("Task %(id)s is waiting for someone to respond at the provider."),
    Situation.AWAITING_RESULT: gettext_noop("Task %(id)s is done and we are waiting for its result."),
    Situation.SUCCEEDED: gettext_noop("Task %(id)s has succeeded."),
    Situation.SUCCEEDED_WITHOUT_RESULT: gettext_noop("Task %(id)s has finished but the provider gave no result."),
    Situation.SUCCEEDED_IN_PART: gettext_noop("Task %(id)s has finished, but only a part of its result came."),
    Situation.FILE_NOT_KEPT: gettext_noop("Task %(id)s has finished, but we could not save a file of its result."),
    Situation.FAILED: gettext_noop("Task %(id)s has failed."),
    Situation.CANCELLED: gettext_noop("Task %(id)s was cancelled."),
    Situation.EXPIRED: gettext_noop("Task %(id)s expired at the provider before it was finished."),
    Situation.EXPIRED_UNSENT: gettext_noop("Task %(id)s could not be started in time, and nothing was billed."),
    Situation.RETRY_EXPIRED_UNSENT: gettext_noop(
        "Another try of task %(id)s could not be started in time, and nothing was billed for that try."
    ),
    Situation.ABANDONED: gettext_noop("Task %(id)s was closed by our staff without a result."),
}

# An application shows `message` to a customer who has not yet written in. Support's own reply never refers to support.
_REFERRING_TO_SUPPORT = {
    Situation.PAST_DEADLINE: "Task %(id)s is still processing, check later or contact support.",
    Situation.NOT_FOUND: (
        "The provider cannot find task %(id)s at the moment, so contact support before submitting it again."
    ),
    Situation.SUCCEEDED_WITHOUT_RESULT: "Task %(id)s has finished but the provider gave no result, so contact support.",
}

# In order of precedence.
_BY_FLAG = {
    Flag.SUBMIT_UNCERTAIN: Situation.SUBMIT_UNCERTAIN,
    Flag.UNKNOWN_STATUS: Situation.UNKNOWN_STATUS,
    Flag.NOT_FOUND: Situation.NOT_FOUND,
    Flag.NEEDS_INPUT: Situation.NEEDS_INPUT,
    Flag.RESULT_MISSING: Situation.AWAITING_RESULT,
    Flag.CLIENT_DEADLINE_EXCEEDED: Situation.PAST_DEADLINE,
    Flag.READ_FAILING: Situation.READ_FAILING,
}
_SUCCESS_BY_FLAG = {
    Flag.RESULT_MISSING: Situation.SUCCEEDED_WITHOUT_RESULT,
    Flag.FILE_NOT_KEPT: Situation.FILE_NOT_KEPT,
    Flag.RESULT_PARTIAL: Situation.SUCCEEDED_IN_PART,
}
_BY_HOLD = {
    Hold.PAUSED: Situation.PAUSED,
    Hold.RETRY_AFTER: Situation.PROVIDER_UNAVAILABLE,
    Hold.BACKING_OFF: Situation.PROVIDER_UNAVAILABLE,
    Hold.RATE_LIMIT: Situation.RATE_LIMITED,
    Hold.BUDGET: Situation.HELD_BY_US,  # what we spend is no business of a customer's
}


def situation(status: Status, flags: Flag) -> Situation:
    """Names the situation of a task that has left the queue for the provider."""
    if status is Status.SUCCEEDED:
        return next((flagged for flag, flagged in _SUCCESS_BY_FLAG.items() if flag in flags), Situation.SUCCEEDED)
    for flag, flagged in _BY_FLAG.items():
        if flag in flags:
            return flagged
    return Situation(status.value)


def situation_in_line(flags: Flag, hold: Hold | None, attempt: int) -> Situation:
    """Names the situation of a task that waits in the queue."""
    if attempt > 1:  # an earlier attempt may have been billed
        return Situation.RETRY_IN_LINE
    if Flag.START_DELAYED in flags:
        return Situation.START_DELAYED
    return _BY_HOLD.get(hold, Situation.IN_LINE) if hold else Situation.IN_LINE


def expired_unsent(attempt: int) -> Situation:
    return Situation.RETRY_EXPIRED_UNSENT if attempt > 1 else Situation.EXPIRED_UNSENT


def message(task_id: str, current: Situation) -> str:
    """The API's sentence, which is in English only."""
    return _REFERRING_TO_SUPPORT.get(current, SENTENCES[current]) % {"id": task_id}
