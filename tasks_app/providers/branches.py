"""The branch that a judged reply takes, in the words of samples, probes and the status matrix."""

from dataclasses import dataclass, field, replace
from enum import StrEnum, auto

from tasks_app.providers.definition import Definition
from tasks_app.providers.items import judge_item, says_all_that_a_read_would
from tasks_app.providers.lists import Item, scope_of_page
from tasks_app.providers.replies import ParsedReply, Scope, is_missing_its_result
from tasks_app.rules.statuses import CALL_FAILURES, CallKind, Outcome
from tasks_app.rules.submitting import SubmitOutcome, submit_outcome


class Branch(StrEnum):
    """What Longwatch does with a reply."""

    QUEUED = auto()
    RUNNING = auto()
    NEEDS_INPUT = auto()
    SUCCEEDED = auto()
    RESULT_MISSING = auto()
    RESULT_PARTIAL = auto()
    FAILED = auto()
    CANCELLED = auto()
    EXPIRED = auto()
    NOT_FOUND = auto()
    UNKNOWN = auto()
    FAILED_READ = auto()

    ACCEPTED = auto()
    RESENT = auto()
    REFUSED = auto()
    UNCERTAIN = auto()

    LISTED = auto()
    READ_AGAIN = auto()  # of an item


SUBMIT_BRANCHES = {
    SubmitOutcome.ACCEPTED: Branch.ACCEPTED,
    SubmitOutcome.NOT_ACCEPTED: Branch.RESENT,
    SubmitOutcome.REFUSED: Branch.REFUSED,
    SubmitOutcome.UNKNOWN: Branch.UNCERTAIN,
}
_ENDINGS = (
    Branch.SUCCEEDED,
    Branch.RESULT_MISSING,
    Branch.RESULT_PARTIAL,
    Branch.FAILED,
    Branch.CANCELLED,
    Branch.EXPIRED,
)
_GOING_ON = (Branch.QUEUED, Branch.RUNNING, Branch.NEEDS_INPUT)
BRANCHES = {
    "read": [*_GOING_ON, *_ENDINGS, Branch.NOT_FOUND, Branch.UNKNOWN, Branch.FAILED_READ],
    "submit": [*SUBMIT_BRANCHES.values(), *_ENDINGS],
    "fetch": [Branch.RUNNING, *_ENDINGS, Branch.FAILED_READ],
    "failure": [Branch.FAILED, Branch.FAILED_READ],
    "list": [Branch.LISTED, Branch.FAILED_READ],
}
ITEM_BRANCHES = [
    *_GOING_ON,
    *(Branch.SUCCEEDED, Branch.FAILED, Branch.CANCELLED, Branch.EXPIRED),
    *(Branch.UNKNOWN, Branch.READ_AGAIN),
]


@dataclass(frozen=True)
class Verdict:
    """A parsed reply, and the branch that it takes."""

    branch: Branch
    parsed: ParsedReply
    items: dict[str, "Verdict"] = field(default_factory=dict)  # of a list, by id
    charge: str = ""  # in words


def verdict_of(definition: Definition, kind: CallKind, parsed: ParsedReply) -> Verdict:
    charge = "" if parsed.charge is None else definition.cost.charge_in_words(parsed.charge)
    return replace(_verdict_on_the_job(definition, kind, parsed), charge=charge)


def _verdict_on_the_job(definition: Definition, kind: CallKind, parsed: ParsedReply) -> Verdict:
    if parsed.ending:
        return _verdict_on_the_job(definition, CallKind.READ, parsed.ending)
    outcome = parsed.outcome
    if kind is CallKind.SUBMIT:
        submitted = submit_outcome(outcome, parsed.code, definition.resend_on, repeating_key=False)
        return Verdict(SUBMIT_BRANCHES[submitted], parsed)
    if parsed.page:
        items = {it.id: verdict_of_item(definition, it, scope_of_page() | {"id": it.id}) for it in parsed.page.items}
        return Verdict(Branch.LISTED, parsed, items)
    if kind is CallKind.LIST or outcome in CALL_FAILURES:
        return Verdict(Branch.FAILED_READ, parsed)
    if is_missing_its_result(definition, kind, parsed):
        return Verdict(Branch.RESULT_MISSING, parsed)
    if parsed.is_partial:
        return Verdict(Branch.RESULT_PARTIAL, parsed)
    return Verdict(Branch.UNKNOWN if outcome is Outcome.UNKNOWN_WORD else Branch(outcome), parsed)


def verdict_of_item(definition: Definition, item: Item, task_scope: Scope) -> Verdict:
    parsed = judge_item(definition, item, task_scope)
    if parsed.outcome is Outcome.UNKNOWN_WORD or says_all_that_a_read_would(definition, parsed):
        return verdict_of(definition, CallKind.READ, parsed)
    return Verdict(Branch.READ_AGAIN, parsed)
