"""Choosing what to review: a provider, a workload and a period."""

from datetime import timedelta
from typing import Any

from django import forms
from django.urls import reverse

from tasks_app.common.errors import NotFound
from tasks_app.common.text import folded
from tasks_app.models import Provider, Review, clock
from tasks_app.providers.names import provider_named
from tasks_app.review import runs
from tasks_app.web.fields import MomentField, TextField

PERIODS = {
    "1h": ("The last hour", timedelta(hours=1)),
    "24h": ("The last 24 hours", timedelta(days=1)),
    "7d": ("The last 7 days", timedelta(days=7)),
    "30d": ("The last 30 days", timedelta(days=30)),
    "all": ("All that is kept", None),
    "dates": ("Between two times", None),
}
_USUAL_PERIOD = "7d"
_MINUTE = "%Y-%m-%dT%H:%M"


def _moment(label: str) -> MomentField:
    return MomentField(label=label, required=False, widget=forms.DateTimeInput({"type": "datetime-local"}))


class ScopeForm(forms.Form):
    provider = TextField(widget=forms.Select({"data-autosubmit": True}))
    workload = TextField(required=False, widget=forms.Select({"data-autosubmit": True}))
    period = forms.ChoiceField(
        choices=[(name, label) for name, (label, _) in PERIODS.items()], widget=forms.Select({"data-autosubmit": True})
    )
    since = _moment("From (UTC)")
    until = _moment("To (UTC)")

    def __init__(self, query: dict[str, str]) -> None:
        query = {"period": "dates" if query.get("since") or query.get("until") else _USUAL_PERIOD} | query
        query["provider"] = folded(query["provider"])
        if query.get("shown", query["provider"]) != query["provider"]:
            query["workload"] = ""  # it was the other provider's
        super().__init__(query)
        self.is_valid()
        provider, chosen = self.cleaned_data.get("provider"), self.cleaned_data.get("workload")
        workloads = sorted({*(runs.recent_workloads(provider) if provider else []), *filter(None, [chosen])})
        self.fields["workload"].widget.choices = [("", "All workloads"), *((name, name) for name in workloads)]
        self.fields["provider"].widget.choices = Provider.objects.order_by("name").values_list("name", "name")

    @classmethod
    def of(cls, review: Review) -> "ScopeForm":
        times = {name: f"{at:{_MINUTE}}" for name, at in (("since", review.since), ("until", review.until)) if at}
        period = "dates" if times else "all"
        return cls({"provider": review.provider.name, "workload": review.workload, "period": period, **times})

    def clean_provider(self) -> Provider:
        try:
            return provider_named(self.cleaned_data["provider"])
        except NotFound as error:
            raise forms.ValidationError(f"{error.message.capitalize()}.") from None

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if (period := data.get("period", "dates")) != "dates":
            length = PERIODS[period][1]
            data["since"], data["until"] = length and clock.now() - length, None
        elif data.get("since") and data.get("until") and data["since"] >= data["until"]:
            self.add_error("until", "This must be after the start.")
        return data

    @property
    def query(self) -> dict[str, str]:
        names = ("provider", "workload", "period", *(("since", "until") if self.data["period"] == "dates" else ()))
        return {name: self.data[name] for name in names if self.data.get(name)}

    @property
    def url(self) -> str:
        return reverse("checklist", query=self.query)
