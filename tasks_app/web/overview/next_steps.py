"""What the overview advises for a task that needs attention. It advises nothing that the gate would refuse."""

from tasks_app.rules import gate
from tasks_app.rules.roles import Action
from tasks_app.rules.statuses import ErrorKind, Status

STALLED = "Do not resubmit. They go on by themselves once the trouble above is over."
LOOKED_FOR = "It may be running. Longwatch attaches each job that it finds, and the rest need a person."
# Each flag's advice, and the action that it depends on.
_FOR_FLAGS: dict[str, tuple[str, Action | None]] = {
    "submit_uncertain": ("It may be running. Look for the job at the provider.", None),
    "unknown_status": ("Do not submit again: the job may be going well.", None),
    "not_found": ("Check at the provider before you resubmit: the work may be done.", Action.RESUBMIT),
    "needs_input": ("Someone has to respond at the provider.", None),
    "result_missing": ("Recheck, or correct the provider's result expression.", Action.RECHECK),
    "result_partial": ("Read each result, and order only what is lacking.", None),
    "file_not_kept": ("Try the files again before their links expire.", Action.SAVE_FILES),
    "read_failing": ("Reads are repeated by themselves. See the provider's health.", None),
    "client_deadline_exceeded": ("Not failed. Recheck, or extend the deadline.", Action.EXTEND),
}


def next_step(flags: tuple[str, ...], facts: gate.Facts) -> str:
    """`flags` are the task's, the most urgent first."""
    if facts.status in (Status.FAILED, Status.EXPIRED):
        return _after_a_bad_ending(facts)
    advice, action = next((_FOR_FLAGS[flag] for flag in flags if flag in _FOR_FLAGS), ("", None))
    refused = action and gate.refusal(action, facts)
    return refused.message if refused else advice


def _after_a_bad_ending(facts: gate.Facts) -> str:
    if not (no_retry := gate.refusal(Action.RETRY, facts)):
        is_transient = facts.error_kind is ErrorKind.TRANSIENT
        return "The error is transient, so a retry may work." if is_transient else "Read the error before you retry."
    if no_resubmit := gate.refusal(Action.RESUBMIT, facts):
        return no_resubmit.message
    if facts.status is Status.EXPIRED:
        return "Resubmit what is still wanted."
    if no_retry.code == "attempts_exhausted":
        return "No attempts are left. Resubmit what is still wanted."
    return no_retry.message
