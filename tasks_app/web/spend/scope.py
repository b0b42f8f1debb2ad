"""Which attempts an address means. The Spend page, its files and the lists behind its figures all read it here."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Self
from urllib.parse import urlencode

from django import forms
from django.http import QueryDict

from tasks_app.common.errors import Invalid
from tasks_app.common.jsontext import compact
from tasks_app.common.text import folded, storable
from tasks_app.db.queries import JsonListHas
from tasks_app.models import Charge, DayTotal, Provider
from tasks_app.rules.spending import day_number
from tasks_app.spend.headings import WASTE, Heading, under
from tasks_app.spend.sums import Charges
from tasks_app.web.tasklist.links import tasks_url

# With what stands for a blank value.
DIMENSIONS = {"provider": "", "model": "No model", "caller": "No caller", "tag": "No tag"}
WASTED = "wasted"
HEADING_LABELS: dict[str, str] = {
    Heading.RESULT: "Results",
    Heading.OPEN: "Not ended yet",
    Heading.FAILED: "Failures that were billed",
    Heading.DONE_TWICE: "Work done twice",
    Heading.NOT_KEPT: "Results never kept",
    WASTED: "Wasted",
}
ONLY = "only"
_COSTS = {"estimated": "cost estimated", "unknown": "cost unknown"}


def headings_named(name: str) -> tuple[Heading, ...]:
    return WASTE if name == WASTED else (Heading(name),)


def _sandboxed_ids() -> list[int]:
    return list(Provider.objects.filter(sandboxed=True).values_list("pk", flat=True))


def has_amounts(*, sandboxed: bool) -> bool:
    return DayTotal.objects.filter(provider__sandboxed=sandboxed).exists()


class _DayField(forms.DateField):
    default_error_messages = {"invalid": "Write a date such as 2026-03-31."}

    def clean(self, value: Any) -> date | None:
        day = super().clean(value)
        if day and not 1970 <= day.year < 9999:
            raise forms.ValidationError("Enter a date from 1970 on.")
        return day


class _ScopeForm(forms.Form):
    since = _DayField(required=False)
    through = _DayField(required=False)
    provider = forms.CharField(required=False)
    model = forms.CharField(required=False, strip=False)
    caller = forms.CharField(required=False, strip=False)
    tag = forms.CharField(required=False, strip=False)
    heading = forms.ChoiceField(required=False, choices=list(HEADING_LABELS.items()))
    cost = forms.ChoiceField(required=False, choices=list(_COSTS.items()))
    sandbox = forms.ChoiceField(required=False, choices=[(ONLY, ONLY)])


@dataclass(frozen=True)
class Scope:
    """None leaves a field open. A blank model or tag means the attempts that have none.

    The sandbox's amounts are made up, so a scope has either only those or none of them.
    """

    since: date | None = None
    through: date | None = None
    provider: str | None = None
    model: str | None = None
    caller: str | None = None
    tag: str | None = None
    heading: str | None = None
    cost: str | None = None
    sandbox: str | None = None

    @classmethod
    def read(cls, query: QueryDict) -> Self:
        form = _ScopeForm(query)
        faults = {storable(name): "There is no such filter." for name in query if name not in form.fields}
        if faults := faults | {name: " ".join(map(str, errors)) for name, errors in form.errors.items()}:
            raise Invalid(faults)
        given = {name: form.cleaned_data[name] for name in query}
        return cls(**{name: value for name, value in given.items() if value or DIMENSIONS.get(name)})

    def narrowed(self, **fields: Any) -> Self:
        return replace(self, **fields)

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    @property
    def query(self) -> str:
        return urlencode(self.given)

    @property
    def tasks_url(self) -> str:
        return tasks_url(only=f"spend:{self.query}")

    @property
    def is_sandboxed(self) -> bool:
        if self.provider is None:
            return self.sandbox == ONLY
        return Provider.objects.filter(name=folded(self.provider), sandboxed=True).exists()

    def charges(self) -> Charges:
        first, last = (day and day_number(day) for day in (self.since, self.through))
        wanted = {"day__gte": first, "day__lte": last, "model": self.model, "caller": self.caller}
        charges = Charge.objects.filter(**{name: value for name, value in wanted.items() if value is not None})
        if self.provider is not None:
            named = Provider.objects.filter(name=folded(self.provider))
            charges = charges.filter(provider_id__in=list(named.values_list("pk", flat=True)))
        elif self.sandbox:
            charges = charges.filter(provider_id__in=_sandboxed_ids())
        else:
            charges = charges.exclude(provider_id__in=_sandboxed_ids())
        if self.tag:  # the search in the text spares most rows a parse
            charges = charges.filter(tags__contains=compact(self.tag)).filter(JsonListHas("tags", self.tag))
        elif self.tag is not None:
            charges = charges.filter(tags=compact([]))
        if self.heading:
            charges = charges.filter(under(headings_named(self.heading)))
        if self.cost == "estimated":
            charges = charges.filter(is_estimate=True, amount__isnull=False)
        elif self.cost == "unknown":
            charges = charges.filter(amount=None)
        return charges

    def conditions(self) -> dict[str, str]:
        """Words for each field that is set, other than the days."""
        given = self.given
        words = {
            name: f"{name} {given[name]}" if given[name] else blank.lower()
            for name, blank in DIMENSIONS.items()
            if name in given
        }
        if self.heading:
            words["heading"] = HEADING_LABELS[self.heading].lower()
        if self.cost:
            words["cost"] = _COSTS[self.cost]
        return words

    @property
    def days(self) -> str:
        """Such as "3 Mar to 1 Apr 2026"."""
        first, last = self.since, self.through
        if not (first and last):
            return f"from {_spelled(first)}" if first else f"up to {_spelled(last)}" if last else "at any time"
        if first == last:
            return _spelled(first)
        return f"{f'{first.day} {first:%b}' if first.year == last.year else _spelled(first)} to {_spelled(last)}"


def _spelled(day: date) -> str:
    return f"{day.day} {day:%b %Y}"
