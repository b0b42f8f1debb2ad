"""Carrying a stamp (see `common.stamps`) from a page to its action.

Every hidden field that says what a form was filled in under has `data-stamp`: a stamp, a version, an attempt or a
one-time key. After Back, `static/js/drafts.js` restores such fields together with what was typed.
"""

from django import forms, template
from django.http import HttpRequest
from django.utils.html import format_html

register = template.Library()


@register.simple_tag
def stamp(value: object, name: str = "stamp") -> str:
    """The form's field for the stamp of what it shows, or under another `name` for its version or attempt."""
    return format_html('<input type="hidden" name="{}" value="{}" data-stamp>', name, value)


class StampInput(forms.HiddenInput):
    """The same field, as a widget."""

    def __init__(self) -> None:
        super().__init__({"data-stamp": True})


def stamp_in(request: HttpRequest) -> str:
    """The stamp that the form sent. A form without one matches nothing."""
    return request.POST.get("stamp", "")
