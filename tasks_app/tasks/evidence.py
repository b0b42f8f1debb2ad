"""Stores what each call brought back: its figures, its row on the task, and the parts of its reply."""

import uuid
from typing import Any

from tasks_app.common.jsontext import compact, parse_reply
from tasks_app.common.limits import ROUTINE_BODY_CHARACTERS
from tasks_app.common.text import storable
from tasks_app.db.instances import row_of
from tasks_app.models import Call, Payload, Task
from tasks_app.providers.account import Account
from tasks_app.providers.expressions import value_or_none
from tasks_app.providers.replies import ParsedReply, judge_again
from tasks_app.providers.responses import Reply
from tasks_app.rules.statuses import ENDINGS, POLL_KINDS, CallKind, Cause, Outcome
from tasks_app.tasks import changing_replies, provider_health
from tasks_app.tasks.calls import CallResult, Observation, PlannedCall
from tasks_app.tasks.transaction import TaskTransaction

# An unknown word may turn out to be an ending, which is then settled from this very reply.
_KEPT_WHOLE = ENDINGS | {Outcome.UNKNOWN_WORD}
_DEEPEST_WRAPPING = 3
_CUT_MARK = "\n\n[Longwatch left out the middle of this reply.]\n\n"


def count_call(tx: TaskTransaction, task: Task, result: CallResult) -> Observation:
    """Counts the call in its provider's figures and health, and returns what it says of the task."""
    # The clock may have stepped back during the call.
    result.returned_at = min(result.returned_at, tx.now)
    result.sent_at = min(result.sent_at, result.returned_at)
    tx.tally(task.provider_id, result.call.kind, result.parsed.outcome, result.sent_at, result.returned_at)
    provider_health.note_call(tx.state_of(task), task, result)
    return result.observation


def store_observation(tx: TaskTransaction, task: Task, observation: Observation) -> Payload | None:
    """Adds a row to the task's timeline, and returns the stored reply."""
    call, parsed = observation.call, observation.parsed
    whole = call.kind not in POLL_KINDS or parsed.outcome in _KEPT_WHOLE or task.came_through_gateway
    body = None if _is_of_another_job(task, observation) else _body(task, parsed, whole=whole)
    if body and body.id != task.last_body_id:
        body = changing_replies.to_store(task, observation, body)
    if body and body.id != task.last_body_id:
        tx.add(body)
        task.last_body_id = body.id
    columns = {
        "task_id": task.id,
        "attempt": observation.subject.attempt,
        "kind": call.kind,
        "cause": call.cause,
        "sent_at": observation.sent_at,
        "returned_at": observation.returned_at,
        "http_status": parsed.reply.code if parsed.reply else None,
        "outcome": parsed.outcome,
        "raw_status": parsed.word,
        "error": storable(parsed.problem),
        "body_id": body.id if body else None,
    }
    tx.add(row_of(Call, columns))
    return body


def store_lost_call(tx: TaskTransaction, task: Task, kind: CallKind) -> None:
    """Records the call that holds the task's lease as lost. If its worker reports after all, that is another row."""
    lost = PlannedCall.about(task, tx.account_of(task), kind, Cause.SCHEDULE)
    sent_at = min((task.lease_until or tx.now) - lost.lease_length, tx.now)
    tx.tally(task.provider_id, kind, Outcome.INTERRUPTED, sent_at, tx.now)
    row = Call(
        task_id=task.id,
        attempt=task.attempt,
        kind=kind,
        cause=lost.cause,
        sent_at=sent_at,
        returned_at=tx.now,
        outcome=Outcome.INTERRUPTED,
        error="the worker that was making this call never reported back",
    )
    tx.add(row)


def judge_unknown_word_again(account: Account, task: Task, body: Payload | None) -> tuple[ParsedReply, Payload | None]:
    """Parses the reply that had the task's unknown word by the newest definition. Without `body`, the stored one."""
    with_the_word = Call.objects.filter(
        task=task, attempt=task.attempt, outcome=Outcome.UNKNOWN_WORD, raw_status=task.raw_status
    )
    last = with_the_word.select_related("body").order_by("-id").first()
    body = body or (last.body if last else None)
    reply = Reply.from_storage(last.http_status if last else None, body.text if body else "")
    return judge_again(account.definition, task.raw_status or "", reply, account.scope(task)), body


def _is_of_another_job(task: Task, observation: Observation) -> bool:
    """Whether the reply may be another customer's, which this task's caller must not see."""
    if task.id_reused_at or observation.call.cause is Cause.LOOK:
        return True
    subject = observation.subject
    if observation.call.is_from_the_queue or subject.attempt != task.attempt:
        return False
    return subject.provider_task_id != task.provider_task_id  # it was never attached, or has been detached since


def _body(task: Task, parsed: ParsedReply, *, whole: bool) -> Payload | None:
    text = parsed.reply.text if parsed.reply else ""
    if task.erased_at or not text:
        return None
    if whole or len(text) <= ROUTINE_BODY_CHARACTERS:
        return Payload.of(task.id, Payload.Form.REPLY, storable(text), private=True)
    half = (ROUTINE_BODY_CHARACTERS - len(_CUT_MARK)) // 2  # a log's news is at its end
    ends = f"{text[:half]}{_CUT_MARK}{text[-half:]}"
    return Payload.of(task.id, Payload.Form.CUT, storable(ends), private=True, size=len(text))


def store_extract(
    tx: TaskTransaction, task: Task, value: Any, expression: str | None, parsed: ParsedReply, body: Payload | None
) -> uuid.UUID:
    """Stores the result or the error that `expression` took from a reply, without a second copy of anything large."""
    whole = parsed.reply.body if parsed.reply else None
    if body and value == whole:
        return body.id
    text = compact(value)
    private = whole is not None and _holds(value, whole, _DEEPEST_WRAPPING)
    if (
        body
        and expression
        and len(text) > ROUTINE_BODY_CHARACTERS
        and value_or_none(expression, {"body": whole}) == value
    ):
        payload = Payload.of(task.id, Payload.Form.PART, expression, private=private, size=len(text), source=body)
    else:
        payload = Payload.of(task.id, Payload.Form.JSON, text, private=private)
    tx.add(payload)
    return payload.pk


def keep_refusal(tx: TaskTransaction, task: Task, observation: Observation, body: Payload | None) -> None:
    """Makes a refusal the task's error. A note that the provider was not reached does not replace its words."""
    parsed = observation.parsed
    if body:
        task.error_id, task.error_code = body.pk, parsed.error_code
    elif not task.error_id or parsed.reply:
        task.error_id = store_words(tx, task, parsed.problem)


def store_words(tx: TaskTransaction, task: Task, words: str) -> uuid.UUID:
    """Stores an error in our own words, for when the provider gave none."""
    payload = Payload.of(task.id, Payload.Form.JSON, compact(words), private=False)
    tx.add(payload)
    return payload.pk


def _holds(value: Any, whole: Any, depth: int) -> bool:
    """Whether an extract is the whole reply after all: wrapped, merged with something, or spelled as text."""
    if isinstance(value, dict) and isinstance(whole, dict) and whole and whole.items() <= value.items():
        return True
    if value == whole or (isinstance(value, str) and value[:1] in ("{", "[") and parse_reply(value) == whole):
        return True
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth > 0 and any(_holds(child, whole, depth - 1) for child in children)
