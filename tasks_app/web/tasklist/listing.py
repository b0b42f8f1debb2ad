"""The list of tasks, with its filters and counts."""

from datetime import datetime
from typing import Any

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.views.decorators.http import require_safe

from tasks_app.common.errors import Invalid
from tasks_app.health.backlog import spots_of
from tasks_app.models import Provider, Task, clock
from tasks_app.rules.roles import Action, Actor, Role
from tasks_app.web.guard import requires
from tasks_app.web.live.regions import wanted
from tasks_app.web.tasklist.bulk import OFFERS
from tasks_app.web.tasklist.facets import count_facets
from tasks_app.web.tasklist.filters import TaskFilter
from tasks_app.web.tasklist.paging import page_of

_TYPED = ("workload", "raw_status", "error_code", "tag", "older_than", "newer_than")
_MOMENTS = ("since", "until")
_IN_BOXES = ("q", *_TYPED, *_MOMENTS)


@requires(Role.SUPPORT)
@require_safe
def task_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    chosen = TaskFilter(request.GET)
    query, unread = chosen.query, chosen.faults()
    context: dict[str, Any] = {
        "query": query,
        "form": chosen.form,
        "typed": [chosen.form[name] for name in _TYPED],
        "moments": [(chosen.form[name], chosen.form.cleaned_data.get(name)) for name in _MOMENTS],
        "carried": [
            (name, value)
            for name, values in query.lists()
            for value in (values[1:] if name in _IN_BOXES else values)
            if name not in unread
        ],
        "chips": [_chip(query, name, *described) for name, described in chosen.described().items()],
        "offers": {action: offer for action, offer in OFFERS.items() if actor.may(Action(action))},
        "may_act": actor.at_least(Role.OPERATOR),
    }
    try:
        context["page"] = page = page_of(chosen.tasks(), request.GET, Task.objects.select_related("provider__state"))
    except Invalid as problem:
        context |= {"faults": problem.faults, "readable": _without(query, *unread)}
        return render(request, "tasks/list.html", context, status=problem.http_status)
    if wanted(request, "total", "facets"):
        context |= vars(count_facets(chosen, query))
    if wanted(request, "rows"):
        context["spots"] = spots_of(page.rows, clock.now())
    if not page.rows:
        context["has_providers"] = Provider.objects.filter(archived_at=None).exists()
    return render(request, "tasks/list.html", context)


def _chip(query: QueryDict, name: str, label: str, value: object) -> dict[str, object]:
    return {"label": label, "value": value, "is_moment": isinstance(value, datetime), "without": _without(query, name)}


def _without(query: QueryDict, *names: str) -> str:
    rest = query.copy()
    for name in names:
        del rest[name]
    return rest.urlencode()
