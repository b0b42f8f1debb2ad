"""A profile's fields, as people type them."""

from typing import Any

from django import forms
from django.http import QueryDict
from pydantic import ValidationError

from tasks_app.common.durations import seconds_in
from tasks_app.common.errors import Invalid
from tasks_app.common.limits import MAX_LABEL_LENGTH, MAX_REASON_LENGTH
from tasks_app.common.text import folded, trimmed
from tasks_app.models import Provider
from tasks_app.review.spelling import TIMES, spelled
from tasks_app.rules.profile import Profile
from tasks_app.web.stamps import StampInput

GROUPS = {
    "Schedule": {
        "head_start": ("Head start", "Added once, before the first read."),
        "initial_delay": ("First wait", "Each later wait grows from this."),
        "multiplier": ("Multiplier", "1 keeps the waits even."),
        "max_delay": ("Longest wait", "The waits stop growing here."),
        "jitter": ("Jitter", "0.1 or 10% varies each wait by a tenth."),
    },
    "The two clocks": {
        "deadline": ("Deadline", "Raises a flag. It never fails a task."),
        "read_timeout": ("Read timeout", "Then the read is repeated, not the task."),
        "submit_timeout": ("Submit timeout", "After it, a submit may be uncertain."),
    },
    "After the deadline": {
        "follow_up_interval": ("Follow up every", "Slow reads that catch a late finish."),
        "follow_up_for": ("Follow up for", "0 makes none."),
    },
    "Patience": {
        "queue_timeout": (
            "With refused submits",
            "Then a waiting task expires, unbilled. Time under your own pause or cap does not count.",
        ),
        "not_found_grace": ("With an unknown id", "Before it is flagged as not found."),
        "result_grace": ("With a missing result", "After the provider says success."),
    },
    "Retries": {
        "max_attempts": ("Attempts", "Counting the first."),
        "retry_delay": ("Wait before a retry", "For automatic retries."),
        "retry_multiplier": ("Retry multiplier", "How that wait grows."),
        "retry_budget": ("Retry budget", "The total time for automatic retries."),
        "auto_retry": (
            "Retry transient failures automatically",
            "Turn this on only if running the work twice is harmless. Each retry can be billed.",
        ),
    },
}
LABELS = {name: label for group in GROUPS.values() for name, (label, _) in group.items()}
_BOUNDS = {"ge": "at least", "gt": "more than", "le": "at most", "lt": "less than"}


class NumberField(forms.CharField):
    def __init__(self, key: str, **options: Any) -> None:
        widget = forms.TextInput({"autocomplete": "off", "spellcheck": "false"})
        super().__init__(max_length=60, widget=widget, **options)
        self.key = key

    def clean(self, value: Any) -> float:
        text = folded(super().clean(value))
        try:
            return seconds_in(text) if self.key in TIMES else self._number(text)
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None

    def _number(self, text: str) -> float:
        in_percent = self.key == "jitter" and text.endswith("%")
        try:
            return float(text[:-1]) / 100 if in_percent else float(text.removesuffix("x").removesuffix("×"))
        except ValueError:
            raise ValueError("Write a number, with a point for decimals: 3 or 1.5.") from None


def as_typed(profile: Profile) -> dict[str, Any]:
    return {name: value if isinstance(value, bool) else spelled(name, value) for name, value in profile}


class ValuesForm(forms.Form):
    """A field for each of a profile's values. After `is_valid`, `profile` holds them."""

    profile: Profile | None = None

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for group in GROUPS.values():
            for name, (label, hint) in group.items():
                texts: dict[str, Any] = {"label": label, "help_text": hint}
                flag = name == "auto_retry"
                self.fields[name] = forms.BooleanField(required=False, **texts) if flag else NumberField(name, **texts)

    def groups(self) -> list[tuple[str, list[forms.BoundField]]]:
        return [(title, [self[name] for name in group]) for title, group in GROUPS.items()]

    def clean(self) -> dict[str, Any]:
        values = {name: self.cleaned_data[name] for name in LABELS if name in self.cleaned_data}
        all_were_read = len(values) == len(LABELS)
        try:
            profile = Profile.model_validate(values)
        except ValidationError as error:
            faults = Invalid.from_validation(error).faults
            for detail, (name, fault) in zip(error.errors(), faults.items(), strict=True):
                # A check across fields may have met a default in place of a value that could not be read.
                if detail["loc"] or all_were_read:
                    self.add_error(name, f"This {_reason(name, dict(detail), fault)}.")
        else:
            self.profile = profile if all_were_read else None
        return self.cleaned_data


def _reason(name: str, detail: dict[str, Any], fault: str) -> str:
    for bound, limit in detail.get("ctx", {}).items():
        if bound in _BOUNDS:
            return f"must be {_BOUNDS[bound]} {spelled(name, limit)}"
    return {"int_from_float": "must be a whole number"}.get(detail["type"], fault.removeprefix("Input "))


class EditForm(ValuesForm):
    name = forms.CharField(max_length=200, help_text="Letters, digits, dots, dashes and underscores.")
    note = forms.CharField(label="Why (optional)", required=False, max_length=MAX_REASON_LENGTH)
    based_on = forms.IntegerField(widget=StampInput, min_value=0, max_value=10**9)
    move = forms.BooleanField(required=False)


class AssignForm(forms.Form):
    provider = forms.ModelChoiceField(Provider.objects.order_by("name"), to_field_name="name", empty_label=None)
    workload = forms.CharField(
        required=False,
        max_length=MAX_LABEL_LENGTH,
        help_text="Blank for the provider’s default. * is a wildcard.",
        widget=forms.TextInput({"list": "workloads", "autocomplete": "off"}),
    )
    move = forms.BooleanField(label="Also move its tasks in flight", required=False)

    def __init__(self, data: QueryDict | None = None) -> None:
        super().__init__(data, auto_id="assign_%s")

    def clean_workload(self) -> str:
        return trimmed(self.cleaned_data["workload"])
