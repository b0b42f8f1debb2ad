"""Mapping a provider's unknown word. A meaning is suggested, but only a person chooses it.

`review.changes.map_word` saves the choice, as a change that can be undone.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import Count, QuerySet

from tasks_app.common.errors import Invalid, Refused
from tasks_app.common.limits import MAX_WORD_LENGTH
from tasks_app.common.stamps import stamp_of
from tasks_app.common.text import folded, typed
from tasks_app.models import Call, Provider, Task
from tasks_app.models.tasks import TaskQuerySet
from tasks_app.providers.account import account_of, definition_of
from tasks_app.providers.expressions import value_or_none
from tasks_app.providers.replies import result_in_read
from tasks_app.providers.responses import Reply
from tasks_app.providers.suggest import likeliest_result
from tasks_app.rules.statuses import ENDINGS, Flag, Outcome, Status

# Each meaning, and what choosing it does to the tasks under the word.
MEANINGS = {
    Outcome.QUEUED: "Waiting its turn. Reads go on.",
    Outcome.RUNNING: "Being worked on. Reads go on.",
    Outcome.NEEDS_INPUT: "Waiting for a person. Reads go on, with a flag.",
    Outcome.SUCCEEDED: "Ends as succeeded once its result is in. Success is final.",
    Outcome.FAILED: "Ends as failed, and can then be retried or resubmitted.",
    Outcome.CANCELLED: "Ends as cancelled, and can then be resubmitted.",
    Outcome.EXPIRED: "Ends as expired, and can then be resubmitted.",
    Outcome.NOT_FOUND: "The id is not known there. Reads go on, with a flag.",
}
_HEDGED = r"\b(not|no|un\w+|incomplete|partial\w*|with)\b"
# The first that fits wins, so that "cancelling" and "completed_with_errors" are not taken at their first syllables.
_SOUNDS_LIKE = {
    Outcome.NOT_FOUND: r"not ?found|no such",
    Outcome.NEEDS_INPUT: r"requires? action|action required|needs? input|input required|approval",
    Outcome.QUEUED: r"queu|pending|waiting|scheduled|submitted|accepted|not started|throttled",
    Outcome.RUNNING: r"ing\b|in ?progress|started|\bactive",
    None: _HEDGED,
    Outcome.FAILED: r"fail|error|reject|crash|moderated|blocked|denied",
    Outcome.CANCELLED: r"cancel|abort|revoked",
    Outcome.EXPIRED: r"expire",
    Outcome.SUCCEEDED: r"succe|complete|finish|\b(done|ready|ok)\b",
}
REPLIES_LOOKED_AT = 20
_IDS_A_QUERY = 900


@dataclass(frozen=True)
class Suggestion:
    meaning: Outcome | None
    why: str


@dataclass(frozen=True)
class MissingResults:
    """The replies with a word that would give no result, if it meant success."""

    count: int
    looked_at: int
    likely_path: str  # where they seem to have it instead


@dataclass(frozen=True)
class Aftermath:
    """Where the tasks that had a word stand, now that it is mapped."""

    ended: int = 0
    ended_without_result: int = 0
    awaiting_result: int = 0  # the reply says success, and has nothing at the result's path
    unfinished: int = 0
    not_yet_judged: int = 0  # a background job is getting to them


def unknown_words(tasks: TaskQuerySet) -> Counter[str]:
    """Counts the tasks that have each unknown word. Spellings of one word count together."""
    counted = tasks.flagged(Flag.UNKNOWN_STATUS).values_list("raw_status").annotate(count=Count("pk"))
    spellings: dict[str, str] = {}
    found: Counter[str] = Counter()
    for word, count in counted.order_by("-count"):
        found[spellings.setdefault(folded(word or ""), word or "")] += count
    return found


def tasks_under(provider: Provider, word: str) -> QuerySet[Task]:
    """Returns the tasks that mapping the word would settle."""
    flagged = Task.objects.filter(provider=provider).flagged(Flag.UNKNOWN_STATUS)
    spellings = flagged.order_by().values_list("raw_status", flat=True).distinct()
    return flagged.filter(raw_status__in=[each for each in spellings if folded(each or "") == folded(word)])


def replies_with(provider: Provider, word: str) -> list[Call]:
    """Returns the last reply with the word, for each of the newest tasks that have it."""
    tasks = tasks_under(provider, word).order_by("-pk")[:REPLIES_LOOKED_AT]
    calls = (task.calls.filter(outcome=Outcome.UNKNOWN_WORD).order_by("-pk").first() for task in tasks)
    return [call for call in calls if call]


def missing_results(provider: Provider, word: str) -> MissingResults | None:
    """Tries the result's path on the newest replies with the word. None if each has one, or a fetch would get it."""
    account = account_of(provider)
    if account.definition.fetch:
        return None
    calls, lacking = replies_with(provider, word), []
    for call in calls:
        reply = Reply.from_storage(call.http_status, call.body.text if call.body else "")
        if result_in_read(account.definition, reply, account.scope(call.task)) is None:
            lacking.append(reply.body)
    return MissingResults(len(lacking), len(calls), likeliest_result(lacking[0])) if lacking else None


def mapping_stamp(provider: Provider) -> str:
    """Sums up how a reply with the word would be read. More tasks may get the word, which is no reason to refuse."""
    definition = definition_of(provider)
    return stamp_of(definition.read.status, definition.result_path, definition.fetch is None)


def aftermath(task_ids: Sequence[int]) -> Aftermath:
    counts: Counter[str] = Counter()
    for start in range(0, len(task_ids), _IDS_A_QUERY):
        batch = task_ids[start : start + _IDS_A_QUERY]
        for task in Task.objects.filter(pk__in=batch).only("status", "flags", "result"):
            if task.has(Flag.UNKNOWN_STATUS):
                counts["not_yet_judged"] += 1
            elif not task.terminal:
                counts["awaiting_result" if task.has(Flag.RESULT_MISSING) else "unfinished"] += 1
            else:
                is_empty = task.status == Status.SUCCEEDED and task.result_id is None
                counts["ended_without_result" if is_empty else "ended"] += 1
    return Aftermath(**counts)


def suggest(provider: Provider, word: str) -> Suggestion:
    """Suggests a meaning, from the word itself and from what its replies hold. Where the two disagree, it has none."""
    spaced = _as_plain_words(word)
    sound = next((meaning for meaning, pattern in _SOUNDS_LIKE.items() if re.search(pattern, spaced)), None)
    read = definition_of(provider).read
    replies = results = errors = 0
    for call in replies_with(provider, word):
        body = call.body.value if call.body else None
        replies += 1
        results += _holds(read.result, body)
        errors += _holds(read.error, body)
    looked_at = "its reply holds" if replies == 1 else f"all {replies} replies looked at hold"
    may_be_success = sound in (None, Outcome.SUCCEEDED) and not re.search(_HEDGED, spaced)
    if replies and results == replies and not errors and may_be_success:
        return Suggestion(Outcome.SUCCEEDED, f"{looked_at} a result and no error")
    if replies and errors == replies and not results and sound in (None, Outcome.FAILED):
        return Suggestion(Outcome.FAILED, f"{looked_at} an error and no result")
    if (sound is Outcome.SUCCEEDED and errors) or (sound in ENDINGS - {Outcome.SUCCEEDED} and results):
        return Suggestion(None, "the word and its replies disagree")
    if sound:
        return Suggestion(sound, "the word reads that way; its replies do not settle it")
    return Suggestion(None, "neither the word nor its replies say what it means")


def _as_plain_words(word: str) -> str:
    """Turns "inProgress" or "IN_PROGRESS" into "in progress"."""
    split_at_capitals = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", word)
    return re.sub(r"[\W_]+", " ", split_at_capitals).casefold()


def _holds(expression: str | None, body: Any) -> bool:
    """Whether the expression finds something in this reply.

    One that gives something for any reply, as `{url: body.url}` does, says nothing of this one.
    """
    in_this = value_or_none(expression, {"body": body})
    in_any = value_or_none(expression, {"body": {"": {"": 0}}})
    return bool(in_this) and not in_any


def known_as(provider: Provider, word: str) -> Outcome | None:
    return definition_of(provider).statuses.meanings.get(folded(word))


def check_mapping(provider: Provider, word: str, meaning: str) -> str:
    """Returns the word as it is to be stored, or raises a Problem if it cannot be given this meaning."""
    word = typed("word", word, MAX_WORD_LENGTH)
    if not word:
        raise Invalid({"word": "is required"})
    if meaning not in MEANINGS:
        raise Invalid({"meaning": f"must be one of {', '.join(MEANINGS)}"})
    if known := known_as(provider, word):
        raise Refused("already_mapped", f"That word is already mapped, to {known}.")
    return word
