"""Attach's two steps, for the task's page and the list of uncertain submits: show the job, then take its id."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tasks_app.common.errors import Invalid, Problem, Refused
from tasks_app.models import Task
from tasks_app.rules.roles import Actor
from tasks_app.tasks import actions
from tasks_app.web.problems import add_to_form
from tasks_app.web.taskpage.forms import AttachForm, ConfirmAttachForm


@dataclass(frozen=True)
class Step:
    """Where a post has led: to the attached task, or else to a form to show."""

    form: AttachForm
    job: actions.FoundJob | None = None
    problem: Problem | None = None
    attached: Task | None = None

    @property
    def http_status(self) -> int:
        return self.problem.http_status if self.problem else 422 if self.form.errors else 200


def advance(actor: Actor, task: Task, posted: Mapping[str, Any]) -> Step:
    """Attaches the id if the post confirms a job that was shown. Otherwise, or if that is refused, shows the job."""
    typed = AttachForm(posted)
    if not typed.is_valid():
        return Step(typed)
    problem = None
    if "stamp" in posted and (confirmed := ConfirmAttachForm(posted)).is_valid():
        try:
            return Step(confirmed, attached=actions.act(actor, task, confirmed.asked()).task)
        except (Invalid, Refused) as refusal:
            problem = refusal
    try:
        job = actions.look_at_job(actor, task, typed.asked())
    except (Invalid, Refused) as refusal:
        add_to_form(typed, refusal)
        return Step(typed, problem=refusal)
    form = ConfirmAttachForm.of(job, posted)
    if problem:
        add_to_form(form, problem)
    return Step(form, job, problem)
