"""The prices page's form: a row for each price and each model seen, a box for more, and the rest of `cost`."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from django import forms
from django.conf import settings
from django.http import QueryDict

from tasks_app.common import money, typed_money
from tasks_app.common.errors import Invalid
from tasks_app.common.text import folded, trimmed
from tasks_app.providers.costs import Cost
from tasks_app.web.providers.fields import AS_CODE, code_field
from tasks_app.web.stamps import StampInput

ANY_MODEL = "*"
MOST_ROWS = 400  # each has two fields, and Django takes a thousand
MEASURES = ("by", "units", "unit_name", "charged", "charged_in")
_PRICE, _PER = "price:", "per:"
# A model's name may hold a colon, as a version does, so a colon parts it from the price only before a space.
_LINE = re.compile(r"(.+?)\s*(?:=|\t|;|:\s)\s*(.+)|(.+?),\s*([^,]*[0-9].*)|(\S+)\s+(.+)")
_TABLE_HEADING = re.compile(r"^\s*(\[.*\]\s*$|prices\s*=\s*(?={))", re.MULTILINE)


class Row(NamedTuple):
    pattern: str
    price: forms.BoundField
    per: forms.BoundField


def values_of(cost: Cost) -> dict[str, str]:
    """The form's fields for a `cost` table."""
    values = {name: getattr(cost, name) or "" for name in (*MEASURES, "budget")}
    if cost.charged_unit is not None:
        values["charged_unit"] = typed_money.price_as_typed(money.exact(cost.charged_unit))
    for pattern, price in cost.prices.items():
        values[_name(_PRICE, pattern)] = typed_money.price_as_typed(money.exact(price))
        values[_name(_PER, pattern)] = "task" if pattern in cost.per_task else "unit"
    return values


def _name(prefix: str, pattern: str) -> str:
    """Fields are named for their models, so that after Back each price returns to its own row."""
    return prefix + quote(pattern, safe="")


class PricesForm(forms.Form):
    based_on = forms.IntegerField(widget=StampInput, min_value=1)
    more = code_field(
        "Add prices",
        "One a line, typed or pasted from a spreadsheet. * is a wildcard, and the closest match wins.",
        "video-hd-* = 0.40\nimage-2 = 0.03 per task",
        rows=3,
    )
    budget = code_field("Budget", "", "no limit")
    charged_unit = code_field("One credit is worth", "Until this is set, the provider's own charges are not counted.")
    by = code_field("The model is", "What the provider bills by, and not a label that a caller may choose.", rows=1)
    units = code_field("The units are", "Such as input.seconds. Empty for one unit a task.", rows=1)
    unit_name = code_field("A unit is called", "Such as second.")
    charged = code_field("The charge is", "In a reply, such as body.cost. It replaces the estimate.", rows=1)
    charged_in = forms.ChoiceField(
        label="That charge counts", choices=[("money", "Money"), ("credits", "Credits"), ("units", "Units")]
    )
    note = forms.CharField(label="Why", required=False, help_text="Kept with the version.")

    def __init__(self, cost: Cost, models: Iterable[str], version: int, data: QueryDict | None = None) -> None:
        super().__init__(data, initial=values_of(cost) | {"based_on": version})
        self.cost = cost
        posted = [unquote(name.removeprefix(_PRICE)) for name in data or () if name.startswith(_PRICE)]
        patterns: dict[str, str] = {}
        for pattern in (*posted, *cost.prices, ANY_MODEL):
            patterns.setdefault(folded(pattern), pattern)
        for model in models:
            if model and len(patterns) < MOST_ROWS:
                patterns.setdefault(model, model)
        self._patterns = sorted(patterns.values(), key=lambda it: (it == ANY_MODEL, "*" in it, folded(it)))
        for pattern in self._patterns:
            self._add_row(pattern)
        self.fields["budget"].help_text = (
            f"In {settings.CURRENCY}, such as 50/day or 900/month."
            " Tasks wait when it is used up, and one that has no price is refused."
        )
        if cost.charged_in == "money":
            self.fields["charged_unit"].label = "A charge of 1 is worth"
            self.fields["charged_unit"].help_text = "Such as 0.01, if it counts cents."

    def _add_row(self, pattern: str) -> None:
        of = "any other model" if pattern == ANY_MODEL else pattern
        box = forms.TextInput(AS_CODE | {"aria-label": f"Price of {of}"})
        self.fields[_name(_PRICE, pattern)] = forms.CharField(label="The price", required=False, widget=box)
        self.fields[_name(_PER, pattern)] = forms.ChoiceField(
            required=False,
            choices=[("unit", f"per {self.cost.unit}"), ("task", "per task")],
            widget=forms.Select({"aria-label": f"What the price of {of} is for"}),
        )

    @property
    def rows(self) -> list[Row]:
        return [Row(it, self[_name(_PRICE, it)], self[_name(_PER, it)]) for it in self._patterns]

    @property
    def counts_units(self) -> bool:
        """Whether a price can be for anything but a whole task."""
        return bool(self.cost.units or self.cost.charged_in == "units" or self.cost.per_task)

    @property
    def asks_worth(self) -> bool:
        """Whether what a credit is worth is one of the main questions."""
        return bool(self.cost.charged and self.cost.charged_in == "credits")

    @property
    def measures_are_open(self) -> bool:
        names = [*MEASURES, *([] if self.asks_worth else ["charged_unit"])]
        return self.is_bound and any(self[name].errors or self._is_edited(name) for name in names)

    def _is_edited(self, name: str) -> bool:
        return bool(self.data.get(name, "").split() != self.initial.get(name, "").split())

    def typed_cost(self) -> Cost:
        """Raises Invalid, by the names of the fields."""
        data, faults = self.cleaned_data, {}
        table: dict[str, Any] = {name: data[name].replace("\r\n", "\n") for name in MEASURES if data[name]}
        unit = data["unit_name"] or "unit"
        prices: dict[str, tuple[str, typed_money.TypedPrice]] = {}  # by the folded pattern

        def read(name: str, text: str) -> None:
            if name == "budget":
                table[name] = str(typed_money.budget(text))
            elif name == "charged_unit":
                table[name] = float(typed_money.price(text, "credit").value)
            elif name == "more":
                prices.update(_prices_in(text, unit))
            else:
                pattern, price = unquote(name.removeprefix(_PRICE)), typed_money.price(text, unit)
                is_per_task = price.is_per_task or data[_name(_PER, pattern)] == "task"
                prices[folded(pattern)] = pattern, price._replace(is_per_task=is_per_task)

        for name in (*(row.price.name for row in self.rows), "more", "budget", "charged_unit"):
            try:
                if text := trimmed(data[name]):
                    read(name, text)
            except ValueError as error:
                faults[name] = str(error)
        if len(prices) > MOST_ROWS:
            faults["more"] = f"makes more than {MOST_ROWS} prices. Use * for models that cost the same"
        if faults:
            raise Invalid(faults)
        places = {folded(pattern): place for place, pattern in enumerate(self.cost.prices)}  # so that no change is none
        entries = [prices[key] for key in sorted(prices, key=lambda key: places.get(key, len(places)))]
        table["prices"] = {pattern: float(price.value) for pattern, price in entries}
        per_task = [pattern for pattern, price in entries if price.is_per_task]
        table["per_task"] = self.cost.per_task if set(per_task) == set(self.cost.per_task) else per_task
        return Cost.parse(table)


def _prices_in(text: str, unit: str) -> dict[str, tuple[str, typed_money.TypedPrice]]:
    """Reads a model and its price from each line. A table pasted from TOML or JSON works too."""
    text = _TABLE_HEADING.sub("", text).strip()
    if text.startswith("{"):
        text = re.sub(r'":', '"=', re.sub(r",(?=\s*[^\s0-9]|\s*$)", "\n", text[1:].removesuffix("}")))
    found: dict[str, tuple[str, typed_money.TypedPrice]] = {}
    for number, line in enumerate(map(trimmed, text.splitlines())):
        is_heading = number == 0 and "\n" in text and not re.search("[0-9=]", line)
        if not line or is_heading:
            continue
        if not (parts := _LINE.fullmatch(line)):
            raise ValueError(f"cannot read “{line[:80]}”: write a model, = and its price, as in video-* = 0.40")
        pattern, price = (part.strip(" \t\"'“”,") for part in parts.groups() if part is not None)
        if folded(pattern) in found:
            raise ValueError(f"has {pattern[:80]} twice")
        try:
            found[folded(pattern)] = pattern, typed_money.price(price, unit)
        except ValueError as error:
            raise ValueError(f"the price of {pattern[:80]} {error}") from None
    return found
