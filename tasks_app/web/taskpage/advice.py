"""What is going on with a task, and the one thing to do next."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from django.urls import reverse

from tasks_app.common.quotations import may_quote
from tasks_app.health.backlog import Spot
from tasks_app.health.diagnosis import health_of
from tasks_app.models import FileState, ResultFile, Task, clock
from tasks_app.rules.messages import Situation
from tasks_app.rules.ratelimit import Hold
from tasks_app.rules.roles import COMMAND_LINE, Action
from tasks_app.rules.statuses import ErrorKind, Flag, Status
from tasks_app.tasks import describe, likely_jobs, lost_submits
from tasks_app.web.billing import at_cost
from tasks_app.web.checklist.words import map_word_url
from tasks_app.web.queue.words import reason_in
from tasks_app.web.tasklist.links import tasks_url
from tasks_app.web.taskpage.searching import search_of
from tasks_app.web.ui.labels import action_label
from tasks_app.web.ui.values import duration

WAIT = "Nothing to do."
_NOT_ELSEWHERE = "Wait, and do not submit it elsewhere."


@dataclass(frozen=True)
class Advice:
    """The answer at the top of a task's page: a headline, a diagnosis and the next step."""

    tone: str
    headline: str
    diagnosis: str
    step: str
    action: Action | None = None
    link: tuple[str, str] | None = None  # a label and its address, where the step is taken on another page
    for_operators: bool = False  # it will not come right by itself, and support cannot put it right


def advise(task: Task, last_error: str, spot: Spot | None) -> Advice:
    """Chooses the advice for a task.

    `last_error` is why the newest call failed, if it did. `spot` is where the task is in the queue, if it is.
    """
    if task.resubmitted_as:
        return _resubmitted(task, task.resubmitted_as)
    if task.retry_due:
        is_read = task.provider_task_id and not task.id_reused_at
        then = "The provider is read once more, and then it joins" if is_read else "After the wait, it joins"
        diagnosis = f"{_error(task)} {then} the queue again."
        return Advice("info", f"Attempt {task.attempt} failed, and an automatic retry is due", diagnosis, WAIT)
    if describe.was_taken_back(task):
        return _taken_back(task)
    if spot:
        return _to_resend(task, spot) if task.may_be_accepted else _in_line(task, last_error, spot)
    return _within_the_gate(task, _ADVISERS[describe.situation_of(task)](task, last_error))


def _within_the_gate(task: Task, advice: Advice) -> Advice:
    """Replaces a step that the gate would refuse with the reason why."""
    if advice.action is None or (button := describe.button(task, COMMAND_LINE, advice.action)).allowed:
        return advice
    return replace(advice, step=f"{action_label(advice.action)} is not possible. {button.reason}", action=None)


def _allowed(task: Task, action: Action) -> bool:
    """Whether the gate would allow the action to someone with every role."""
    return describe.button(task, COMMAND_LINE, action).allowed


def _error(task: Task) -> str:
    named = f"The error {task.error_code}" if task.error_code and not may_quote(task.error_code) else "The error"
    if task.error_kind == ErrorKind.TRANSIENT:
        return f"{named} is transient: the same request can work another time."
    if task.error_kind == ErrorKind.PERMANENT:
        return f"{named} is permanent: the same request would fail again."
    return f"{named} is not classed as transient or permanent, so it takes a person to judge."


def _resubmitted(task: Task, successor: Task) -> Advice:
    link = ("Open the new task", reverse("task", args=[successor.uid]))
    if task.status == Status.SUCCEEDED and task.has(Flag.FILE_NOT_KEPT):
        diagnosis = f"A file could not be kept. The work goes on as {successor.uid}, which is {successor.status}."
        return Advice("neutral", "Resubmitted for want of a file", diagnosis, "Follow the new task.", link=link)
    if task.status == Status.SUCCEEDED:
        step = "Use either result." if successor.status == Status.SUCCEEDED else "Use this result."
        if _allowed(successor, Action.CANCEL):
            step = "Cancel the new task if this result will do."
        diagnosis = f"It was resubmitted before that was known, and the new task is {successor.status}."
        return Advice("warn", "Succeeded after all", diagnosis, step, link=link)
    diagnosis = f"The work goes on as {successor.uid}, which is {successor.status}."
    return Advice("neutral", "Resubmitted as a new task", diagnosis, "Follow the new task.", link=link)


def _pending(task: Task, last_error: str) -> Advice:
    if task.provider_task_id:
        if task.missing_since:
            diagnosis = f"A new id can take a moment to appear. It is flagged after {_grace(task)}."
            return Advice("neutral", "The provider does not know this id yet", diagnosis, "Check the id.")
        diagnosis = f"The last read failed: {last_error}." if last_error else "The first read has not come back yet."
        return Advice("neutral", "Watching this id", diagnosis, WAIT)
    if task.is_uploading:
        diagnosis = "The provider is given the input's files first. That starts no job, so nothing is billed yet."
        return Advice("neutral", "Uploading its files to the provider", diagnosis, WAIT)
    if task.may_be_accepted:
        diagnosis = "The same bytes go again under the same idempotency key, so the provider cannot take it twice."
        return Advice("warn", "The submit had no clear answer", diagnosis, _NOT_ELSEWHERE)
    diagnosis = "Its turn has come, and the provider has not answered yet. If it is refused, it keeps its turn."
    return Advice("neutral", "On its way to the provider", diagnosis, WAIT)


def _grace(task: Task) -> str:
    return duration(task.profile.not_found_grace)


def _in_line(task: Task, last_error: str, spot: Spot) -> Advice:
    reason = reason_in(spot.group)
    is_retry, is_late = task.attempt > 1, task.has(Flag.START_DELAYED)
    headline = f"Attempt {task.attempt} is in line" if is_retry else "In line"
    if is_late:
        headline += ", and its start is delayed"
    elif not is_retry:
        headline += ", not yet billed"
    said = [f"{reason.text}.", "" if reason.needs_a_person else reason.remedy]
    if last_error:
        said.append(f"This task's last try was not accepted ({last_error}), and it keeps its turn.")
    if is_late:
        said.append(f"The task has waited for over {duration(task.profile.deadline)}, which does not fail it.")
    if is_retry or is_late:
        said.append("This attempt is not yet billed." if is_retry else "It is not yet billed.")
    tone = "warn" if is_late or reason.tone != "neutral" else "neutral"  # red would read as a failure
    advice = Advice(tone, headline, " ".join(filter(None, said)), "Wait: it is sent by itself.", link=_queue_link(task))
    if reason.needs_a_person:
        return replace(advice, step=reason.remedy, for_operators=True)
    if task.id_reused_at:
        step = "The provider has given the job's id to another task, so this retry cannot be sent. Cancel and resubmit."
        return replace(advice, tone="warn", step=step, action=Action.CANCEL, for_operators=True)
    if spot.group.holdup.lacks:
        step = "It is likely to expire before the budget renews. An admin can raise that if it is still wanted."
        return replace(advice, step=step, for_operators=True) if spot.comes_after(task.expires_at) else advice
    if spot.comes_after(task.expires_at):
        step = "It is likely to expire before its turn. Move it to the front if it is still wanted."
        return replace(advice, tone="warn", step=step, action=Action.PRIORITIZE, for_operators=True)
    if is_late and spot.position > 1 and spot.starts_at:
        return replace(advice, step="Wait, or have it moved to the front if it is urgent.", action=Action.PRIORITIZE)
    return advice


def _to_resend(task: Task, spot: Spot) -> Advice:
    reason = reason_in(spot.group)
    diagnosis = (
        f"A backup was restored, and this may have been sent after it was taken, and billed{at_cost(task)}. In its turn"
        f" it goes again under the same idempotency key, so the provider cannot take it twice. {reason.text}."
    )
    step = f"{reason.remedy} Do not submit it elsewhere." if reason.needs_a_person else _NOT_ELSEWHERE
    headline = "In line to be resent under its key"
    return Advice("warn", headline, diagnosis, step, link=_queue_link(task), for_operators=reason.needs_a_person)


def _queue_link(task: Task) -> tuple[str, str]:
    return "Open the queue", reverse("queue", args=[task.provider.name])


def _confirming(task: Task) -> Advice:
    diagnosis = (
        "The provider has reported an ending of a kind that is sometimes out of date, such as that of the attempt"
        " before, or an empty result. It is believed only if a read some seconds later says the same."
    )
    if describe.hold_of(task) is Hold.PAUSED:
        step = "Recheck, which reads in spite of the pause."
        return Advice("warn", "Confirming its ending", f"{diagnosis} Reads are paused.", step, Action.RECHECK)
    return Advice("info", "Confirming its ending", diagnosis, "Wait, and do not run it again yet.")


def _in_progress(task: Task, last_error: str) -> Advice:
    if task.ending_stands_at:
        return _confirming(task)
    if task.cancel_requested_at:
        return Advice("neutral", "Being cancelled", "The provider was asked to cancel, and has not confirmed it.", WAIT)
    headline = "Running at the provider" if task.status == Status.RUNNING else "Queued at the provider"
    if describe.hold_of(task) is Hold.PAUSED:
        diagnosis = f"Reads at {task.provider.name} are paused, so this status may be out of date."
        return Advice("warn", headline, diagnosis, "Recheck, which reads in spite of the pause.", Action.RECHECK)
    if task.missing_since:
        diagnosis = f"The last read did not find its id. If that lasts for {_grace(task)}, it is flagged."
    elif last_error:
        diagnosis = f"The last read failed ({last_error}), which says nothing about the task."
    else:
        diagnosis = "It is within its deadline, and we keep reading it."
    return Advice("info", headline, diagnosis, WAIT)


def _past_deadline(task: Task, last_error: str) -> Advice:
    if task.ending_stands_at and task.due_at:
        return _confirming(task)
    headline = "Past its deadline, and not failed"
    diagnosis = "The deadline only ends our close watch. The provider has reported no ending, so it may still finish."
    if describe.in_an_outage(task):
        diagnosis += f" Calls to {task.provider.name} are failing across its tasks, so we cannot see whether it has."
    elif task.has(Flag.READ_FAILING):
        diagnosis += f" Reads are failing too: {last_error}."
    if task.due_at is None:
        diagnosis += " Follow-up reads have stopped, so a late finish would go unseen."
        return Advice(
            "warn", headline, diagnosis, "Resume watching. Do not run it again.", Action.EXTEND, for_operators=True
        )
    return Advice(
        "warn", headline, diagnosis, "Recheck, or wait for the next read. Do not run it again.", Action.RECHECK
    )


def _unknown_word(task: Task, last_error: str) -> Advice:
    diagnosis = f"“{task.raw_status}” could mean that the work is done, failed or still going, so nothing is assumed."
    step = "Have an admin map the word, which settles every task that has it. Do not run it again."
    link = ("Map the word", map_word_url(task.provider.name, task.raw_status or "", reverse("task", args=[task.uid])))
    return Advice(
        "warn", "The provider used a word that we do not know", diagnosis, step, link=link, for_operators=True
    )


def _not_found(task: Task, last_error: str) -> Advice:
    diagnosis = "The id may have expired, or belong to another account or region. The work may still have been done."
    step = "Look for the job in the provider's own console. Resubmit only if it is really gone."
    action = Action.RESUBMIT if _allowed(task, Action.RESUBMIT) else None
    if action is None:
        step = "Look for the job in the provider's own console. It cannot be run again from here."
    headline = "The provider does not know this id"
    if task.id_reused_at:
        headline = "The provider gave its id to another task"
        diagnosis = (
            "A provider does that when it restarts and forgets its jobs. This one is no longer read, since the"
            f" answer would be the other task's. Its work may have been done, and billed{at_cost(task)}."
        )
    return Advice("warn", headline, diagnosis, step, action, for_operators=True)


def _read_failing(task: Task, last_error: str) -> Advice:
    diagnosis = f"{task.failed_reads:,} reads in a row have failed, which says nothing about the task: {last_error}."
    link = ("Others that cannot be read", tasks_url(provider=task.provider.name, flag="read_failing"))
    if describe.in_an_outage(task):
        diagnosis = (
            f"Calls to {task.provider.name} are failing across its tasks, so we make few until it is back. "
            f"This one was {task.status} when we last heard, and may be finishing there."
        )
        link = ("See the provider's health", reverse("home"))
    fault = health_of(task.provider.state, clock.now()).reads
    if fault and fault.failure.is_for_credit:
        step = "Have the account topped up. Reads then resume by themselves."
        return Advice("warn", "The account is out of credit", diagnosis, step, link=link, for_operators=True)
    if fault and fault.failure.is_about_the_account:
        step = "Have an admin replace the provider's key. Reads then resume at once."
        return Advice("warn", "The provider rejects our key", diagnosis, step, link=link, for_operators=True)
    step = "Wait: reads go on by themselves. Do not run it again."
    return Advice("warn", "We cannot read its status", diagnosis, step, link=link)


def _uncertain(task: Task, last_error: str) -> Advice:
    cause = f" ({last_error})" if last_error else ""
    diagnosis = f"The submit left, but no id came back{cause}. Nothing more is sent, since that could pay twice."
    if task.unseen_since:
        diagnosis = "A backup was restored, and this may have been sent after it was taken. Nothing more is sent."
    step = "Find the job at the provider and attach its id. If it is not there, an admin abandons this task."
    headline = "The provider may or may not have accepted this"
    if search := search_of(task):
        diagnosis = f"{diagnosis} Longwatch is looking for its job {search.how}. {search.trouble}".strip()
        if not search.trouble and Task.objects.filter(lost_submits.newly_lost(clock.now()), pk=task.pk).exists():
            return Advice("warn", headline, diagnosis, "Wait a minute: if the job is there, it is attached by itself.")
        diagnosis += " It has not been found so far, which proves nothing."
    elif likely_jobs.can_be_offered_for(task):
        step = "Attach its job: the likely ones from the provider's list are offered. If there is none, tell an admin."
    return Advice("bad", headline, diagnosis, step, Action.ATTACH, for_operators=True)


def _needs_input(task: Task, last_error: str) -> Advice:
    diagnosis = f"It says “{task.raw_status}”, and the job goes no further until someone responds there."
    step = "Respond at the provider, then recheck."
    return Advice("warn", "The provider is waiting for a person", diagnosis, step, Action.RECHECK, for_operators=True)


def _awaiting_result(task: Task, last_error: str) -> Advice:
    diagnosis = f"The provider says success but gives no result. We look for {duration(task.profile.result_grace)}."
    return Advice("info", "Done, and waiting for the result", diagnosis, WAIT)


def _succeeded(task: Task, last_error: str) -> Advice:
    late = " That was after its deadline, which never ends a task." if task.deadline_fired_at else ""
    attempt = f" on attempt {task.attempt}" if task.attempt > 1 else ""
    return Advice("good", "Succeeded", f"The provider finished it{attempt}.{late}", WAIT)


def _without_result(task: Task, last_error: str) -> Advice:
    diagnosis = "The provider says success, but its reply has no result where the definition looks for one."
    step = "Recheck. If there is still none, read the last reply and send the evidence to the provider."
    return Advice("warn", "Succeeded, but with no result", diagnosis, step, Action.RECHECK, for_operators=True)


def _in_part(task: Task, last_error: str) -> Advice:
    diagnosis = "The provider says success, but its reply shows that a part of the result is missing or damaged."
    step = "Read the result to see what is lacking. Order only that again, since the rest has been paid for."
    return Advice("warn", "Succeeded, but only in part", diagnosis, step, for_operators=True)


def _file_not_kept(task: Task, last_error: str) -> Advice:
    failed = ResultFile.objects.of_attempt(task.pk, task.attempt).filter(state=FileState.FAILED).first()
    diagnosis = f"A file of its result could not be kept: {failed.problem if failed else 'it has failed'}."
    if failed and failed.due_at:
        diagnosis += " It is still being tried now and then."
    step = "Try the files again, which costs nothing. If the provider no longer has them, an operator can resubmit."
    return Advice("warn", "Succeeded, but a file is not kept", diagnosis, step, Action.SAVE_FILES)


def _failed(task: Task, last_error: str) -> Advice:
    headline = (
        "Failed at the provider" if task.provider_task_id or task.accepted_at else "The provider never accepted it"
    )
    if _allowed(task, Action.RETRY):
        step = "Retry it." if task.error_kind == ErrorKind.TRANSIENT else "Read the error, and retry if it can pass."
        return Advice("bad", headline, _error(task), step, Action.RETRY, for_operators=True)
    if task.error_kind == ErrorKind.PERMANENT:
        return _run_again(task, "bad", headline, _error(task), "Correct the input, and resubmit.")
    diagnosis = _error(task)
    if task.attempt >= task.profile.max_attempts:
        diagnosis = f"Its attempts ({task.profile.max_attempts}) are used up, so it cannot be retried."
    return _run_again(task, "bad", headline, diagnosis, "Read the error, and resubmit once its cause has passed.")


def _expired_unsent(task: Task, last_error: str) -> Advice:
    is_retry = task.attempt > 1
    headline = f"Attempt {task.attempt} expired in the queue" if is_retry else "Expired in the queue"
    billed = "nothing was billed for this attempt" if is_retry else "nothing was billed"
    diagnosis = f"Its time ran out before the provider had accepted it, so {billed}."
    if task.error_id:
        diagnosis += " The provider was refusing submits, and its last refusal is below."
    return _run_again(task, "warn", headline, diagnosis)


def _taken_back(task: Task) -> Advice:
    diagnosis = (
        "It was still in the queue when its caller could wait no longer at the gateway, so nothing was billed."
        " The caller got 429, and if it has asked again, that is a new task."
    )
    step = "Nothing to do. If it happens often, see what holds the queue up."
    return Advice("neutral", "Taken back unsent", diagnosis, step, link=_queue_link(task))


def _ended(task: Task, last_error: str) -> Advice:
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


_ADVISERS: dict[Situation, Callable[[Task, str], Advice]] = {
    Situation.PENDING: _pending,
    # A task that is in line is advised by its spot. These are for one whose turn has just come.
    Situation.IN_LINE: _pending,
    Situation.RETRY_IN_LINE: _pending,
    Situation.START_DELAYED: _pending,
    Situation.PAUSED: _pending,
    Situation.RATE_LIMITED: _pending,
    Situation.HELD_BY_US: _pending,
    Situation.PROVIDER_UNAVAILABLE: _pending,
    Situation.QUEUED: _in_progress,
    Situation.RUNNING: _in_progress,
    Situation.PAST_DEADLINE: _past_deadline,
    Situation.UNKNOWN_STATUS: _unknown_word,
    Situation.NOT_FOUND: _not_found,
    Situation.READ_FAILING: _read_failing,
    Situation.SUBMIT_UNCERTAIN: _uncertain,
    Situation.NEEDS_INPUT: _needs_input,
    Situation.AWAITING_RESULT: _awaiting_result,
    Situation.SUCCEEDED: _succeeded,
    Situation.SUCCEEDED_WITHOUT_RESULT: _without_result,
    Situation.SUCCEEDED_IN_PART: _in_part,
    Situation.FILE_NOT_KEPT: _file_not_kept,
    Situation.FAILED: _failed,
    Situation.CANCELLED: _ended,
    Situation.EXPIRED: _ended,
    Situation.EXPIRED_UNSENT: _expired_unsent,
    Situation.RETRY_EXPIRED_UNSENT: _expired_unsent,
    Situation.ABANDONED: _ended,
}
