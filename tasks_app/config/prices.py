"""What an admin needs to price a provider: the models that it has run, and saving its `cost` table alone."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

from django.db import transaction
from django.db.models import Count

from tasks_app.common.errors import Refused
from tasks_app.common.stamps import ChangedMeanwhile
from tasks_app.config import saving
from tasks_app.config.locking import lock_provider
from tasks_app.config.samples import samples_of
from tasks_app.models import Provider
from tasks_app.providers.account import definition_of, parsed_definition
from tasks_app.providers.costs import Cost, Quote
from tasks_app.providers.samples import trials
from tasks_app.providers.tables import ProviderTable
from tasks_app.rules import spending
from tasks_app.rules.roles import Actor, Role
from tasks_app.tasks import costs

SEEN_WITHIN = 90  # days
_LATEST_TRIED = 100
_LARGEST_TRIED = 200_000  # bytes of input


@dataclass
class Seen:
    """The models of a provider's tasks, and how its latest tasks would be priced now."""

    tasks: Counter[str] = field(default_factory=Counter)  # by model, sent or waiting
    waiting_unpriced: Counter[str] = field(default_factory=Counter)
    latest: list[Quote] = field(default_factory=list)


def seen_at(provider: Provider, now: datetime) -> Seen:
    definition, seen = definition_of(provider), Seen()
    charges = provider.charges.filter(day__gte=spending.day_number(now.date()) - SEEN_WITHIN)
    seen.tasks.update(dict(charges.values_list("model").annotate(Count("task_id", distinct=True))))
    waiting = provider.tasks.waiting().exclude(model=None)
    for model, count, priced in waiting.values_list("model").annotate(Count("pk"), Count("estimate")):
        seen.tasks[model] += count
        seen.waiting_unpriced[model] += count - priced

    never_priced = provider.tasks.filter(model=None)  # they are only watched, or are from before costs were kept
    if definition.cost.by == "workload":
        for workload, count in never_priced.values_list("workload").annotate(Count("pk")):
            seen.tasks[definition.workload_key(workload)] += count
    # Their inputs tell what the books cannot: the models of old tasks, and those under a `by` that has changed.
    latest = provider.tasks.filter(input_size__lte=_LARGEST_TRIED, erased_at=None).exclude(input=None)
    quotes = costs.quotes_of_inputs(list(latest.order_by("-pk")[:_LATEST_TRIED]))
    seen.latest = list(quotes.values())
    seen.tasks |= Counter(quote.model for quote in seen.latest)
    return seen


def cost_in(provider: Provider, version: int) -> Cost:
    return parsed_definition(saving.version_of(provider, version).document).cost


@transaction.atomic
def save_cost(actor: Actor, provider: Provider, cost: Cost, *, based_on: int, note: str = "") -> saving.Saved:
    """Saves the present definition with this `cost`. Someone's change to any other key meanwhile is no conflict."""
    actor.require(Role.ADMIN)
    lock_provider(provider)
    current = definition_of(provider)
    if current.cost.model_dump() not in (cost_in(provider, based_on).model_dump(), cost.model_dump()):
        raise ChangedMeanwhile("Someone else has changed the prices meanwhile, so nothing was saved.")
    definition = current.parse(current.as_written() | {"cost": cost.model_dump(exclude_defaults=True)})
    if broken := [trial for trial in trials(definition, samples_of(provider)) if trial.fault]:
        message = f"The sample {broken[0].name} {broken[0].fault}. If that is meant, make the change under Definition."
        raise Refused("breaks_samples", message)
    table = ProviderTable(definition, None, {})
    return saving.save_table(actor, provider.name, table, note=note or "Prices changed.", based_on=provider.version)
