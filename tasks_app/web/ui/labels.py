"""How statuses, flags and actions are named and coloured. Each has a word and a shape, so colour never stands alone."""

from collections.abc import Iterable
from typing import NamedTuple

from django import template
from django.utils.html import format_html, format_html_join

from tasks_app.models import Task
from tasks_app.rules.phase import UNACCEPTED
from tasks_app.rules.ratelimit import Hold
from tasks_app.rules.roles import Action
from tasks_app.rules.statuses import Status
from tasks_app.tasks.describe import hold_of
from tasks_app.web.ui.icons import icon as draw

register = template.Library()


class Style(NamedTuple):
    """How a status or a flag is shown."""

    label: str
    tone: str
    icon: str
    meaning: str


STATUS_STYLES: dict[str, Style] = {
    Status.PENDING: Style("Pending", "neutral", "dots", "In line here, or sent and not yet confirmed."),
    Status.QUEUED: Style("Queued", "neutral", "clock", "Accepted, and waiting its turn at the provider."),
    Status.RUNNING: Style("Running", "info", "running", "The provider is working on it."),
    Status.SUCCEEDED: Style("Succeeded", "good", "check-circle", "The provider says that it succeeded."),
    Status.FAILED: Style("Failed", "bad", "x-circle", "The provider says that it failed, or refused the submit."),
    Status.CANCELLED: Style("Cancelled", "neutral", "ban", "It was cancelled."),
    Status.EXPIRED: Style("Expired", "warn", "hourglass", "Its time ran out, in the queue or at the provider."),
    Status.ABANDONED: Style("Abandoned", "neutral", "minus-circle", "An admin closed it, with a reason."),
}
WAITING_STYLE = Style("Waiting", "neutral", "list", "Pending, and in line to be sent to its provider.")
# The most urgent first.
FLAG_STYLES = {
    "submit_uncertain": Style("Submit uncertain", "bad", "alert", "The submit may or may not have been accepted."),
    "unknown_status": Style("Unknown status", "warn", "question", "The provider used a word that is not mapped."),
    "not_found": Style("Not found", "warn", "search", "The provider does not know this id."),
    "needs_input": Style("Needs input", "warn", "user", "The provider is waiting for a person."),
    "result_missing": Style("Result missing", "warn", "inbox", "The provider says success, but gives no result."),
    "result_partial": Style("Partial result", "warn", "inbox", "It succeeded, but a part of the result is lacking."),
    "file_not_kept": Style("File not kept", "warn", "download", "A file of its result could not be kept."),
    "read_failing": Style("Reads failing", "warn", "pulse", "Three or more reads in a row have failed."),
    "client_deadline_exceeded": Style("Past deadline", "warn", "clock", "No ending yet. It has not failed."),
    "start_delayed": Style("Start delayed", "neutral", "hourglass", "It is still in the queue after its deadline."),
}
ACTION_ICONS = {
    Action.RECHECK: "refresh",
    Action.RETRY: "play",
    Action.RESUBMIT: "send",
    Action.CANCEL: "ban",
    Action.ATTACH: "link",
    Action.DETACH: "x-circle",
    Action.EXTEND: "clock",
    Action.ABANDON: "minus-circle",
    Action.PRIORITIZE: "to-front",
    Action.SAVE_FILES: "download",
}
_ACTION_LABELS: dict[str, str] = {Action.PRIORITIZE: "Move to front", Action.SAVE_FILES: "Try the files again"}
HOLD_LABELS = {
    Hold.PAUSED: "an operator has paused these calls",
    Hold.RETRY_AFTER: "the provider has asked us to wait",
    Hold.BACKING_OFF: "calls to the provider are failing",
    Hold.RATE_LIMIT: "calls are at the provider's rate limit",
    Hold.CONCURRENCY: "calls are at the limit on how many run at once",
    Hold.MAX_RUNNING: "as many jobs are running as the provider allows",
    Hold.UNSAVED_FILES: "the files of earlier results are still to be downloaded",
    Hold.BUDGET: "a budget has no room for it",
}


def status_in_words(status: str) -> str:
    """The status as the end of a sentence, such as "is running" or "has failed"."""
    return f"has {status}" if status in (Status.SUCCEEDED, Status.FAILED, Status.EXPIRED) else f"is {status}"


@register.filter
def action_label(action: str) -> str:
    return _ACTION_LABELS.get(action, action.capitalize())


@register.filter
def held_back(task: Task) -> str:
    """Why a task has not been sent, or why its status may be out of date. A read that only waits its turn is not."""
    hold = None if task.terminal else hold_of(task)
    if hold and (task.phase in UNACCEPTED or hold in (Hold.PAUSED, Hold.BACKING_OFF)):
        return f"Held: {HOLD_LABELS[hold]}"
    return ""


@register.simple_tag
def badge(text: str, tone: str = "neutral", icon: str = "") -> str:
    return format_html('<span class="badge {}">{}{}</span>', tone, draw(icon), text)


@register.simple_tag
def manager_badge(provider_or_profile: object) -> str:
    """Names the part of Longwatch that manages a provider or a profile. An admin's own has no badge."""
    manager = getattr(provider_or_profile, "managed_by", "")
    return badge(manager.capitalize()) if manager else ""


@register.simple_tag
def status_badge(status: str) -> str:
    style = STATUS_STYLES[status]
    return format_html(
        '<span class="badge {}" data-status="{}">{}{}</span>', style.tone, status, draw(style.icon), style.label
    )


@register.simple_tag
def flag_chips(names: str | Iterable[str]) -> str:
    raised = {names} if isinstance(names, str) else set(names)
    return format_html_join(
        " ",
        '<span class="chip {}" data-flag="{}" title="{}">{}{}</span>',
        ((it.tone, name, it.meaning, draw(it.icon), it.label) for name, it in FLAG_STYLES.items() if name in raised),
    )
