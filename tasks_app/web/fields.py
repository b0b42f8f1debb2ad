"""Form fields that several pages share: a line of text or several, a length of time and an instant."""

import contextlib
from datetime import timedelta
from typing import Any

from django import forms

from tasks_app.common.durations import seconds_in
from tasks_app.common.limits import MAX_ID_LENGTH
from tasks_app.common.text import trimmed

_LONGEST_LENGTH = 200 * 366 * 86400  # seconds; much more would reach past the calendar


class TextField(forms.CharField):
    def __init__(self, **options: Any) -> None:
        super().__init__(max_length=2 * MAX_ID_LENGTH, **options)

    def to_python(self, value: Any) -> str:
        return trimmed(super().to_python(value) or "")


class _FirstOfMany(forms.TextInput):
    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[str]:
        return data.getlist(name)

    def format_value(self, value: Any) -> str | None:
        return super().format_value(value[0] if value else None)


class TextsField(forms.Field):
    """A parameter that may be repeated. Its box shows the first text, and the page must carry the others."""

    widget = _FirstOfMany

    def clean(self, value: Any) -> list[str]:
        texts = map(TextField(required=False).clean, value)
        return [text for text in dict.fromkeys(texts) if text]


class LengthField(TextField):
    """A length of time, such as "15m" or "2 hours"."""

    def clean(self, value: Any) -> timedelta | None:
        if not (text := super().clean(value)):
            return None
        with contextlib.suppress(ValueError):
            # A bare number is refused, since an age is as likely meant in minutes or days as in seconds.
            if text[-1].isalpha() and (seconds := seconds_in(text)) <= _LONGEST_LENGTH:
                return timedelta(seconds=seconds)
        raise forms.ValidationError("Write a number and a unit, such as 15m, 2h or 7d.")


class MomentField(forms.DateTimeField):
    def clean(self, value: Any) -> Any:
        moment = super().clean(value)
        if moment and not 1970 <= moment.year < 9999:
            raise forms.ValidationError("Enter a time from 1970 on.")
        return moment
