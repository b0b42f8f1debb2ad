"""A provider's queue, in the order in which it will go, and what an operator can do to it."""

from collections import Counter
from datetime import datetime
from typing import Any

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.urls import path
from django.views.decorators.http import require_POST, require_safe

from tasks_app.common.errors import Invalid, Refused
from tasks_app.health.backlog import Backlog
from tasks_app.models import Provider, Task, clock
from tasks_app.providers.names import provider_named
from tasks_app.rules import forecast
from tasks_app.rules.roles import Action, Actor, Role
from tasks_app.tasks import actions, describe
from tasks_app.tasks.controls import try_one_now
from tasks_app.web.fields import MomentField
from tasks_app.web.guard import requires
from tasks_app.web.live.regions import wanted
from tasks_app.web.providers.page import frame
from tasks_app.web.queue.tags import waiting_at
from tasks_app.web.queue.words import reason_in
from tasks_app.web.tasklist.paging import PAGE_SIZE
from tasks_app.web.taskpage.page import find

_MOST_CALLERS, _MOST_HOLDERS = 8, 12


@requires(Role.SUPPORT)
@require_safe
def queue_page(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    queue = Backlog(provider_named(name), clock.now())
    context = frame(actor, queue.provider) | {
        "tab": "queue",
        "queue": queue,
        "may_act": actor.at_least(Role.OPERATOR),
        "groups": [(group, reason_in(group), queue.through_of(group)) for group in queue.groups],
    }
    if wanted(request, "line"):
        context |= _line(queue, request.GET.get("page"))
    if wanted(request, "sharing"):
        context |= _callers(queue) | _holders(queue)
    return render(request, "queue/page.html", context)


def _line(queue: Backlog, number: str | None) -> dict[str, Any]:
    """Loads one page of the waiting tasks. A page past the end gives the last, since the queue shrinks meanwhile."""
    page = Paginator(queue.order, PAGE_SIZE).get_page(number)
    loaded = Task.objects.in_bulk(list(page))
    tasks = [task for pk in page if (task := loaded.get(pk)) and describe.is_waiting(task)]
    spots = queue.spots(tasks)
    return {"page": page, "rows": [(task, spots[task.pk]) for task in tasks if task.pk in spots]}


def _callers(queue: Backlog) -> dict[str, Any]:
    counts = Counter(dict(queue.waiting_tasks.values_list("caller").annotate(n=Count("*"))))
    return {"callers": counts.most_common(_MOST_CALLERS), "more_callers": max(len(counts) - _MOST_CALLERS, 0)}


def _holders(queue: Backlog) -> dict[str, Any]:
    """Lists the jobs that hold places, the oldest first, since those are the ones that may be stuck."""

    holders = []
    for task in queue.running_tasks.order_by("first_sent_at", "pk")[:_MOST_HOLDERS]:
        since = task.first_sent_at or task.accepted_at
        holders.append((task, since, _is_overdue(queue, since)))
    return {"holders": holders, "more_holders": max(queue.running - len(holders), 0)}


def _is_overdue(queue: Backlog, since: datetime | None) -> bool:
    if since is None or queue.longest_job is None:
        return False
    return forecast.is_stuck((queue.now - since).total_seconds(), queue.longest_job)


def tasks_that_will_go(provider: Provider) -> str:
    """What to say on resuming. Ask before the pause ends, since the first of them go at once."""
    if not (count := waiting_at(provider)):
        return "No task was waiting."
    return f"{count:,} waiting task{pluralize(count)} will go, as fast as the provider's limits allow."


def back_to(request: HttpRequest, provider: Provider) -> HttpResponse:
    """Returns to the overview or to the queue's page, whichever the form was on."""
    return redirect("queue", provider.name) if request.POST.get("back") == "queue" else redirect("home")


@requires(Role.OPERATOR)
@require_POST
def try_one(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    provider = provider_named(name)
    try:
        try_one_now(actor, provider, MomentField().clean(request.POST.get("planned_at")))
        messages.success(request, f"One task is being tried at {provider.name}. The rest follow if it is accepted.")
    except forms.ValidationError:
        raise Invalid({"planned_at": "must be the time of the queue's next try"}) from None
    except Refused as refused:
        messages.warning(request, refused.message)
    return back_to(request, provider)


@requires(Role.OPERATOR)
@require_POST
def move_to_front(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    """Moves a task to the front. The button gives "ID:ATTEMPT", so that a stale click does not move a later attempt."""
    provider = provider_named(name)
    uid, _, attempt = request.POST.get("move", "").partition(":")
    if not (attempt.isdecimal() and len(attempt) < 10):
        raise Invalid({"move": "must name a task and its attempt"})
    task = find(uid)
    try:
        actions.act(actor, task, actions.ActionRequest(Action.PRIORITIZE, attempt=int(attempt)))
        messages.success(request, f"Moved {task.reference or task.uid} to the front.")
    except Refused as refused:
        messages.warning(request, f"{task.reference or task.uid} was not moved. {refused.message}")
    return redirect("queue", provider.name)


urlpatterns = [
    path("providers/<str:name>/queue/", queue_page, name="queue"),
    path("providers/<str:name>/queue/try/", try_one, name="queue_try"),
    path("providers/<str:name>/queue/front/", move_to_front, name="queue_front"),
]
