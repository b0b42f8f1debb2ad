"""The stretches of days that the Spend page offers."""

from datetime import date, timedelta

from django.http import QueryDict

from tasks_app.common.errors import Invalid
from tasks_app.models import Charge
from tasks_app.rules.spending import day_of
from tasks_app.web.spend.scope import ONLY, Scope, has_amounts

_DAY = timedelta(days=1)


def periods(today: date) -> dict[str, tuple[date, date]]:
    """The first and the last day of each, by its label."""
    month = today.replace(day=1)
    return {
        "Today": (today, today),
        "7 days": (today - 6 * _DAY, today),
        "30 days": (today - 29 * _DAY, today),
        "This month": (month, today),
        "Last month": ((month - _DAY).replace(day=1), month - _DAY),
        "12 months": (next_month(month.replace(year=month.year - 1)), today),
    }


def next_month(day: date) -> date:
    return (day.replace(day=1) + 31 * _DAY).replace(day=1)


def scope_and_days(query: QueryDict, today: date) -> tuple[Scope, date, date]:
    """Reads an address, and fills in the days that it leaves open.

    With none given, they are the last 30, or the last 7 while the books are younger than that. Until there are real
    amounts, an address means the sandbox's.
    """
    scope = Scope.read(query).narrowed(heading=None, cost=None)  # the page sets these for each figure
    if has_amounts(sandboxed=True) and not has_amounts(sandboxed=False):
        scope = scope.narrowed(sandbox=ONLY)
    last = scope.through or max(today, scope.since or today)
    if not (first := scope.since):
        oldest = Charge.objects.order_by("day").values_list("day", flat=True).first()
        first = last - (29 if oldest and day_of(oldest) < last - 6 * _DAY else 6) * _DAY
    if first > last:
        raise Invalid({"through": "The last day is before the first."})
    return scope.narrowed(since=first, through=last), first, last
