"""Asking for an action, confirming it, and saying what came of it."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from tasks_app.common.errors import Problem, Refused
from tasks_app.models import Task, clock
from tasks_app.rules.roles import LEAST_ROLE, Action, Actor
from tasks_app.rules.statuses import Status
from tasks_app.tasks import actions
from tasks_app.web.guard import View, requires
from tasks_app.web.problems import add_to_form
from tasks_app.web.taskpage.controls import controls
from tasks_app.web.taskpage.forms import FORMS, ActionForm
from tasks_app.web.taskpage.page import back_to_page, find, number_in, over_page
from tasks_app.web.ui.values import duration


def view_of(action: Action) -> View:
    """The view for one action, guarded by the role that it needs. All but a recheck ask for confirmation."""

    @require_http_methods(["GET", "HEAD", "POST"])
    def confirm_first(request: HttpRequest, actor: Actor, uid: str) -> HttpResponse:
        return _confirm_first(request, actor, find(uid), action)

    return requires(LEAST_ROLE[action])(_recheck if action is Action.RECHECK else confirm_first)


@require_POST
def _recheck(request: HttpRequest, actor: Actor, uid: str) -> HttpResponse:
    before = find(uid)
    try:
        done = actions.act(actor, before, actions.ActionRequest(Action.RECHECK))
    except Refused as refused:
        messages.warning(request, refused.message)
        return back_to_page(request, before)
    after = done.task
    if done.changed:
        messages.success(request, f"The status advanced from {_status_text(before)} to {_status_text(after)}.")
    elif done.read_error:
        messages.warning(request, f"The read failed: {done.read_error}. That says nothing about the task.")
    elif after.missing_since:
        messages.warning(request, "The provider does not know this id.")
    else:
        unchanged_for = duration(round((clock.now() - after.changed_at).total_seconds(), 1))
        messages.info(request, f"No change: it has been {_status_text(after)} for {unchanged_for}.")
    return back_to_page(request, after)


def _status_text(task: Task) -> str:
    """The status, with the provider's own word where that differs."""
    return f"{task.status} (“{task.raw_status}”)" if task.raw_status not in (None, task.status) else task.status


def _confirm_first(request: HttpRequest, actor: Actor, task: Task, action: Action) -> HttpResponse:
    """Shows an action's dialog, and carries the action out once its form is posted and valid."""
    control = controls(task, actor)[action]
    data = request.POST if request.method == "POST" else None
    form_class = FORMS.get(action, ActionForm)
    form = form_class(task, control.button.asks_reason, data, number_in(request, "attempt"))
    status = 200
    if form.is_valid():
        try:
            done = actions.act(actor, task, form.asked(action))
            return _report_done(request, action, done.task)
        except Problem as problem:
            add_to_form(form, problem)
            status = 409 if isinstance(problem, Refused) else 422
    elif form.is_bound:
        status = 422
    return over_page(request, actor, task, f"task/actions/{action}.html", {"form": form, "control": control}, status)


def _report_done(request: HttpRequest, action: Action, task: Task) -> HttpResponse:
    said = {
        Action.RETRY: f"Attempt {task.attempt} has joined the queue.",
        Action.RESUBMIT: "Resubmitted. This is the new task, which has joined the queue.",
        Action.CANCEL: "Cancelled." if task.status == Status.CANCELLED else "The provider was asked to cancel.",
        Action.ATTACH: f"Attached. The task is {task.status}.",
        Action.EXTEND: "The deadline has moved, and the task is watched closely again.",
        Action.ABANDON: "Abandoned.",
        Action.PRIORITIZE: "Moved to the front of the queue.",
    }
    messages.success(request, said[action])
    if action is not Action.RESUBMIT:
        return back_to_page(request, task)
    url = reverse("task", args=[task.uid])
    return HttpResponseClientRedirect(url) if HtmxDetails(request) else redirect(url)
