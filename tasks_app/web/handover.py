"""The tasks that support has handed to the operators, on the overview and in the list."""

from typing import Any

from django import template
from django.db.models import Q

from tasks_app.models import HandOver
from tasks_app.web.tasklist.filters import SELECTIONS, Selection

register = template.Library()

_MOST_SHOWN = 8

SELECTIONS["handed_over"] = lambda argument: Selection(
    "handed to the operators", Q(pk__in=HandOver.objects.values("task_id"))
)


@register.inclusion_tag("lookup/handed_over.html")
def handed_over_panel() -> dict[str, Any]:
    waiting = HandOver.objects.select_related("note", "task__provider").order_by("note_id")
    return {"count": waiting.count(), "oldest": waiting[:_MOST_SHOWN]}
