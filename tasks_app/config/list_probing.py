"""Trying a provider's list beside a probe's read. Only the probed job's item leaves here, and nothing is stored."""

from dataclasses import dataclass
from enum import StrEnum, auto

from tasks_app.common.jsontext import map_text
from tasks_app.common.long_ids import without_signature
from tasks_app.config.probing import Probed, send
from tasks_app.providers.branches import Branch, Verdict, verdict_of_item
from tasks_app.providers.expressions import value_or_none
from tasks_app.providers.items import reply_with_only
from tasks_app.providers.lists import scope_of_page
from tasks_app.providers.replies import ParsedReply
from tasks_app.providers.responses import Reply
from tasks_app.rules.statuses import CallKind, Cause
from tasks_app.tasks.calls import PlannedCall, Subject


class Finding(StrEnum):
    FAILS = auto()
    ABSENT = auto()  # from the first page
    TWICE = auto()
    OTHER_STATUS = auto()
    UNCONFIRMED = auto()  # its ending would be borne out by a read
    OTHER_CONTENT = auto()  # it would end a task, with another result or error than the read's
    AGREES = auto()


@dataclass(frozen=True)
class ProbedList:
    finding: Finding
    seconds: float
    failure: ParsedReply | None = None
    size: int = 0
    item: Verdict | None = None
    lacks: tuple[str, ...] = ()  # the keys of `list` that give nothing in the item
    reply: Reply | None = None  # cut down to the item, if that is fit to be a sample


def probe_list(read: Probed) -> ProbedList | None:
    """Asks for the list's first page, and compares the probed job's item with its read. None where there is no list."""
    about, definition = read.result.call, read.result.call.account.definition
    if (spec := definition.list) is None:
        return None
    job = about.scope["id"]
    scope = scope_of_page(ids=[job] if spec.takes_ids else [])
    call = PlannedCall(about.account, CallKind.LIST, Cause.RECHECK, scope, about.timeout, Subject.none())
    probed = send(call)
    parsed = probed.result.parsed
    if parsed.page is None or parsed.reply is None:
        return ProbedList(Finding.FAILS, probed.seconds, failure=parsed)
    items = [item for item in parsed.page.items if item.id == job]
    if len(items) != 1:
        return ProbedList(Finding.TWICE if items else Finding.ABSENT, probed.seconds, size=parsed.page.size)
    [item] = items
    verdict = verdict_of_item(definition, item, about.scope)
    values = {"created": item.created_at, "input": value_or_none(spec.input, scope | {"body": item.body})}
    finding = _compare(verdict, read.result.parsed)
    is_right = finding in (Finding.AGREES, Finding.UNCONFIRMED)
    return ProbedList(
        finding,
        probed.seconds,
        size=parsed.page.size,
        item=verdict,
        lacks=tuple(key for key, value in values.items() if getattr(spec, key) and value is None),
        reply=reply_with_only(definition, parsed.reply, item, scope) if is_right else None,
    )


def _compare(item: Verdict, read: ParsedReply) -> Finding:
    if item.parsed.outcome is not read.outcome:
        return Finding.OTHER_STATUS
    if item.branch is Branch.READ_AGAIN:
        return Finding.UNCONFIRMED
    goes_on = item.branch in (Branch.QUEUED, Branch.RUNNING, Branch.NEEDS_INPUT, Branch.UNKNOWN)
    return Finding.AGREES if goes_on or _content(item.parsed) == _content(read) else Finding.OTHER_CONTENT


def _content(parsed: ParsedReply) -> object:
    """What a task would keep of an ending. A link may be signed anew for each call."""
    return map_text([parsed.result, parsed.error, parsed.is_partial, parsed.error_kind], without_signature)
