"""What a person is told of an action: what it did, what still holds it back, and where to go next."""

from django.urls import reverse
from django.utils.html import format_html, format_html_join

from tasks_app.models import Task, clock
from tasks_app.rules.ratelimit import Hold
from tasks_app.rules.roles import Action, Actor
from tasks_app.rules.statuses import Flag, Status
from tasks_app.tasks import describe
from tasks_app.web.billing import at_cost
from tasks_app.web.taskpage.controls import controls
from tasks_app.web.ui.labels import HOLD_LABELS, status_in_words

_QUEUEING = (Action.RETRY, Action.RESUBMIT, Action.PRIORITIZE)
_WATCHING = (Action.CANCEL, Action.ATTACH, Action.EXTEND)


def what_was_done(action: Action, task: Task, actor: Actor) -> str:
    """The message after an action, as HTML. After a resubmit, `task` is the new one."""
    said = {
        Action.RETRY: f"Attempt {task.attempt} has joined the queue{at_cost(task)}.",
        Action.RESUBMIT: f"Resubmitted. This is the new task, which has joined the queue{at_cost(task)}.",
        Action.CANCEL: "Cancelled." if task.status == Status.CANCELLED else "The provider was asked to cancel.",
        Action.ATTACH: f"Attached. The task {status_in_words(task.status)}.",
        Action.DETACH: "Detached." if task.terminal else "Detached. The submit is uncertain again.",
        Action.EXTEND: "The deadline has moved.",
        Action.ABANDON: "Abandoned.",
        Action.PRIORITIZE: "Moved to the front of the queue.",
        Action.SAVE_FILES: "Its files are being tried again.",
    }
    links = format_html_join(" · ", '<a href="{}">{}</a>', _ways_on(action, task, actor))
    return format_html("{} {} {}", said[action], why_it_waits(action, task), links)


def why_it_waits(action: Action, task: Task) -> str:
    """Says what holds back the calls that follow from the action, if anything does."""
    now, state = clock.now(), task.provider.state
    if action in _QUEUEING:
        blocked = describe.queue_blocked(state, task.workload, now)
        if action is Action.PRIORITIZE:
            blocked = blocked or describe.blocked(task)
        if blocked:
            return f"Sending is held back: {HOLD_LABELS[blocked.hold]}."
    if action in _WATCHING and task.provider_task_id and not task.attempt_has_ended:
        hold = state.stop(now, submits=False)
        if hold in (Hold.PAUSED, Hold.BACKING_OFF):
            return f"Only a recheck reads it for now: {HOLD_LABELS[hold]}."
    return ""


def link_to(task: Task) -> str:
    return format_html('<a class="mono" href="{}">{}</a>', reverse("task", args=[task.uid]), task.uid)


def _ways_on(action: Action, task: Task, actor: Actor) -> list[tuple[str, str]]:
    """The addresses and labels of what is likely to be wanted next."""
    ways = []
    resubmit = controls(task, actor)[Action.RESUBMIT]
    if action is Action.ABANDON and resubmit.button.allowed:
        ways.append((resubmit.url, "Resubmit it"))
    if action in (Action.ABANDON, Action.ATTACH):
        if left := Task.objects.flagged(Flag.SUBMIT_UNCERTAIN).count():
            ways.append((reverse("uncertain"), f"Uncertain submits ({left:,} left)"))
        elif action is Action.ABANDON:
            ways.append((reverse("home"), "See what else needs attention"))
    return ways
