"""Addresses of filtered lists."""

from datetime import datetime

from django import template
from django.urls import reverse

register = template.Library()


@register.simple_tag
def tasks_url(**filters: str | datetime | list[str] | None) -> str:
    """The address of the list under these filters of `TaskFilter`. Empty ones are left out."""
    query = {name: it.isoformat() if isinstance(it, datetime) else it for name, it in filters.items() if it}
    return reverse("tasks", query=query)
