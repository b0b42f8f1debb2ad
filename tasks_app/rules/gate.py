"""The one gate. Buttons, the API, bulk actions and automatic retries all ask it."""

from collections.abc import Callable
from dataclasses import dataclass

from tasks_app.common.errors import Refused
from tasks_app.rules.roles import Action
from tasks_app.rules.statuses import ENDINGS, IN_PROGRESS, TERMINAL, ErrorKind, Flag, Outcome, Status


@dataclass(frozen=True)
class Facts:
    """All that the gate knows of a task."""

    status: Status
    flags: Flag
    attempt: int
    max_attempts: int
    error_kind: ErrorKind | None
    has_id: bool
    has_input: bool
    sending: bool  # a submit is on the wire
    may_be_accepted: bool  # an earlier send of this attempt had no clear answer
    retry_due: bool  # the attempt has failed, and an automatic retry is waiting
    awaiting_result: bool  # the provider has said success
    resubmitted: bool
    can_submit: bool
    retries_in_place: bool  # the provider has a retry call, and there is an id to give it
    cancellable_while: frozenset[Status] | None  # None: the provider has no cancel call
    retry_makes_a_job: bool = False  # that call gives a new id
    in_queue: bool = False
    seen_unfinished: bool = False  # the newest answered read found its job queued or running
    id_reused: bool = False  # the provider has given its id to another task, so it is never called again
    attached: bool = False  # its id came from a person
    archived: bool = False
    erased: bool = False


@dataclass(frozen=True)
class Doubt:
    """What a person has to explain before the gate lets an action through."""

    code: str
    question: str


def refusal(action: Action, facts: Facts) -> Refused | None:
    """Says why the action is not allowed, or gives None if it is. This is what a button shows."""
    if facts.erased:  # there is no request to repeat, and a read would bring back what was erased
        return Refused("erased", "This task's data was erased on request, so nothing more is done with it.")
    return _RULES[action](facts)


def needs_fresh_read(action: Action, facts: Facts) -> bool:
    """Says whether the provider must be read before the action.

    It need not be where there is nothing to read, or where no reply could change the answer.
    """
    if not facts.has_id or facts.id_reused or facts.erased or facts.status is Status.SUCCEEDED:
        return False
    if action is Action.CANCEL:
        return facts.cancellable_while is not None and facts.status not in TERMINAL and not facts.retry_due
    return action in (Action.RETRY, Action.RESUBMIT) and not facts.resubmitted


def unconfirmed(action: Action, facts: Facts, fresh: Outcome | None, why_unread: str) -> Refused | None:
    """Says why the fresh read does not bear the action out, or gives None if it does.

    `fresh` is None if the read was not made. `facts` are from after the read.
    """
    if not needs_fresh_read(action, facts):
        return None
    if fresh is Outcome.SUCCEEDED:
        return _succeeded()
    if facts.status is Status.ABANDONED:
        return None
    if action is Action.CANCEL:
        if fresh in IN_PROGRESS:
            return None
        if fresh in ENDINGS:
            return Refused("already_ended", f"The provider says that the job has already ended: {fresh}.")
        if fresh is Outcome.UNKNOWN_WORD and facts.cancellable_while == frozenset(Status):
            return None
    elif fresh in ENDINGS or fresh is Outcome.NOT_FOUND:
        return None
    if fresh is Outcome.NOT_FOUND:
        return Refused("not_found", "The provider does not know this id, so there is nothing to cancel.")
    if fresh is Outcome.UNKNOWN_WORD:
        return Refused("not_terminal", "The provider's word for this task is unknown, so this may not be safe.")
    if fresh in IN_PROGRESS:
        return _not_terminal()
    return read_failed(why_unread)


def read_failed(why: str) -> Refused:
    return Refused("read_failed", f"The provider could not be asked first ({why}), so nothing was done.")


def doubt(action: Action, facts: Facts, *, input_changed: bool) -> Doubt | None:
    """Gives the gravest doubt about an allowed action, if there is one. Ask again after the fresh read."""
    if action is Action.ABANDON:
        return Doubt("abandoning", "Say why this task is abandoned.")
    if action is Action.DETACH:
        return Doubt("detaching", "Say why this is not the task's job.")
    if action is not Action.RESUBMIT:
        return None
    if facts.status is Status.ABANDONED and facts.seen_unfinished and not facts.id_reused:
        return Doubt(
            "still_running",
            "The first job was still running at the provider's last answer, so both may be billed."
            " Say why a second should start.",
        )
    if facts.status is Status.SUCCEEDED:
        return Doubt(
            "file_not_kept",
            "This succeeded and was paid for, and only a file could not be kept. Say why it should be paid for again.",
        )
    if Flag.NOT_FOUND in facts.flags:
        return Doubt(
            "not_found",
            "The provider no longer knows this id, but may have done the work. Say why it should run again.",
        )
    if facts.error_kind is ErrorKind.PERMANENT and not input_changed:
        return Doubt("permanent_failure", "This input failed permanently. Change it, or say why it will work now.")
    return None


def no_request() -> Refused:
    return Refused(
        "no_request", "This task was only watched, so there is no request to repeat. Resubmit with an input."
    )


def _succeeded() -> Refused:
    return Refused("succeeded", "The task has succeeded.")


def _not_terminal() -> Refused:
    return Refused("not_terminal", "The task has not ended, so running it again could mean paying twice.")


def _ended(facts: Facts) -> Refused:
    if facts.status is Status.SUCCEEDED:
        return _succeeded()
    return Refused("already_ended", f"The task has already ended: {facts.status}.")


def _no_id() -> Refused:
    return Refused("no_id", "The provider has not given this attempt an id.")


def id_reused() -> Refused:
    return Refused("id_reused", "The provider has since given this id to another task, so it is no longer asked.")


def _has_succeeded(facts: Facts) -> bool:
    return facts.status is Status.SUCCEEDED or (facts.status is Status.ABANDONED and facts.awaiting_result)


def _cannot_run_again(facts: Facts) -> Refused | None:
    if facts.resubmitted:
        return Refused("already_resubmitted", "The task has been resubmitted. Act on the new task.")
    if facts.sending and facts.status in TERMINAL:
        return Refused("not_terminal", "A submit is still on its way to the provider. Wait for its answer.")
    if facts.archived:
        return Refused("provider_archived", "The provider is archived, and takes no new work.")
    return None


def _recheck(facts: Facts) -> Refused | None:
    if facts.id_reused:
        return id_reused()
    return None if facts.has_id else _no_id()


def _retry(facts: Facts) -> Refused | None:
    if _has_succeeded(facts):
        return _succeeded()
    if refused := _cannot_run_again(facts):
        return refused
    if facts.status not in TERMINAL:
        return _not_terminal()
    if facts.status is not Status.FAILED:
        return Refused("not_failed", f"Only a failed task is retried, and this one is {facts.status}. Resubmit it.")
    if facts.error_kind is ErrorKind.PERMANENT:
        return Refused("permanent_failure", "The same request would fail again. Resubmit with another input.")
    if facts.attempt >= facts.max_attempts:
        return Refused("attempts_exhausted", f"The profile's limit on attempts ({facts.max_attempts}) is reached.")
    return None if facts.retries_in_place or (facts.has_input and facts.can_submit) else no_request()


def _resubmit(facts: Facts) -> Refused | None:
    if _has_succeeded(facts) and Flag.FILE_NOT_KEPT not in facts.flags:
        return _succeeded()
    if refused := _cannot_run_again(facts):
        return refused
    if facts.status not in TERMINAL and Flag.NOT_FOUND not in facts.flags:
        return _not_terminal()
    return None if facts.can_submit else Refused("no_request", "This provider has no submit call.")


def _cancel(facts: Facts) -> Refused | None:
    if facts.status in TERMINAL:
        return _ended(facts)
    if facts.retry_due:
        return None
    if not facts.has_id:
        if facts.sending or facts.may_be_accepted:
            return Refused("may_be_accepted", "The submit may have been accepted, and there is no id to cancel.")
        return None
    if facts.id_reused:
        return id_reused()
    if facts.cancellable_while is None:
        return Refused("no_cancel_call", "This provider has no way to cancel a task.")
    if facts.awaiting_result:
        return _succeeded()
    if facts.status not in facts.cancellable_while:
        safe = " or ".join(sorted(facts.cancellable_while))
        return Refused("cancel_unsafe", f"At this provider, cancelling is safe only while a task is {safe}.")
    return None


def _attach(facts: Facts) -> Refused | None:
    if Flag.SUBMIT_UNCERTAIN in facts.flags:
        return None
    return Refused("not_uncertain", "An id is attached only when the submit is uncertain.")


def _detach(facts: Facts) -> Refused | None:
    if facts.attached:
        return None
    return Refused("not_attached", "Only an id that a person attached to the present attempt is detached.")


def _extend(facts: Facts) -> Refused | None:
    if facts.status in TERMINAL:
        return _ended(facts)
    if facts.id_reused:
        return id_reused()
    return None if facts.has_id and not facts.retry_due else _no_id()


def _abandon(facts: Facts) -> Refused | None:
    return _ended(facts) if facts.status in (Status.SUCCEEDED, Status.ABANDONED) else None


def _prioritize(facts: Facts) -> Refused | None:
    return None if facts.in_queue else Refused("not_waiting", "The task is not waiting in the queue.")


def _save_files(facts: Facts) -> Refused | None:
    return None if Flag.FILE_NOT_KEPT in facts.flags else Refused("no_failed_file", "None of its files has failed.")


_RULES: dict[Action, Callable[[Facts], Refused | None]] = {
    Action.RECHECK: _recheck,
    Action.RETRY: _retry,
    Action.RESUBMIT: _resubmit,
    Action.CANCEL: _cancel,
    Action.ATTACH: _attach,
    Action.DETACH: _detach,
    Action.EXTEND: _extend,
    Action.ABANDON: _abandon,
    Action.PRIORITIZE: _prioritize,
    Action.SAVE_FILES: _save_files,
}
