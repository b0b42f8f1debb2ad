"""The tasks that support has handed to the operators, as a panel on the overview."""

from typing import Any

from django import template

from tasks_app.models import HandOver

register = template.Library()

_MOST_SHOWN = 8


@register.inclusion_tag("lookup/handed_over.html")
def handed_over_panel() -> dict[str, Any]:
    waiting = HandOver.objects.select_related("note", "task__provider").order_by("note_id")
    return {"count": waiting.count(), "oldest": waiting[:_MOST_SHOWN]}
