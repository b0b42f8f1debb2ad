"""The Spend page."""

from datetime import UTC, date, datetime

from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_safe

from tasks_app.common.csvtext import CSV
from tasks_app.common.errors import Invalid, NotFound
from tasks_app.health import budget_use
from tasks_app.health.budget_use import BudgetUse
from tasks_app.models import DayTotal, clock
from tasks_app.rules.roles import TOKEN_PREFIX, Actor, Role
from tasks_app.spend import sums
from tasks_app.spend.headings import WASTE, Heading
from tasks_app.web.downloads import streamed_file
from tasks_app.web.guard import requires
from tasks_app.web.spend import chart, exports
from tasks_app.web.spend.periods import periods, scope_and_days
from tasks_app.web.spend.scope import HEADING_LABELS, ONLY, Scope, has_amounts, headings_named
from tasks_app.web.spend.selection import ChargedTasks
from tasks_app.web.spend.tables import breakdown_by, table_of, with_provider_names

_MOST_FOR_TAGS_AT_ONCE = 20_000  # attempts. Summing by tag takes a sort, so with more the page does not wait for it
_WASTE_MEANINGS = {
    Heading.FAILED: "Accepted, and then failed, expired, or was cancelled or abandoned.",
    Heading.DONE_TWICE: "Resubmitted, and then succeeded after all.",
    Heading.NOT_KEPT: "Succeeded, but the result or one of its files is lost.",
}


def _today() -> date:
    return clock.now().astimezone(UTC).date()


@requires(Role.OPERATOR)
@require_safe
def spend(request: HttpRequest, actor: Actor) -> HttpResponse:
    now = clock.now()
    try:
        scope, first, last = scope_and_days(request.GET, _today())
    except Invalid as problem:
        return render(request, "spend/page.html", {"faults": problem.faults}, status=problem.http_status)
    charges = scope.charges()
    by_day, by_provider, by_model, by_caller = sums.break_down(charges, "day", "provider_id", "model", "caller")
    whole = sums.all_of(by_day)
    breakdowns = {"provider": with_provider_names(by_provider), "model": by_model, "caller": by_caller}
    if whole.total.attempts <= _MOST_FOR_TAGS_AT_ONCE:
        breakdowns["tag"] = breakdown_by("tag", scope)
    context = {
        "scope": scope,
        "periods": {label: scope.narrowed(since=a, through=b) for label, (a, b) in periods(_today()).items()},
        "chips": [(words, scope.narrowed(**{name: None})) for name, words in scope.conditions().items()],
        "has_amounts": DayTotal.objects.exists() or whole.total.attempts > whole.total.unknown,
        "total": whole.total,
        "wasted": whole.wasted,
        "wasted_share": whole.wasted.known_amount / (whole.total.known_amount or 1),
        "estimated_share": whole.total.estimated_amount / (whole.total.known_amount or 1),
        "chart": chart.draw(scope, first, last, by_day),
        "series": [
            (name, HEADING_LABELS[name], tone, whole.under(headings_named(name))) for name, tone in chart.SERIES.items()
        ],
        "waste": [(it, HEADING_LABELS[it], _WASTE_MEANINGS[it], whole.under([it])) for it in WASTE],
        "tables": [table_of(dimension, breakdown, scope) for dimension, breakdown in breakdowns.items()],
        "tags_follow": "tag" not in breakdowns,
        "budgets": _budgets(scope, now),
        "deleted": ChargedTasks(charges).deleted(),
        "has_other_kind": has_amounts(sandboxed=not scope.is_sandboxed),
        "other_kind": Scope(first, last, sandbox=None if scope.is_sandboxed else ONLY),
        "files": exports.KINDS,
    }
    return render(request, "spend/page.html", context)


def _budgets(scope: Scope, now: datetime) -> list[tuple[BudgetUse, Scope]]:
    """Each budget that goes with the page's money, real or the sandbox's, and the scope of its own day or month."""
    rows = []
    for use in budget_use.in_force(now):
        days = Scope(use.usage.budget.first_day(now), _today(), sandbox=scope.sandbox)
        if use.kind == "token":
            rows.append((use, days.narrowed(caller=TOKEN_PREFIX + use.owner.name)))
        elif use.is_sandboxed == scope.is_sandboxed:
            rows.append((use, days.narrowed(provider=use.owner.name)))
    return rows


@requires(Role.OPERATOR)
@require_safe
def tags(request: HttpRequest, actor: Actor) -> HttpResponse:
    scope, _, _ = scope_and_days(request.GET, _today())
    return render(
        request, "spend/breakdown.html", {"table": table_of("tag", breakdown_by("tag", scope), scope), "scope": scope}
    )


@requires(Role.OPERATOR)
@require_safe
def export(request: HttpRequest, actor: Actor, kind: str) -> StreamingHttpResponse:
    if kind not in exports.KINDS:
        raise NotFound(f"There is no such file. Spending can be listed by {', '.join(exports.KINDS)}.")
    scope, first, last = scope_and_days(request.GET, _today())
    name = f"longwatch-spend-by-{kind}-{first:%Y%m%d}-{last:%Y%m%d}.csv"
    return streamed_file(exports.as_csv(kind, scope), name, CSV)


urlpatterns = [
    path("spend/", spend, name="spend"),
    path("spend/tags/", tags, name="spend_tags"),
    path("spend/<slug:kind>.csv", export, name="spend_csv"),
]
