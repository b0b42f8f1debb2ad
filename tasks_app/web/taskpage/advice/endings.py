"""Advice for a task whose attempt has ended."""

from django.urls import reverse

from tasks_app.common.quotations import may_quote
from tasks_app.models import FileState, ResultFile, Task
from tasks_app.rules.roles import COMMAND_LINE, Action
from tasks_app.rules.statuses import ErrorKind, Flag, Status
from tasks_app.tasks import describe
from tasks_app.web.billing import at_cost
from tasks_app.web.taskpage.advice.parts import WAIT, Advice, gate_allows, queue_link
from tasks_app.web.ui.labels import status_in_words


def succeeded(task: Task, last_error: str) -> Advice:
    late = " That was after its deadline, which never ends a task." if task.deadline_fired_at else ""
    attempt = f" on attempt {task.attempt}" if task.attempt > 1 else ""
    return Advice("good", "Succeeded", f"The provider finished it{attempt}.{late}", WAIT)


def without_result(task: Task, last_error: str) -> Advice:
    diagnosis = "The provider says success, but its reply has no result where the definition looks for one."
    step = "Recheck. If there is still none, read the last reply and send the evidence to the provider."
    return Advice("warn", "Succeeded, but with no result", diagnosis, step, Action.RECHECK, for_operators=True)


def in_part(task: Task, last_error: str) -> Advice:
    diagnosis = "The provider says success, but its reply shows that a part of the result is missing or damaged."
    step = "Read the result to see what is lacking. Order only that again, since the rest has been paid for."
    return Advice("warn", "Succeeded, but only in part", diagnosis, step, for_operators=True)


def file_not_kept(task: Task, last_error: str) -> Advice:
    failed = ResultFile.objects.of_attempt(task.pk, task.attempt).filter(state=FileState.FAILED).first()
    diagnosis = f"A file of its result could not be kept: {failed.problem if failed else 'it has failed'}."
    if failed and failed.due_at:
        diagnosis += " It is still being tried now and then."
    step = "Try the files again, which costs nothing. If the provider no longer has them, an operator can resubmit."
    return Advice("warn", "Succeeded, but a file is not kept", diagnosis, step, Action.SAVE_FILES)


def failed(task: Task, last_error: str) -> Advice:
    headline = (
        "Failed at the provider" if task.provider_task_id or task.accepted_at else "The provider never accepted it"
    )
    if gate_allows(task, Action.RETRY):
        step = "Retry it." if task.error_kind == ErrorKind.TRANSIENT else "Read the error, and retry if it can pass."
        return Advice("bad", headline, _error(task), step, Action.RETRY, for_operators=True)
    if task.error_kind == ErrorKind.PERMANENT:
        return _run_again(task, "bad", headline, _error(task), "Correct the input, and resubmit.")
    diagnosis = _error(task)
    if task.attempt >= task.profile.max_attempts:
        diagnosis = f"Its attempts ({task.profile.max_attempts}) are used up, so it cannot be retried."
    return _run_again(task, "bad", headline, diagnosis, "Read the error, and resubmit once its cause has passed.")


def awaiting_retry(task: Task) -> Advice:
    is_read = task.provider_task_id and not task.id_reused_at
    then = "The provider is read once more, and then it joins" if is_read else "After the wait, it joins"
    diagnosis = f"{_error(task)} {then} the queue again."
    return Advice("info", f"Attempt {task.attempt} failed, and an automatic retry is due", diagnosis, WAIT)


def resubmitted(task: Task, successor: Task) -> Advice:
    link = ("Open the new task", reverse("task", args=[successor.uid]))
    stands = status_in_words(successor.status)
    if task.status == Status.SUCCEEDED and task.has(Flag.FILE_NOT_KEPT):
        diagnosis = f"A file could not be kept. The work goes on as {successor.uid}, which {stands}."
        return Advice("neutral", "Resubmitted for want of a file", diagnosis, "Follow the new task.", link=link)
    if task.status == Status.SUCCEEDED:
        step = "Use either result." if successor.status == Status.SUCCEEDED else "Use this result."
        if gate_allows(successor, Action.CANCEL):
            step = "Cancel the new task if this result will do."
        diagnosis = f"It was resubmitted before that was known, and the new task {stands}."
        return Advice("warn", "Succeeded after all", diagnosis, step, link=link)
    diagnosis = f"The work goes on as {successor.uid}, which {stands}."
    return Advice("neutral", "Resubmitted as a new task", diagnosis, "Follow the new task.", link=link)


def expired_unsent(task: Task, last_error: str) -> Advice:
    is_retry = task.attempt > 1
    headline = f"Attempt {task.attempt} expired in the queue" if is_retry else "Expired in the queue"
    billed = "nothing was billed for this attempt" if is_retry else "nothing was billed"
    diagnosis = f"Its time ran out before the provider had accepted it, so {billed}."
    if task.error_id:
        diagnosis += " The provider was refusing submits, and its last refusal is below."
    return _run_again(task, "warn", headline, diagnosis)


def taken_back(task: Task) -> Advice:
    diagnosis = (
        "It was still in the queue when its caller could wait no longer at the gateway, so nothing was billed."
        " The caller got 429, and if it has asked again, that is a new task."
    )
    step = "Nothing to do. If it happens often, see what holds the queue up."
    return Advice("neutral", "Taken back unsent", diagnosis, step, link=queue_link(task))


def ended_otherwise(task: Task, last_error: str) -> Advice:
    if task.status == Status.EXPIRED:
        return _run_again(task, "warn", "Expired at the provider", "The provider dropped it before it was finished.")
    if task.status == Status.CANCELLED:
        by = "It was cancelled from here." if task.cancel_requested_at else "It was cancelled at the provider."
        if task.attempt == 1 and not (task.provider_task_id or task.accepted_at or task.may_be_accepted):
            by = "It was cancelled from here before the provider had accepted it, so nothing was billed."
        return _run_again(task, "neutral", "Cancelled", by)
    diagnosis = "An admin closed it, so the provider has reported no ending."
    if task.due_at:
        diagnosis += " Follow-up reads still look for a late success."
    elif task.may_be_accepted:
        diagnosis += " Its submit may have been accepted."
    if describe.button(task, COMMAND_LINE, Action.RESUBMIT).doubt == "still_running":
        diagnosis += " Its job was still running at the provider's last answer."
        step = f"Recheck before you resubmit: a second job beside it may mean paying twice{at_cost(task)}."
        return Advice("warn", "Abandoned", diagnosis, step, Action.RECHECK, for_operators=True)
    return _run_again(task, "neutral", "Abandoned", diagnosis)


def _error(task: Task) -> str:
    named = f"The error {task.error_code}" if task.error_code and not may_quote(task.error_code) else "The error"
    if task.error_kind == ErrorKind.TRANSIENT:
        return f"{named} is transient: the same request can work another time."
    if task.error_kind == ErrorKind.PERMANENT:
        return f"{named} is permanent: the same request would fail again."
    return f"{named} is not classed as transient or permanent, so it takes a person to judge."


def _run_again(
    task: Task, tone: str, headline: str, diagnosis: str, step: str = "Resubmit it if the work is still wanted."
) -> Advice:
    """Advises a resubmit, or says why there can be none."""
    resubmit = describe.button(task, COMMAND_LINE, Action.RESUBMIT)
    if task.has(Flag.FILE_NOT_KEPT):
        diagnosis += " A file of the part that was done could not be kept."
        return Advice(tone, headline, diagnosis, "Try the files again, which costs nothing.", Action.SAVE_FILES)
    if ResultFile.objects.of_attempt(task.pk, task.attempt).exclude(state=FileState.DELETED).exists():
        diagnosis += " The provider gave files for the part that it had done."
        step = "Look at its files, and resubmit only what is still wanted."
    if resubmit.allowed:
        return Advice(tone, headline, diagnosis, step, Action.RESUBMIT, for_operators=True)
    return Advice(tone, headline, diagnosis, f"It cannot be run again from here. {resubmit.reason}")
