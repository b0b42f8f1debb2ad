"""Advice for a task that has no confirmed job yet."""

from dataclasses import replace

from tasks_app.health.backlog import Spot
from tasks_app.models import Task, clock
from tasks_app.rules.roles import Action
from tasks_app.rules.statuses import Flag
from tasks_app.tasks import likely_jobs, lost_submits
from tasks_app.web.billing import at_cost
from tasks_app.web.queue.words import reason_in
from tasks_app.web.taskpage.advice.parts import WAIT, Advice, not_found_grace, queue_link
from tasks_app.web.taskpage.searching import search_of
from tasks_app.web.ui.values import duration

_NOT_ELSEWHERE = "Wait, and do not submit it elsewhere."


def pending(task: Task, last_error: str) -> Advice:
    if task.provider_task_id:
        if task.missing_since:
            diagnosis = f"A new id can take a moment to appear. It is flagged after {not_found_grace(task)}."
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


def in_line(task: Task, last_error: str, spot: Spot) -> Advice:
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
    advice = Advice(tone, headline, " ".join(filter(None, said)), "Wait: it is sent by itself.", link=queue_link(task))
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


def to_resend(task: Task, spot: Spot) -> Advice:
    reason = reason_in(spot.group)
    diagnosis = (
        f"A backup was restored, and this may have been sent after it was taken, and billed{at_cost(task)}. In its turn"
        f" it goes again under the same idempotency key, so the provider cannot take it twice. {reason.text}."
    )
    step = f"{reason.remedy} Do not submit it elsewhere." if reason.needs_a_person else _NOT_ELSEWHERE
    headline = "In line to be resent under its key"
    return Advice("warn", headline, diagnosis, step, link=queue_link(task), for_operators=reason.needs_a_person)


def uncertain(task: Task, last_error: str) -> Advice:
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
