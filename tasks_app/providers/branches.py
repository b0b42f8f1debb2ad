"""The branch that a judged reply takes, in the words of samples, probes and the status matrix."""

from dataclasses import dataclass
from enum import StrEnum, auto

from tasks_app.providers.definition import Definition
from tasks_app.providers.replies import ParsedReply, is_missing_its_result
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
BRANCHES = {
    "read": [branch for branch in Branch if branch not in SUBMIT_BRANCHES.values()],
    "submit": [*SUBMIT_BRANCHES.values(), *_ENDINGS],
    "fetch": [Branch.RUNNING, *_ENDINGS, Branch.FAILED_READ],
    "failure": [Branch.FAILED, Branch.FAILED_READ],
}


@dataclass(frozen=True)
class Verdict:
    """A parsed reply, and the branch that it takes."""

    branch: Branch
    parsed: ParsedReply


def verdict_of(definition: Definition, kind: CallKind, parsed: ParsedReply) -> Verdict:
    if parsed.ending:
        return verdict_of(definition, CallKind.READ, parsed.ending)
    outcome = parsed.outcome
    if kind is CallKind.SUBMIT:
        submitted = submit_outcome(outcome, parsed.code, definition.resend_on, repeating_key=False)
        return Verdict(SUBMIT_BRANCHES[submitted], parsed)
    if outcome in CALL_FAILURES:
        return Verdict(Branch.FAILED_READ, parsed)
    if is_missing_its_result(definition, kind, parsed):
        return Verdict(Branch.RESULT_MISSING, parsed)
    if parsed.is_partial:
        return Verdict(Branch.RESULT_PARTIAL, parsed)
    return Verdict(Branch.UNKNOWN if outcome is Outcome.UNKNOWN_WORD else Branch(outcome), parsed)
