"""Advice for a task whose job is being read."""

from django.urls import reverse

from tasks_app.health.diagnosis import health_of
from tasks_app.models import Task, clock
from tasks_app.rules.ratelimit import Hold
from tasks_app.rules.roles import Action
from tasks_app.rules.statuses import Flag, Status
from tasks_app.tasks import describe
from tasks_app.web.billing import at_cost
from tasks_app.web.checklist.words import map_word_url
from tasks_app.web.tasklist.links import tasks_url
from tasks_app.web.taskpage.advice.parts import WAIT, Advice, gate_allows, not_found_grace
from tasks_app.web.ui.values import duration


def in_progress(task: Task, last_error: str) -> Advice:
    if task.ending_stands_at:
        return _confirming(task)
    if task.cancel_requested_at:
        return Advice("neutral", "Being cancelled", "The provider was asked to cancel, and has not confirmed it.", WAIT)
    headline = "Running at the provider" if task.status == Status.RUNNING else "Queued at the provider"
    if describe.hold_of(task) is Hold.PAUSED:
        diagnosis = f"Reads at {task.provider.name} are paused, so this status may be out of date."
        return Advice("warn", headline, diagnosis, "Recheck, which reads in spite of the pause.", Action.RECHECK)
    if task.missing_since:
        diagnosis = f"The last read did not find its id. If that lasts for {not_found_grace(task)}, it is flagged."
    elif last_error:
        diagnosis = f"The last read failed ({last_error}), which says nothing about the task."
    else:
        diagnosis = "It is within its deadline, and we keep reading it."
    return Advice("info", headline, diagnosis, WAIT)


def _confirming(task: Task) -> Advice:
    diagnosis = (
        "The provider has reported an ending of a kind that is sometimes out of date, such as that of the attempt"
        " before, or an empty result. It is believed only if a read some seconds later says the same."
    )
    if describe.hold_of(task) is Hold.PAUSED:
        step = "Recheck, which reads in spite of the pause."
        return Advice("warn", "Confirming its ending", f"{diagnosis} Reads are paused.", step, Action.RECHECK)
    return Advice("info", "Confirming its ending", diagnosis, "Wait, and do not run it again yet.")


def past_deadline(task: Task, last_error: str) -> Advice:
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


def unknown_word(task: Task, last_error: str) -> Advice:
    diagnosis = f"“{task.raw_status}” could mean that the work is done, failed or still going, so nothing is assumed."
    step = "Have an admin map the word, which settles every task that has it. Do not run it again."
    link = ("Map the word", map_word_url(task.provider.name, task.raw_status or "", reverse("task", args=[task.uid])))
    return Advice(
        "warn", "The provider used a word that we do not know", diagnosis, step, link=link, for_operators=True
    )


def not_found(task: Task, last_error: str) -> Advice:
    diagnosis = "The id may have expired, or belong to another account or region. The work may still have been done."
    step = "Look for the job in the provider's own console. Resubmit only if it is really gone."
    action = Action.RESUBMIT if gate_allows(task, Action.RESUBMIT) else None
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


def read_failing(task: Task, last_error: str) -> Advice:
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


def needs_input(task: Task, last_error: str) -> Advice:
    diagnosis = f"It says “{task.raw_status}”, and the job goes no further until someone responds there."
    step = "Respond at the provider, then recheck."
    return Advice("warn", "The provider is waiting for a person", diagnosis, step, Action.RECHECK, for_operators=True)


def awaiting_result(task: Task, last_error: str) -> Advice:
    diagnosis = f"The provider says success but gives no result. We look for {duration(task.profile.result_grace)}."
    return Advice("info", "Done, and waiting for the result", diagnosis, WAIT)
