"""Template tags of the task's page."""

from typing import Any

from django import template
from django.forms.utils import flatatt
from django.urls import reverse
from django.utils.html import format_html

from tasks_app.models import GatewaySubmit, Task
from tasks_app.models.attempts import AttemptState
from tasks_app.rules.statuses import Status
from tasks_app.tasks.describe import order_warning, was_taken_back
from tasks_app.tasks.orders import order_of
from tasks_app.tasks.taskobject import shown_code
from tasks_app.web.taskpage.files import links_not_kept
from tasks_app.web.taskpage.searching import Search, search_of
from tasks_app.web.ui.labels import badge, status_badge

register = template.Library()
register.simple_tag(links_not_kept)
register.filter(was_taken_back)

_SECONDS_AT_REST = 15


@register.simple_block_tag(takes_context=True)
def region(context: template.Context, content: str, name: str, classes: str = "", every: int | None = None) -> str:
    """Wraps a part of the page that is fetched again when the task changes.

    `every` also refreshes it after that many seconds, for a part that changes with no event of the task's own: by time,
    by a note, or by another task of its order. Once the whole order has ended, that is done less often.
    """
    task = context["task"]
    attributes = {
        "id": name,
        "class": classes or None,
        "data-live": f"task:{task.uid}",
        "data-live-every": every and (_SECONDS_AT_REST if context.get("at_rest") else every),
        # The page can also be the answer at a dialog's own address.
        "data-live-url": reverse("task", args=[task.uid]) if context.get("dialog_template") else None,
        "hidden": not content.strip(),
    }
    return format_html("<div{}>{}</div>", flatatt(attributes), content)


@register.simple_tag
def task_badge(task: Task) -> str:
    """The badge of a task's status, which tells the gateway's cancel from a person's."""
    return badge("Taken back", "neutral", "ban") if was_taken_back(task) else status_badge(task.status)


@register.filter
def came_through_gateway(task: Task) -> bool:
    return GatewaySubmit.objects.filter(pk=task.pk).exists()


@register.simple_tag
def search_for(task: Task) -> Search | None:
    return search_of(task)


@register.simple_tag
def in_dialog(url: str) -> str:
    """The attributes of a link or button that opens this address over the page."""
    return format_html('hx-get="{}" hx-target="#task-dialog"', url)


@register.simple_tag(takes_context=True)
def error_code_of(context: template.Context, state: AttemptState) -> str:
    """The error code of a task or an attempt, if the reader may see it. What the socket sends is for every role."""
    user = context.get("user")
    return shown_code(state.error_code, user.actor if user else None)


@register.inclusion_tag("task/done_elsewhere.html", takes_context=True)
def done_elsewhere(context: template.Context) -> dict[str, Any]:
    """Warns, before a task is run again, that another task of its order is doing or has done the work."""
    task = context["task"]
    return {"warning": task.status != Status.SUCCEEDED and order_warning(context.get("order") or order_of(task))}
