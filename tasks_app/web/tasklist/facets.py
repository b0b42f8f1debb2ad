"""The counts beside the list. Each is what the list would hold if it were clicked."""

from collections import Counter
from dataclasses import dataclass

from django.db.models import Count, QuerySet
from django.http import QueryDict

from tasks_app.common.text import folded_names
from tasks_app.db.queries import is_filtered
from tasks_app.models import Provider, Task
from tasks_app.rules.statuses import flag_names
from tasks_app.web.tasklist.filters import TaskFilter
from tasks_app.web.ui.labels import FLAG_STYLES, STATUS_STYLES, WAITING_STYLE, Style

_FACETED = ("status", "flag", "provider")
MOST_COUNTED = 50_000  # under any other filter, since each of its tasks has to be visited


@dataclass(frozen=True)
class Facet:
    name: str
    style: Style
    count: int
    chosen: bool
    query: str


@dataclass(frozen=True)
class Counts:
    total: int
    facets: dict[str, list[Facet]]
    partial: bool  # only the newest tasks were counted, so each count is a least value


def count_facets(chosen: TaskFilter, query: QueryDict) -> Counts:
    """How many tasks match, and the facets of each filter."""
    tasks = chosen.tasks(ignoring=_FACETED)
    if narrowed := is_filtered(tasks):
        tasks = Task.objects.filter(pk__in=tasks.order_by("-pk").values("pk")[:MOST_COUNTED])
    cells = tasks.values_list("flags", "status", "provider_id").annotate(n=Count("*"))
    partial = narrowed and sum(count for *_, count in cells) == MOST_COUNTED
    providers = dict(Provider.objects.order_by("name").values_list("pk", "name"))
    data = chosen.form.cleaned_data
    wanted = {"status": set(data["status"]), "flag": set(data["flag"]), "provider": set(folded_names(data["provider"]))}
    counts = {name: Counter[str]() for name in _FACETED}
    total = 0
    for flags, status, provider_id, count in cells:
        has = {"status": {status}, "flag": set(flag_names(flags)), "provider": {providers.get(provider_id, "")}}
        excluding = {name for name in _FACETED if wanted[name] and not wanted[name] & has[name]}
        total += 0 if excluding else count
        for name in _FACETED:
            if excluding <= {name}:
                counts[name].update(dict.fromkeys(has[name], count))

    in_use = [name for name in providers.values() if partial or counts["provider"][name] or name in wanted["provider"]]
    has_flags = partial or counts["flag"] or wanted["flag"]
    has_a_choice = len(providers) > 1 or wanted["provider"]
    styles = {
        "status": STATUS_STYLES,
        "flag": FLAG_STYLES if has_flags else {},
        "provider": {it: Style(it, "", "", "") for it in in_use} if has_a_choice else {},
    }
    facets = {
        name: [
            Facet(value, style, counts[name][value], value in wanted[name], _toggled(query, name, value, wanted[name]))
            for value, style in styles[name].items()
        ]
        for name in _FACETED
    }
    return Counts(total, {"status": facets.pop("status"), "queue": [_waiting(chosen, query)], **facets}, partial)


def _waiting(chosen: TaskFilter, query: QueryDict) -> Facet:
    """Counts the waiting tasks apart, since the index that the other counts are read from does not have the phase."""
    others, wanted = chosen.tasks(ignoring=("waiting",)), set(chosen.form.cleaned_data["waiting"])
    waiting: QuerySet[Task] = Task.objects.waiting()
    if is_filtered(others):
        waiting = others.filter(pk__in=waiting.values("pk"))
    count = waiting.count()
    return Facet("waiting", WAITING_STYLE, count, bool(wanted), _toggled(query, "waiting", "yes", wanted))


def _toggled(query: QueryDict, name: str, value: str, wanted: set[str]) -> str:
    query = query.copy()
    query.setlist(name, sorted(wanted - {value}) if value in wanted else [value])
    return query.urlencode()
