"""/tasks/"""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.views.decorators.http import require_safe

from tasks_app.models import Provider, Task
from tasks_app.rules.errors import Invalid
from tasks_app.rules.roles import Actor, Role
from tasks_app.web.guard import requires
from tasks_app.web.tasklist.facets import count_facets
from tasks_app.web.tasklist.filters import TaskFilter, Tasks

PAGE_SIZE = 50
_TYPED = ("workload", "raw_status", "error_code", "tag", "older_than", "newer_than")
_MOMENTS = ("since", "until")


@dataclass(frozen=True)
class Page:
    """Paged by key, so that a late page costs what the first does and new tasks do not shift it."""

    tasks: list[Task]
    newer: int | None  # the value of `after` that leads to newer tasks
    older: int | None  # the value of `before`


def page_of(tasks: Tasks, query: QueryDict) -> Page:
    before, after = _key(query, "before"), _key(query, "after")
    keys = tasks.values_list("pk", flat=True)
    if after is not None:
        above = list(keys.filter(pk__gt=after).order_by("pk")[: PAGE_SIZE + 1])
        before = above[-1] if len(above) > PAGE_SIZE else None
    # Keys first: sorting them is cheap, and only one page of whole rows is read.
    found = list((keys if before is None else keys.filter(pk__lt=before)).order_by("-pk")[: PAGE_SIZE + 1])
    shown = list(Task.objects.filter(pk__in=found[:PAGE_SIZE]).select_related("provider__traffic").order_by("-pk"))
    return Page(
        shown,
        newer=None if before is None else before - 1,
        older=found[PAGE_SIZE - 1] if len(found) > PAGE_SIZE else None,
    )


def _key(query: QueryDict, name: str) -> int | None:
    text = query.get(name, "")
    if text and not (text.isascii() and text.isdigit() and len(text) < 19):
        raise Invalid({name: "must be a whole number"})
    return int(text) if text else None


def filters_in(query: QueryDict) -> QueryDict:
    """Without the position in the list, and without blanks."""
    kept = QueryDict(mutable=True)
    for name in TaskFilter.base_filters:
        kept.setlist(name, [value for value in query.getlist(name) if value.strip()])
    return QueryDict(kept.urlencode())


@requires(Role.SUPPORT)
@require_safe
def task_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    query = filters_in(request.GET)
    chosen = TaskFilter(query)
    chosen.form.full_clean()
    editable = ("q", *_TYPED, *_MOMENTS)
    context: dict[str, Any] = {
        "query": query,
        "form": chosen.form,
        "typed": [chosen.form[name] for name in _TYPED],
        "moments": [(chosen.form[name], chosen.form.cleaned_data.get(name)) for name in _MOMENTS],
        "carried": [
            (name, value)
            for name, values in query.lists()
            for value in values
            if name not in editable and name not in chosen.errors
        ],
        "chips": [_chip(query, name, *described) for name, described in chosen.described().items()],
        "may_act": actor.at_least(Role.OPERATOR),
    }
    try:
        context["page"] = page = page_of(chosen.tasks(), request.GET)
    except Invalid as problem:
        return render(request, "tasks/list.html", context | {"faults": problem.faults}, status=422)
    context["total"], context["facets"] = count_facets(chosen, query)
    if not page.tasks:
        context["has_providers"] = Provider.objects.filter(archived_at=None).exists()
    return render(request, "tasks/list.html", context)


def _chip(query: QueryDict, name: str, label: str, value: object) -> dict[str, object]:
    without = query.copy()
    del without[name]
    return {"label": label, "value": value, "is_moment": isinstance(value, datetime), "without": without.urlencode()}
