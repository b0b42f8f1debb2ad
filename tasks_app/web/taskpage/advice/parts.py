"""What a piece of advice is made of, at whichever stage the task is."""

from dataclasses import dataclass

from django.urls import reverse

from tasks_app.models import Task
from tasks_app.rules.roles import COMMAND_LINE, Action
from tasks_app.tasks import describe
from tasks_app.web.ui.values import duration

WAIT = "Nothing to do."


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


def gate_allows(task: Task, action: Action) -> bool:
    """Whether the gate would allow the action to someone with every role."""
    return describe.button(task, COMMAND_LINE, action).allowed


def not_found_grace(task: Task) -> str:
    return duration(task.profile.not_found_grace)


def queue_link(task: Task) -> tuple[str, str]:
    return "Open the queue", reverse("queue", args=[task.provider.name])
