"""Breakdowns as rows, for the page and for its files."""

from dataclasses import dataclass
from functools import cached_property

from tasks_app.models import Provider
from tasks_app.spend import sums
from tasks_app.spend.sums import Breakdown, Spending, Sum
from tasks_app.web.spend.scope import DIMENSIONS, Scope

MOST_ROWS, ROWS_AT_FIRST = 100, 6


@dataclass(frozen=True)
class Row:
    name: str
    spending: Spending
    scope: Scope  # of its own attempts
    share: float  # of the largest row

    @cached_property
    def total(self) -> Sum:
        return self.spending.total


@dataclass(frozen=True)
class Table:
    dimension: str
    rows: list[Row]
    left_out: int

    @property
    def blank(self) -> str:
        return DIMENSIONS[self.dimension]

    @property
    def first_rows(self) -> list[Row]:
        is_worth_folding = len(self.rows) > ROWS_AT_FIRST + 2
        return self.rows[:ROWS_AT_FIRST] if is_worth_folding else self.rows

    @property
    def later_rows(self) -> list[Row]:
        return self.rows[len(self.first_rows) :]


def with_provider_names(breakdown: Breakdown) -> Breakdown:
    names = Provider.objects.filter(pk__in=breakdown).values_list("pk", "name")
    return {name: breakdown[pk] for pk, name in names}


def breakdown_by(dimension: str, scope: Scope) -> Breakdown:
    if dimension == "tag":
        breakdown = sums.by_tag(scope.charges())
        # Another tag's row would open more than its figure, since an address holds one tag.
        return {tag: spending for tag, spending in breakdown.items() if scope.tag in (None, tag)}
    if dimension == "provider":
        return with_provider_names(*sums.break_down(scope.charges(), "provider_id"))
    return sums.break_down(scope.charges(), dimension)[0]


def dearest_first(breakdown: Breakdown) -> list[tuple[str, Spending]]:
    def order(entry: tuple[str, Spending]) -> tuple[int, int, str]:
        total = entry[1].total
        return -total.known_amount, -total.attempts, entry[0]

    return sorted(breakdown.items(), key=order)


def table_of(dimension: str, breakdown: Breakdown, scope: Scope) -> Table:
    shown = dearest_first(breakdown)[:MOST_ROWS]
    most = shown[0][1].total.known_amount if shown else 0
    rows = [
        Row(name, spending, scope.narrowed(**{dimension: name}), spending.total.known_amount / (most or 1))
        for name, spending in shown
    ]
    return Table(dimension, rows, len(breakdown) - len(rows))
