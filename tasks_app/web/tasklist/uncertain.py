"""The submits that may or may not have been accepted, with what it takes to find each at its provider."""

from typing import Any

from django.contrib import messages
from django.db.models import OuterRef, Subquery
from django.db.models.functions import Left
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.utils.html import format_html
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import reswap, retarget, trigger_client_event

from tasks_app.common.errors import Invalid, Refused
from tasks_app.common.numbers import whole_number
from tasks_app.models import Call, Task
from tasks_app.providers.account import definition_of
from tasks_app.rules.roles import Action, Actor, Role
from tasks_app.rules.statuses import CallKind, Flag
from tasks_app.tasks import actions, likely_jobs
from tasks_app.tasks.action_stamps import stamp_for
from tasks_app.web.guard import requires
from tasks_app.web.stamps import stamp_in
from tasks_app.web.tasklist.paging import page_of
from tasks_app.web.taskpage import attaching
from tasks_app.web.taskpage.outcomes import link_to, what_was_done
from tasks_app.web.taskpage.page import find

EXCERPT = 600  # characters


@requires(Role.OPERATOR)
@require_safe
def queue(request: HttpRequest, actor: Actor) -> HttpResponse:
    uncertain = Task.objects.flagged(Flag.SUBMIT_UNCERTAIN)
    sends = Call.objects.filter(
        task=OuterRef("pk"), attempt=OuterRef("attempt"), kind__in=(CallKind.SUBMIT, CallKind.RETRY)
    )
    last_send = sends.order_by("-sent_at")[:1]
    loading = Task.objects.select_related("provider__state").annotate(
        excerpt=Left("input__text", EXCERPT),
        last_sent_at=Subquery(last_send.values("sent_at")),
        send_error=Subquery(last_send.values("error")),
        reply=Subquery(last_send.values(start=Left("body__text", EXCERPT))),
    )
    page = page_of(uncertain, request.GET, loading)
    with_offers = [task for task in page.rows if likely_jobs.can_be_offered_for(task)]
    context = {
        "page": page,
        "with_offers": with_offers,
        "listing_providers": sorted({task.provider_id for task in with_offers}),
        "is_refresh": "X-Live" in request.headers,
        "entries": [(task, definition_of(task.provider), stamp_for(Action.ABANDON, task)) for task in page.rows],
        "total": uncertain.count(),
        "excerpt": EXCERPT,
        "query": QueryDict(),
        "may_abandon": actor.may(Action.ABANDON),
    }
    return render(request, "tasks/uncertain.html", context)


@requires(Role.OPERATOR)
@require_POST
def attach(request: HttpRequest, actor: Actor, uid: str) -> HttpResponse:
    """Shows one submit's job, and attaches it once that is confirmed."""
    task = find(uid)
    step = attaching.advance(actor, task, request.POST.dict())
    if step.attached:
        response = _settled(request, actor, step.attached, Action.ATTACH)
        if "contested" in request.POST:  # the job was on offer to other submits too
            trigger_client_event(response, f"job-taken-{task.provider_id}", {"target": "body"})
        return response
    faults = [fault for of_a_field in step.form.errors.values() for fault in of_a_field]
    return _answer(request, {"task": task, "form": step.form, "job": step.job, "faults": faults}, step.http_status)


@requires(Role.ADMIN)
@require_POST
def abandon(request: HttpRequest, actor: Actor, uid: str) -> HttpResponse:
    task = find(uid)
    asked = actions.ActionRequest(
        Action.ABANDON,
        reason=request.POST.get("reason", ""),
        attempt=whole_number(request.POST.get("attempt", ""), most_digits=9),
        stamp=stamp_in(request),
    )
    try:
        return _settled(request, actor, actions.act(actor, task, asked).task, Action.ABANDON)
    except (Invalid, Refused) as problem:
        return _answer(request, {"task": task, "faults": [problem.message]}, problem.http_status)


def _answer(request: HttpRequest, context: dict[str, Any], status: int = 200) -> HttpResponse:
    """Answers one entry only, so that what is typed into the others stays."""
    return render(request, "tasks/uncertain_answer.html", context, status=status)


def _settled(request: HttpRequest, actor: Actor, task: Task, action: Action) -> HttpResponse:
    messages.success(request, format_html("{}: {}", link_to(task), what_was_done(action, task, actor)))
    return reswap(retarget(_answer(request, {}), f"#entry-{task.uid}"), "delete")
