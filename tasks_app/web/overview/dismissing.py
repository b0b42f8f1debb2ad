"""The buttons that dismiss a group or one task from what needs attention, and bring it back."""

from typing import Any

from django import forms, template
from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from tasks_app.common.errors import Invalid
from tasks_app.common.stamps import ChangedMeanwhile
from tasks_app.health import attention
from tasks_app.health.dismissing import Shown, set_dismissed
from tasks_app.models import Provider, Task, clock
from tasks_app.providers.names import provider_named
from tasks_app.rules.healthwords import counted
from tasks_app.rules.roles import Actor, Role
from tasks_app.web.fields import MomentField
from tasks_app.web.guard import requires
from tasks_app.web.stamps import stamp_in
from tasks_app.web.tasklist.filters import TaskFilter
from tasks_app.web.taskpage.page import find

register = template.Library()


class DismissForm(forms.Form):
    to = forms.ChoiceField(choices=[("dismiss", "dismiss"), ("bring_back", "bring back")])
    until = MomentField()


@requires(Role.OPERATOR)
@require_POST
def dismiss_group(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    """The address has the filters of the group's own list."""
    _set(request, actor, provider_named(name), TaskFilter(request.GET).tasks(ignoring=("attention",)))
    return redirect("home")


@requires(Role.OPERATOR)
@require_POST
def dismiss_task(request: HttpRequest, actor: Actor, uid: str) -> HttpResponse:
    task = find(uid)
    _set(request, actor, task.provider, Task.objects.filter(pk=task.pk))
    return redirect("task", task.uid)


def _set(request: HttpRequest, actor: Actor, provider: Provider, tasks: QuerySet[Task]) -> None:
    form = DismissForm(request.POST)
    if not form.is_valid():
        raise Invalid(dict.fromkeys(form.errors, "must be as the page gave it"))
    shown, dismissed = Shown(form.cleaned_data["until"], stamp_in(request)), form.cleaned_data["to"] == "dismiss"
    try:
        count = set_dismissed(actor, provider, tasks, shown, dismissed=dismissed)
    except ChangedMeanwhile as changed:
        messages.warning(request, changed.message)
    else:
        messages.success(request, f"{'Dismissed' if dismissed else 'Brought back'} {counted(count)}.")


@register.inclusion_tag("overview/dismissal.html", takes_context=True)
def dismissal(context: template.RequestContext, task: Task) -> dict[str, Any]:
    """The panel on a task's page, for an ended task that needs attention or has been dismissed."""
    now, itself = clock.now(), Task.objects.filter(pk=task.pk)
    may_act = context["user"].actor.at_least(Role.OPERATOR)
    if not (may_act and task.terminal):
        return {}
    return {
        "task": task,
        "shown": Shown.of_task(task),
        "is_dismissible": itself.filter(attention.dismissible(now)).exists(),
        "is_dismissed": itself.filter(attention.dismissed(now)).exists(),
        "csrf_token": context.get("csrf_token"),
    }
