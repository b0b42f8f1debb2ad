"""The Spend page's figures as CSV, with exact amounts."""

import json
from collections.abc import Iterator
from itertools import islice

from django.conf import settings
from django.db.models import OuterRef, Subquery

from tasks_app.common import money
from tasks_app.common.csvtext import csv_text
from tasks_app.models import Charge, Provider, Task
from tasks_app.rules.spending import Yield, day_of
from tasks_app.spend.headings import BY_YIELD, WASTE, Heading, done_twice
from tasks_app.spend.sums import Spending
from tasks_app.web.spend.scope import DIMENSIONS, Scope
from tasks_app.web.spend.tables import breakdown_by, dearest_first

KINDS = ("day", *DIMENSIONS, "attempt")  # of what a file has a row for each
_AT_ONCE = 1000
_SUM_COLUMNS = ("attempts", "attempts_of_unknown_cost", "cost", "of_which_estimated", "wasted", *WASTE)
_ATTEMPT_COLUMNS = (
    "day",
    "task",
    "attempt",
    "provider",
    "model",
    "caller",
    "tags",
    "heading",
    "cost",
    "cost_is_estimate",
)


def as_csv(kind: str, scope: Scope) -> Iterator[str]:
    if kind == "attempt":
        return csv_text([*_ATTEMPT_COLUMNS, "currency"], _attempts(scope))
    return csv_text([kind, *_SUM_COLUMNS, "currency"], _sums(kind, scope))


def _text(amount: int | None) -> str:
    """An unknown amount is an empty cell."""
    return "" if amount is None else money.as_text(amount)


def _sums(kind: str, scope: Scope) -> Iterator[list[list[object]]]:
    breakdown = breakdown_by(kind, scope)
    if kind == "day":
        yield [[day_of(day), *_cells(breakdown[day])] for day in sorted(breakdown)]
    else:
        yield [[name, *_cells(spending)] for name, spending in dearest_first(breakdown)]


def _cells(spending: Spending) -> list[object]:
    total, waste = spending.total, [spending.wasted, *(spending.under([heading]) for heading in WASTE)]
    estimated = None if total.amount is None else total.estimated_amount
    amounts = [total.amount, estimated, *(part.amount for part in waste)]
    return [total.attempts, total.unknown, *map(_text, amounts), settings.CURRENCY]


def _attempts(scope: Scope) -> Iterator[list[list[object]]]:
    charges, providers = scope.charges(), dict(Provider.objects.values_list("pk", "name"))
    twice = set(charges.filter(done_twice()).values_list("pk", flat=True))
    loading = Charge.objects.annotate(uid=Subquery(Task.objects.filter(pk=OuterRef("task_id")).values("uid")))
    for day in list(charges.order_by("day").values_list("day", flat=True).distinct()):
        keys = iter(sorted(charges.filter(day=day).values_list("pk", flat=True)))
        while portion := list(islice(keys, _AT_ONCE)):
            yield [
                [
                    day_of(day),
                    charge.uid,  # blank once retention has deleted it
                    charge.attempt,
                    providers.get(charge.provider_id),
                    charge.model,
                    charge.caller,
                    ", ".join(json.loads(charge.tags)),
                    Heading.DONE_TWICE if charge.pk in twice else BY_YIELD[Yield(charge.bought)],
                    _text(charge.amount),
                    "" if charge.amount is None else json.dumps(charge.is_estimate),
                    settings.CURRENCY,
                ]
                for charge in loading.filter(pk__in=portion).order_by("pk")
            ]
