"""Carrying a stamp (see `common.stamps`) from a page to its action."""

from django import template
from django.http import HttpRequest
from django.utils.html import format_html

register = template.Library()


@register.simple_tag
def stamp(value: str) -> str:
    """The form's field for the stamp of what it shows."""
    return format_html('<input type="hidden" name="stamp" value="{}">', value)


def stamp_in(request: HttpRequest) -> str:
    """The stamp that the form sent. A form without one matches nothing."""
    return request.POST.get("stamp", "")
