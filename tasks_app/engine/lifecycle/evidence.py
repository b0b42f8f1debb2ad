"""Turns a call's report into stored rows."""

import uuid
from typing import Any

from tasks_app.engine import health
from tasks_app.engine.errands import Errand, Report
from tasks_app.engine.lifecycle.ledger import Ledger
from tasks_app.models import Call, Payload, Task
from tasks_app.models.rows import row_of
from tasks_app.providers.expressions import value_or_none
from tasks_app.providers.replies import Finding
from tasks_app.rules.jsontext import compact, parse_reply
from tasks_app.rules.limits import ROUTINE_BODY_CHARACTERS
from tasks_app.rules.statuses import ENDINGS, POLL_KINDS, CallKind, Cause, Outcome
from tasks_app.rules.text import storable

# An unknown word may turn out to be an ending, which is then settled from this very reply.
_KEPT_WHOLE = ENDINGS | {Outcome.UNKNOWN_WORD}
_DEEPEST_WRAPPING = 3


def store_call(ledger: Ledger, task: Task, report: Report) -> Payload | None:
    """Adds the call's row, and returns its body."""
    errand, finding = report.errand, report.finding
    # The clock may have stepped back during the call.
    report.returned_at = min(report.returned_at, ledger.now)
    report.sent_at = min(report.sent_at, report.returned_at)
    health.note_call(ledger.traffic[task.provider_id], task, report)
    body = _body(task, finding, whole=errand.kind not in POLL_KINDS or finding.outcome in _KEPT_WHOLE)
    if body and body.id != task.last_body_id:
        ledger.add(body)
        task.last_body_id = body.id
    call = {
        "task_id": task.id,
        "attempt": errand.attempt,
        "kind": errand.kind,
        "cause": errand.cause,
        "sent_at": report.sent_at,
        "returned_at": report.returned_at,
        "http_status": finding.reply.code if finding.reply else None,
        "outcome": finding.outcome,
        "raw_status": finding.word,
        "error": storable(finding.problem),
        "body_id": body.id if body else None,
    }
    ledger.add_call(task, row_of(Call, call))
    return body


def store_lost_call(ledger: Ledger, task: Task, kind: CallKind) -> None:
    """For the call that holds the task's lease. If its worker does report after all, that is a row of its own."""
    leased = Errand.about(task, ledger.account(task.provider_id), kind, Cause.SCHEDULE)
    lease_length = leased.lease_from(ledger.now) - ledger.now
    call = Call(
        task_id=task.id,
        attempt=task.attempt,
        kind=kind,
        cause=leased.cause,
        sent_at=min((task.lease_until or ledger.now) - lease_length, ledger.now),
        returned_at=ledger.now,
        outcome=Outcome.INTERRUPTED,
        error="the worker that was making this call never reported back",
    )
    ledger.add_call(task, call)


def _body(task: Task, finding: Finding, *, whole: bool) -> Payload | None:
    is_anothers = task.id_reused_at is not None  # the call was in flight when its id went to another task
    if task.erased_at or is_anothers or not (finding.reply and (text := finding.reply.text)):
        return None
    if whole or len(text) <= ROUTINE_BODY_CHARACTERS:
        return Payload.of(task.id, Payload.Form.REPLY, storable(text), private=True)
    return Payload.of(task.id, Payload.Form.CUT, storable(text[:ROUTINE_BODY_CHARACTERS]), private=True, size=len(text))


def store_extract(
    ledger: Ledger, task: Task, value: Any, expression: str | None, finding: Finding, body: Payload | None
) -> uuid.UUID:
    """Stores the result or the error that `expression` took from a reply, without a second copy of anything large."""
    whole = finding.reply.body if finding.reply else None
    if body and value == whole:
        return body.id
    text, private = compact(value), whole is not None and _holds(value, whole, _DEEPEST_WRAPPING)
    if (
        body
        and expression
        and len(text) > ROUTINE_BODY_CHARACTERS
        and value_or_none(expression, {"body": whole}) == value
    ):
        payload = Payload.of(task.id, Payload.Form.PART, expression, private=private, size=len(text), source=body)
    else:
        payload = Payload.of(task.id, Payload.Form.JSON, text, private=private)
    ledger.add(payload)
    return payload.pk


def store_words(ledger: Ledger, task: Task, words: str) -> uuid.UUID:
    """An error in our own words, for when the provider gave none."""
    ledger.add(payload := Payload.of(task.id, Payload.Form.JSON, compact(words), private=False))
    return payload.pk


def _holds(value: Any, whole: Any, depth: int) -> bool:
    """Whether an extract is the whole reply after all: wrapped, merged with something, or spelled as text."""
    if isinstance(value, dict) and isinstance(whole, dict) and whole and whole.items() <= value.items():
        return True
    if value == whole or (isinstance(value, str) and value[:1] in ("{", "[") and parse_reply(value) == whole):
        return True
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth > 0 and any(_holds(child, whole, depth - 1) for child in children)
