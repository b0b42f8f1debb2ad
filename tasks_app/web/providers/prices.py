"""A provider's prices and budget."""

from collections import Counter
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from tasks_app.common import money, typed_money
from tasks_app.common.changes import changes
from tasks_app.common.stamps import ChangedMeanwhile
from tasks_app.common.text import folded
from tasks_app.config import prices, saving
from tasks_app.config.merging import merge
from tasks_app.health import budget_use
from tasks_app.models import Provider, clock
from tasks_app.providers.account import definition_of
from tasks_app.providers.cautions import about_the_cost
from tasks_app.providers.costs import Cost
from tasks_app.providers.names import provider_named
from tasks_app.rules.roles import Actor, Role
from tasks_app.web.guard import requires
from tasks_app.web.problems import shown_on, status_of
from tasks_app.web.providers.page import frame
from tasks_app.web.providers.price_form import ANY_MODEL, PricesForm, Row, values_of


@requires(Role.ADMIN)
@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    provider, now = provider_named(name), clock.now()
    seen = prices.seen_at(provider, now)
    models = [model for model, _ in seen.tasks.most_common()]
    data = request.POST if request.method == "POST" else None
    form, conflict = PricesForm(definition_of(provider).cost, models, provider.version, data), None
    if form.is_valid():
        with shown_on(form):
            typed, based_on = form.typed_cost(), form.cleaned_data["based_on"]
            try:
                saved = prices.save_cost(actor, provider, typed, based_on=based_on, note=form.cleaned_data["note"])
                said = f"Saved as version {saved.version}." if saved.new_version else "Nothing changed."
                messages.success(request, said)
                return redirect("provider_prices", provider.name)
            except ChangedMeanwhile:
                both, conflict = _merged(provider, typed, form)
                form = PricesForm(definition_of(provider).cost, models, provider.version, both)
    definition = definition_of(provider)
    rows = [_shown(row, definition.cost, seen) for row in form.rows]
    context = frame(actor, provider) | {
        "tab": "prices",
        "form": form,
        "conflict": conflict,
        "rows": rows,
        "lacking": sum(row["lacks_a_price"] for row in rows),
        "has_seen_models": bool(models),
        "unlisted": len(set(models) - {folded(row.pattern) for row in form.rows} - {""}),
        "cautions": about_the_cost(definition).values(),
        "tried": len(seen.latest),
        "without_units": _without_units(definition.cost, seen),
        "use": budget_use.of_provider(provider, now),
        "currency": settings.CURRENCY,
        "seen_within": prices.SEEN_WITHIN,
    }
    status = ChangedMeanwhile.http_status if conflict else status_of(form)
    return render(request, "providers/prices.html", context, status=status)


def _merged(provider: Provider, typed: Cost, form: PricesForm) -> tuple[QueryDict, dict[str, Any]]:
    """The form's fields with both people's changes, to look over, and what to say of the other's."""
    opened, current = prices.cost_in(provider, form.cleaned_data["based_on"]), definition_of(provider).cost
    both = merge(values_of(opened), values_of(typed), values_of(current))
    data = QueryDict(mutable=True)
    data.update(both.values | {"based_on": str(provider.version), "note": form.cleaned_data["note"]})
    conflict = {
        "version": saving.version_of(provider, provider.version),
        "changes": changes(opened.model_dump(), current.model_dump()),
        "is_contested": bool(both.contested),
    }
    return data, conflict


def _shown(row: Row, cost: Cost, seen: prices.Seen) -> dict[str, Any]:
    model = "" if row.pattern == ANY_MODEL else folded(row.pattern)  # only * prices a task that names no model
    covered_by = cost.pattern_for(model)
    shown = row._asdict() | {
        "tasks": seen.tasks[model],
        "waiting": seen.waiting_unpriced[model] if covered_by is None else 0,
        "lacks_a_price": bool(seen.tasks[model] and covered_by is None),
    }
    if covered_by and covered_by != row.pattern and "*" not in row.pattern:
        price = typed_money.price_as_typed(money.exact(cost.prices[covered_by]))
        shown |= {"covered_by": covered_by, "covered_at": price, "covered_per_task": covered_by in cost.per_task}
    return shown


def _without_units(cost: Cost, seen: prices.Seen) -> list[tuple[str, int]]:
    """Why some of the latest tasks would have no estimate, though their models have a price."""
    priced = (quote for quote in seen.latest if cost.pattern_for(quote.model) is not None)
    return Counter(quote.problem for quote in priced if quote.problem).most_common(3)
