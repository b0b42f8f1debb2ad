"""The `cost` table of a definition: what an input is expected to cost, and what a reply says was charged."""

from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator

from tasks_app.common import money
from tasks_app.common.errors import FaultAt
from tasks_app.common.jsontext import as_text, is_number, parse_or
from tasks_app.common.limits import MAX_LABEL_LENGTH
from tasks_app.common.money import Budget
from tasks_app.common.numbers import NotABoolean
from tasks_app.common.text import folded, matches_any, storable
from tasks_app.providers.expressions import InputExpression, ReplyExpression, names_used, value_or_none
from tasks_app.providers.fields import Lower, Table, Word

# A provider takes 0 seconds, or next to none, for its own default or minimum, and bills that.
FEWEST_UNITS = 0.01
# The keys that depend on the account and not on the API. No preset has them, and no update from one touches them.
ADMINS_KEYS = ("prices", "per_task", "charged_unit", "budget")

Price = Annotated[float, Field(ge=0, le=money.LARGEST // money.ONE), NotABoolean]


class Quote(NamedTuple):
    """What an attempt is expected to cost."""

    model: str  # what `by` gives, folded
    estimate: int | None
    problem: str = ""  # why there is none, as a clause


@lru_cache(maxsize=256)  # a batch asks for each of its rows
def _patterns_that_fit(patterns: tuple[str, ...], model: str) -> tuple[str, ...]:
    return tuple(pattern for pattern in patterns if matches_any([folded(pattern)], folded(model)))


class Cost(Table):
    """How a provider's jobs are priced, and how much may be spent there."""

    by: InputExpression = "workload"
    prices: dict[Word, Price] = {}
    per_task: list[Word] = []  # the keys of `prices` that are for a whole task, whatever its units
    units: InputExpression | None = None
    unit_name: Word | None = None  # for people, such as "second"
    charged: ReplyExpression | None = None
    charged_in: Annotated[Literal["money", "credits", "units"], Lower] = "money"
    charged_unit: Price | None = None
    budget: Annotated[str, AfterValidator(lambda text: str(Budget.parse(text)))] | None = None

    @model_validator(mode="after")
    def _says_each_thing_once(self) -> Self:
        seen: dict[str, str] = {}
        for pattern in self.prices:
            if (first := seen.setdefault(folded(pattern), pattern)) != pattern:
                raise FaultAt(f"prices.{pattern}", f"is the same as {first}, since letter case is ignored")
        if stray := [pattern for pattern in self.per_task if pattern not in self.prices]:
            raise FaultAt("per_task", f"has {stray[0]}, which is not a key of prices")
        if self.charged_in == "units" and self.charged_unit is not None:
            raise FaultAt("charged_unit", 'has no use with charged_in = "units", which cost the model\'s price each')
        return self

    @cached_property
    def parsed_budget(self) -> Budget | None:
        return Budget.parse(self.budget) if self.budget else None

    @property
    def is_known(self) -> bool:
        """Whether any job can have an amount."""
        return bool(self.prices) or bool(self.charged and self._worth_of_one("") is not None)

    @property
    def unit(self) -> str:
        """What people call the thing that a price is for."""
        return self.unit_name or ("unit" if self.units or self.charged_in == "units" else "task")

    @property
    def uses_input(self) -> bool:
        return any("input" in names_used(expression) for expression in (self.by, self.units) if expression)

    def without_amounts(self) -> "Cost":
        return Cost(**self.model_dump(exclude=set(ADMINS_KEYS)))

    def pattern_for(self, model: str) -> str | None:
        """The key of `prices` that a model goes by: its own name, else the pattern that spells out the most of it.

        Between equals the higher price wins, since that cannot overspend.
        """
        fitting = _patterns_that_fit(tuple(self.prices), model)
        return max(fitting, key=lambda it: ("*" not in it, len(it.replace("*", "")), self.prices[it]), default=None)

    def price_of(self, model: str) -> Decimal | None:
        pattern = self.pattern_for(model)
        return None if pattern is None else money.exact(self.prices[pattern])

    def quote(self, scope: dict[str, Any]) -> Quote:
        """Prices a task, whose scope has its `input`."""
        named = value_or_none(self.by, scope)
        if isinstance(named, dict | list):
            return Quote("", None, f"`{self.by}` gives no model's name")
        model = storable(folded(as_text(named) or ""))[:MAX_LABEL_LENGTH]
        if (price := self.price_of(model)) is None:
            return Quote(model, None, f"no price is set for {model or 'a task that names no model'}")
        units = value_or_none(self.units, scope) if self.units and not self._is_per_task(model) else 1
        if not is_number(units) or units < FEWEST_UNITS:
            return Quote(model, None, self._why_no_units(model))
        estimate = money.amount_of(price * money.exact(units))
        return Quote(model, estimate, "it would cost more than any real job" if estimate is None else "")

    def _is_per_task(self, model: str) -> bool:
        return self.pattern_for(model) in self.per_task

    def _why_no_units(self, model: str) -> str:
        if self.units and names_used(self.units):
            return f"`{' '.join(self.units.split())}` must give a number of at least {FEWEST_UNITS}"
        return f"the price of {model or 'a task'} is for each {self.unit}, and their number is not known beforehand"

    def charge_in(self, scope: dict[str, Any]) -> float | None:
        """The number that a reply gives as its charge. It may be written as text, as it is in a header."""
        value = value_or_none(self.charged, scope)
        number = parse_or(value, None) if isinstance(value, str) else value
        return float(number) if is_number(number) and 0 <= number <= money.LARGEST else None

    def amount_charged(self, number: float, model: str) -> int | None:
        """What such a number comes to. None while nobody has said what one of them is worth."""
        worth = self._worth_of_one(model)
        return None if worth is None else money.amount_of(worth * money.exact(number))

    def charge_in_words(self, number: float) -> str:
        """Says what such a number counts. It names no amount, since a file is checked without an installation."""
        counted = {"money": "", "credits": "credits", "units": f"at the model's price per {self.unit}"}
        return f"{number:,.15g} {counted[self.charged_in]}".strip()

    def _worth_of_one(self, model: str) -> Decimal | None:
        if self.charged_in == "units":
            return None if self._is_per_task(model) else self.price_of(model)
        if self.charged_unit is not None:
            return money.exact(self.charged_unit)
        return Decimal(1) if self.charged_in == "money" else None
