"""The list of tasks, with its filters and counts."""

from datetime import datetime
from typing import Any

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.views.decorators.http import require_safe

from tasks_app.common.errors import Invalid
from tasks_app.health.backlog import spots_of
from tasks_app.models import Provider, ResultFile, Task, clock
from tasks_app.rules.roles import Action, Actor, Role
from tasks_app.tasks.costs import cost_of
from tasks_app.web.guard import requires
from tasks_app.web.live.regions import wanted
from tasks_app.web.tasklist.bulk import OFFERS
from tasks_app.web.tasklist.facets import count_facets
from tasks_app.web.tasklist.filters import TaskFilter
from tasks_app.web.tasklist.gallery import tiles_of
from tasks_app.web.tasklist.paging import page_of

_TYPED = ("workload", "raw_status", "error_code", "tag", "older_than", "newer_than")
_MOMENTS = ("since", "until")
_IN_BOXES = ("q", *_TYPED, *_MOMENTS)


@requires(Role.SUPPORT)
@require_safe
def task_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    chosen = TaskFilter(request.GET)
    query, unread = chosen.query, chosen.faults()
    is_gallery, has_files = bool(chosen.form.cleaned_data.get("view")), ResultFile.objects.exists()
    offered = [action for action in map(Action, OFFERS) if has_files or action is not Action.SAVE_FILES]
    context: dict[str, Any] = {
        "is_gallery": is_gallery,
        "has_files": has_files,
        "as_list": _without(query, "view"),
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
        "chips": [_chip(query, name, *described) for name, described in chosen.described().items() if name != "view"],
        "offers": {action: OFFERS[action] for action in offered if actor.may(action)},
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
        context["has_costs"] = any(cost_of(task) or (task.queued_at and task.estimate) for task in page.rows)
        context["selection"] = chosen.form.cleaned_data["only"]
        context["tiles"] = tiles_of(page.rows, actor) if is_gallery else []
    if not page.rows:
        context["has_providers"] = Provider.objects.filter(archived_at=None).exists()
    return render(request, "tasks/list.html", context)


def _chip(query: QueryDict, name: str, label: str, value: object) -> dict[str, object]:
    return {"label": label, "value": value, "is_moment": isinstance(value, datetime), "without": _without(query, name)}


def _without(query: QueryDict, *names: str) -> str:
    rest = query.copy()
    for name in names:
        rest.pop(name, None)
    return rest.urlencode()
