"""Sums of charges, which keep apart what was charged, what is only estimated and what is unknown."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from django.db.models import Count, QuerySet

from tasks_app.common import money
from tasks_app.models import Charge
from tasks_app.models.costs import CHARGE_ORDER, joined, sum_in_parts
from tasks_app.spend.headings import BY_YIELD, WASTE, Heading, done_twice

Charges = QuerySet[Charge]


@dataclass(slots=True)
class Sum:
    attempts: int = 0
    unknown: int = 0  # attempts that have no amount
    estimates: int = 0  # attempts whose amount is an estimate
    known_amount: int = 0
    estimated_amount: int = 0  # a part of the known amount

    @classmethod
    def of(cls, parts: Iterable["Sum"]) -> "Sum":
        total = cls()
        for part in parts:
            total.add(part)
        return total

    def add(self, other: "Sum", sign: int = 1) -> None:
        self.attempts += sign * other.attempts
        self.unknown += sign * other.unknown
        self.estimates += sign * other.estimates
        self.known_amount += sign * other.known_amount
        self.estimated_amount += sign * other.estimated_amount

    @property
    def amount(self) -> int | None:
        """None if there are attempts, and none of them has a known cost."""
        return None if self.unknown and self.unknown == self.attempts else self.known_amount

    def __str__(self) -> str:
        """Such as "about $1.20, and 3 attempts of unknown cost"."""
        text = f"{'about ' if self.estimates else ''}{money.shown(self.amount)}"
        if self.unknown and self.amount is not None:
            text += f", and {self.unknown:,} attempt{'s' if self.unknown > 1 else ''} of unknown cost"
        return text


class Spending:
    """The sums of some attempts, by heading."""

    def __init__(self) -> None:
        self.by_heading = defaultdict[Heading, Sum](Sum)

    def under(self, headings: Iterable[Heading]) -> Sum:
        return Sum.of(self.by_heading[heading] for heading in headings)

    @property
    def total(self) -> Sum:
        return Sum.of(self.by_heading.values())

    @property
    def wasted(self) -> Sum:
        return self.under(WASTE)


Breakdown = dict[Any, Spending]


def break_down(charges: Charges, *keys: str | tuple[str, ...]) -> list[Breakdown]:
    """Sums the charges by each key in turn. A key is `day`, `provider_id`, `model` or `caller`, or several of them."""
    places = [[CHARGE_ORDER.index(column) for column in ([key] if isinstance(key, str) else key)] for key in keys]
    # Grouped by the start of the index, they are summed in one pass over it, with no sorting.
    grouped = CHARGE_ORDER[: max(CHARGE_ORDER.index("is_estimate"), *map(max, places)) + 1]
    breakdowns = [(itemgetter(*each), defaultdict[Any, Spending](Spending)) for each in places]
    for values, heading, part in _parts(charges, grouped):
        for key_of, breakdown in breakdowns:
            breakdown[key_of(values)].by_heading[heading].add(part)
    return [dict(breakdown) for _, breakdown in breakdowns]


def by_tag(charges: Charges) -> Breakdown:
    """Sums the charges under each of their tags, and those that have none under ""."""
    breakdown: Breakdown = defaultdict(Spending)
    for (tags, *_), heading, part in _parts(charges, ("tags", "bought", "is_estimate")):
        for tag in json.loads(tags) or [""]:
            breakdown[tag].by_heading[heading].add(part)
    return dict(breakdown)


def all_of(breakdown: Breakdown) -> Spending:
    """Adds up a breakdown in which each attempt is once, as it is in any but that by tag."""
    whole = Spending()
    for spending in breakdown.values():
        for heading, part in spending.by_heading.items():
            whole.by_heading[heading].add(part)
    return whole


def total_of(charges: Charges) -> Sum:
    return Sum.of(part for _, part in _groups(charges, ("is_estimate",)))


def _parts(charges: Charges, columns: tuple[str, ...]) -> Iterator[tuple[tuple[Any, ...], Heading, Sum]]:
    """Yields the values of the columns, a heading and a sum, for groups that hold each charge once."""
    repeated, bought = dict(_groups(charges.filter(done_twice()), columns)), columns.index("bought")
    for values, part in _groups(charges, columns):
        if twice := repeated.get(values):
            part.add(twice, -1)
            yield values, Heading.DONE_TWICE, twice
        yield values, BY_YIELD[values[bought]], part


def _groups(charges: Charges, columns: tuple[str, ...]) -> Iterator[tuple[tuple[Any, ...], Sum]]:
    sums = charges.values_list(*columns).annotate(attempts=Count("*"), priced=Count("amount"), **sum_in_parts())
    estimate = columns.index("is_estimate")
    for row in sums:
        values, (attempts, priced, whole, billionths) = row[:-4], row[-4:]
        amount, is_estimate = joined(whole, billionths), values[estimate]
        yield values, Sum(attempts, attempts - priced, priced * is_estimate, amount, amount * is_estimate)
