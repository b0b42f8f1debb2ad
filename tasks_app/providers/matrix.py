"""The status matrix: a provider's samples by the branch that they stand for, and the branches that have none."""

from collections.abc import Mapping
from dataclasses import dataclass

from tasks_app.common.text import folded
from tasks_app.providers.branches import SUBMIT_BRANCHES, Branch
from tasks_app.providers.definition import Definition
from tasks_app.providers.samples import Sample, Trial, trials

# Every provider has these five rows. The rest have a row only where a sample or a word calls for one.
_ALWAYS = {
    "Success": [Branch.SUCCEEDED],
    "Failure": [Branch.FAILED],
    "Cancellation": [Branch.CANCELLED],
    "In progress": [Branch.QUEUED, Branch.RUNNING],
    "Unknown word": [Branch.UNKNOWN],
}
_SOMETIMES = {
    "Needs input": [Branch.NEEDS_INPUT],
    "Expiry": [Branch.EXPIRED],
    "Not found": [Branch.NOT_FOUND],
    "No result": [Branch.RESULT_MISSING],
    "Partial result": [Branch.RESULT_PARTIAL],
    "Failed read": [Branch.FAILED_READ],
    "Submit": list(SUBMIT_BRANCHES.values()),
    "List": [Branch.LISTED],
}


@dataclass(frozen=True)
class Row:
    label: str
    words: dict[str, bool]  # each word that leads here, and whether a sample has it
    trials: list[Trial]
    possible: bool  # false where no reply could lead here, so that no sample is lacking


def rows(definition: Definition, samples: Mapping[str, Sample]) -> list[Row]:
    tried = trials(definition, samples)
    sampled_words = {folded(trial.verdict.parsed.word or "") for trial in tried if trial.verdict}
    certain = {Branch.SUCCEEDED, Branch.FAILED, Branch.RUNNING}  # even if the definition forgets their words
    if not definition.statuses.otherwise:
        certain.add(Branch.UNKNOWN)
    if definition.submit:
        certain.add(Branch.ACCEPTED)
    if definition.list:
        certain.add(Branch.LISTED)
    found = []
    for label, branches in (_ALWAYS | _SOMETIMES).items():
        listed = [word for branch in branches for word in getattr(definition.statuses, branch, [])]
        words = {word: folded(word) in sampled_words for word in listed}
        row_trials = [trial for trial in tried if trial.sample.expect in branches]
        possible = bool(row_trials or words) or not certain.isdisjoint(branches)
        if possible or label in _ALWAYS:
            found.append(Row(label, words, row_trials, possible))
    return found
