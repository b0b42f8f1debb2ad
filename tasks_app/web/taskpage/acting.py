"""Asking for an action, confirming it, and saying what came of it."""

from typing import Any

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
from tasks_app.tasks import actions, likely_jobs
from tasks_app.tasks.bulk_sends import QUEUEING_ACTIONS
from tasks_app.web import billing
from tasks_app.web.guard import View, requires
from tasks_app.web.problems import add_to_form
from tasks_app.web.taskpage import attaching
from tasks_app.web.taskpage.controls import controls
from tasks_app.web.taskpage.forms import FORMS, ActionForm, AttachForm
from tasks_app.web.taskpage.outcomes import what_was_done, why_it_waits
from tasks_app.web.taskpage.page import back_to_page, find, number_in, over_page
from tasks_app.web.taskpage.payloads import for_showing
from tasks_app.web.ui.values import duration


def view_of(action: Action) -> View:
    """The view for one action, guarded by the role that it needs. All but a recheck ask for confirmation."""

    @require_http_methods(["GET", "HEAD", "POST"])
    def confirm_first(request: HttpRequest, actor: Actor, uid: str) -> HttpResponse:
        if action is Action.ATTACH:
            return _attach(request, actor, find(uid))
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


def _attach(request: HttpRequest, actor: Actor, task: Task) -> HttpResponse:
    """Asks for the id, shows its job, and attaches that once it is confirmed."""
    if request.method == "POST":
        step = attaching.advance(actor, task, request.POST.dict())
    else:
        step = attaching.Step(AttachForm(initial={"attempt": number_in(request, "attempt") or task.attempt}))
    if step.attached:
        messages.success(request, what_was_done(Action.ATTACH, step.attached, actor))
        return back_to_page(request, task)
    task = find(task.uid)
    context = {
        "form": step.form,
        "job": step.job,
        "offers_jobs": likely_jobs.can_be_offered_for(task),
        "control": controls(task, actor)[Action.ATTACH],
        "request_sent": step.job and for_showing(task, actor, [task.input_id]).get(task.input_id),
    }
    return over_page(request, actor, task, "task/actions/attach.html", context, step.http_status)


def _confirm_first(request: HttpRequest, actor: Actor, task: Task, action: Action) -> HttpResponse:
    """Shows an action's dialog, and carries the action out once its form is posted and valid."""
    if request.method != "POST":
        return _dialog(request, actor, task, action)
    form = FORMS.get(action, ActionForm)(task, controls(task, actor)[action], request.POST)
    if not form.is_valid():
        return _dialog(request, actor, task, action)
    try:
        done = actions.act(actor, task, form.asked())
    except Problem as problem:
        return _dialog(request, actor, find(task.uid), action, problem)
    messages.success(request, what_was_done(action, done.task, actor))
    if action is not Action.RESUBMIT:
        return back_to_page(request, task)
    url = reverse("task", args=[done.task.uid])
    return HttpResponseClientRedirect(url) if HtmxDetails(request) else redirect(url)


def _dialog(
    request: HttpRequest, actor: Actor, task: Task, action: Action, problem: Problem | None = None
) -> HttpResponse:
    """Shows the task as it now is, with whatever was typed. So a refused form, sent again, agrees to that."""
    control = controls(task, actor)[action]
    data = request.POST.dict() if request.method == "POST" else None
    if data and isinstance(problem, Refused):
        data |= ActionForm.shown(task, control)
    form = FORMS.get(action, ActionForm)(task, control, data, number_in(request, "attempt"))
    if problem:
        add_to_form(form, problem)
        if problem.message == control.button.asks_reason:
            form["reason"].help_text = ""  # it has just been said
    status = 409 if isinstance(problem, Refused) else 422 if form.errors else 200
    context: dict[str, Any] = {"form": form, "control": control, "waits": why_it_waits(action, task)}
    if action in QUEUEING_ACTIONS and control.button.allowed:
        typed = request.POST.get("input", "") if action is Action.RESUBMIT else ""
        context["cost"] = billing.preview_again(actor, task, typed)
    return over_page(request, actor, task, f"task/actions/{action}.html", context, status)
