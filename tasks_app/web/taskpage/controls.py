"""The gate's answers, as the buttons of a task's page."""

from dataclasses import dataclass

from django.urls import reverse

from tasks_app.models import Task
from tasks_app.rules.roles import Action, Actor
from tasks_app.rules.statuses import Flag, Status
from tasks_app.tasks import describe
from tasks_app.tasks.bulk_sends import QUEUEING_ACTIONS
from tasks_app.web.billing import again_at_cost
from tasks_app.web.ui.labels import ACTION_ICONS, action_label

_PURPOSES = {
    Action.RECHECK: "Asks the provider now. It costs nothing.",
    Action.RETRY: "The same request again, billed anew{}.",
    Action.RESUBMIT: "A new task with an input that you can edit, billed anew{}.",
    Action.CANCEL: "Stops the work.",
    Action.ATTACH: "Gives it the id that you found at the provider.",
    Action.DETACH: "Undoes the attach, if this is another customer's job.",
    Action.EXTEND: "Moves the deadline, and watches closely until then.",
    Action.ABANDON: "Closes it here, on the record.",
    Action.PRIORITIZE: "It goes next, ahead of every caller's turn.",
    Action.SAVE_FILES: "Asks for the files that could not be kept. It costs nothing.",
}


@dataclass(frozen=True)
class Control:
    action: Action
    label: str
    icon: str
    purpose: str
    url: str
    button: describe.Button


def controls(task: Task, actor: Actor) -> dict[Action, Control]:
    found = {}
    for action, button in describe.buttons(task, actor).items():
        label, purpose = action_label(action), _PURPOSES[action]
        if action is Action.EXTEND and button.allowed and task.due_at is None:
            label = "Resume watching"
        if action is Action.CANCEL and task.queued_at:
            purpose = "Takes it out of the queue."
        if action is Action.RETRY and not button.billed:
            purpose = "The provider's own retry of the same job{}."
        if action in QUEUEING_ACTIONS:
            purpose = purpose.format(again_at_cost(task) if button.allowed and not button.asks_input else "")
        # With the attempt that is on screen, so that a click on a stale page does nothing.
        url = reverse(f"task_{action}", args=[task.uid], query={"attempt": task.attempt})
        found[action] = Control(action, label, ACTION_ICONS[action], purpose, url, button)
    return found


def listed(task: Task, found: dict[Action, Control]) -> list[Control]:
    """The controls in the page's order.

    Move to front and Try the files again are first when they apply, and else absent. Detach takes Attach's place after
    one. A success has only Recheck and what is allowed, since that it succeeded is reason enough against the rest.
    """
    occasional = {Action.PRIORITIZE: task.queued_at is not None, Action.SAVE_FILES: task.has(Flag.FILE_NOT_KEPT)}
    left_out = {*occasional, Action.ATTACH if task.attached_at else Action.DETACH}
    if task.status == Status.SUCCEEDED:
        left_out |= {action for action, control in found.items() if not control.button.allowed} - {Action.RECHECK}
    first = [found[action] for action, applies in occasional.items() if applies]
    return first + [control for action, control in found.items() if action not in left_out]
