"""How a reply's branch is named and what it leads to, and the links in a result."""

from datetime import datetime
from typing import Any

from django import template

from tasks_app.common.changes import spelled
from tasks_app.common.jsontext import as_text, parse_reply
from tasks_app.common.text import storable
from tasks_app.config.samples import can_keep, sample_stamp
from tasks_app.models import Task, clock
from tasks_app.providers import tomlfile
from tasks_app.providers.account import definition_of
from tasks_app.providers.branches import Branch
from tasks_app.providers.links import Link, links_in
from tasks_app.providers.prospects import Prospect
from tasks_app.web.ui.labels import FLAG_STYLES, STATUS_STYLES, Style, badge

register = template.Library()
register.filter("can_be_sample", can_keep)
register.filter("sample_stamp", sample_stamp)
register.filter("parsed_reply", parse_reply)

_GLIMPSE = 140


def _as(style: Style, leads_to: str) -> Style:
    return style._replace(meaning=leads_to)


_STYLES = {
    Branch.QUEUED: _as(STATUS_STYLES["queued"], "Reads go on."),
    Branch.RUNNING: _as(STATUS_STYLES["running"], "Reads go on."),
    Branch.NEEDS_INPUT: _as(FLAG_STYLES["needs_input"], "The task is flagged, and reads go on."),
    Branch.SUCCEEDED: _as(STATUS_STYLES["succeeded"], "The task ends, for good."),
    Branch.RESULT_MISSING: _as(FLAG_STYLES["result_missing"], "It says success, but the result's path gives null."),
    Branch.RESULT_PARTIAL: _as(FLAG_STYLES["result_partial"], "The task succeeds, and is flagged."),
    Branch.FAILED: _as(STATUS_STYLES["failed"], "The task ends."),
    Branch.CANCELLED: _as(STATUS_STYLES["cancelled"], "The task ends, and can be resubmitted."),
    Branch.EXPIRED: _as(STATUS_STYLES["expired"], "The task ends, and can be resubmitted."),
    Branch.NOT_FOUND: _as(FLAG_STYLES["not_found"], "The provider does not know the id. Reads go on."),
    Branch.UNKNOWN: _as(FLAG_STYLES["unknown_status"], "The word is not mapped. The task is flagged, and reads go on."),
    Branch.FAILED_READ: Style("Failed read", "warn", "pulse", "It says nothing of the task. The read is repeated."),
    Branch.ACCEPTED: Style("Accepted", "good", "check-circle", "The task is queued, and reads begin."),
    Branch.RESENT: Style(
        "Sent again", "warn", "refresh", "Nothing was accepted, so the task keeps its turn in the queue."
    ),
    Branch.REFUSED: Style("Refused", "bad", "x-circle", "The task fails, permanently."),
    Branch.UNCERTAIN: _as(FLAG_STYLES["submit_uncertain"], "It may have been accepted, and we have no id to read."),
    Branch.LISTED: Style("Listed", "good", "check-circle", "Each item counts as a read of its task."),
    Branch.READ_AGAIN: Style("Read again", "neutral", "refresh", "The item is not enough: the task is read by itself."),
}


@register.simple_tag
def branch_badge(branch: Branch) -> str:
    style = _STYLES[branch]
    return badge(style.label, style.tone, style.icon)


@register.filter
def leads_to(branch: Branch) -> str:
    return _STYLES[branch].meaning


@register.filter
def content_of(branch: Branch) -> str:
    return "result" if branch is Branch.SUCCEEDED else "error"


@register.filter
def glimpse(value: Any, length: int = _GLIMPSE) -> str:
    """The start of any value, on one line."""
    text = "null" if value is None else as_text(value) or '""'
    return storable(text if len(text) <= length else f"{text[:length]}…")


@register.filter
def count_unkept(files: list[Prospect]) -> int:
    return sum(not file.is_kept for file in files)


@register.filter
def of_call(files: dict[str, list[Prospect]], call: str) -> list[Prospect]:
    return files.get(call, [])


@register.filter
def as_value(value: Any) -> str:
    """A key's value, to be compared line by line with another."""
    if isinstance(value, dict):
        return tomlfile.dumps(value)
    if isinstance(value, list):
        return "\n".join(map(as_value, value))
    return "" if value is None else value if isinstance(value, str) else spelled(value)


@register.simple_tag
def result_links(task: Task, result: Any) -> list[Link]:
    rules, received_at = definition_of(task.provider).links, task.ended_at
    if rules.lifetime:  # a recheck may have brought a newer link
        first = task.events.filter(result_id=task.result_id).order_by("pk").first()
        # The call that brought it, which is older than the event if the result was recovered from a stored reply.
        call = first and task.calls.filter(returned_at__lte=first.at).order_by("pk").last()
        received_at = call.returned_at if call else received_at
    return links_in(result, rules, received_at)


@register.filter
def has_passed(moment: datetime | None) -> bool:
    return moment is not None and moment <= clock.now()
