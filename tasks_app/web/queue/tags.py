"""What other pages show of a queue."""

from datetime import datetime, timedelta
from typing import Any

from django import template
from django.db.models import F

from tasks_app.common import money
from tasks_app.common.durations import spoken
from tasks_app.health import backlog
from tasks_app.health.backlog import Backlog
from tasks_app.health.wait_groups import WaitGroup
from tasks_app.models import Provider, Task, clock
from tasks_app.rules.admission import Blocker
from tasks_app.rules.roles import Role
from tasks_app.tasks import describe
from tasks_app.tasks.controls import can_hurry, pause_stamp
from tasks_app.web import billing
from tasks_app.web.live.regions import wanted
from tasks_app.web.queue.words import reason_in, reason_of

register = template.Library()
register.filter(pause_stamp)

_A_SECOND = timedelta(seconds=1)
_TIME_TO_PRESS = timedelta(seconds=3)  # a try that is sooner comes before anyone could ask for it
# Up to each length, a forecast is rounded to this many seconds.
_ROUNDING = ((20 * 60, 60), (3 * 3600, 300), (86400, 1800), (7 * 86400, 6 * 3600))


@register.filter
def soon(moment: datetime | None) -> str:
    """Words a forecast, such as "in about 25 min". It is no more exact than a forecast can be."""
    if moment is None:
        return "unknown"
    seconds = (moment - clock.now()).total_seconds()
    if seconds < 60:
        return "within a minute"
    step = next((step for longest, step in _ROUNDING if seconds <= longest), 86400)
    return f"in about {spoken(round(seconds / step) * step)}"


@register.filter
def rate(per_second: float) -> str:
    """Words a pace, such as "12 a minute"."""
    for seconds, unit in ((60, "a minute"), (3600, "an hour")):
        if per_second * seconds >= 3:
            return f"{per_second * seconds:,.0f} {unit}"
    return f"{per_second * 86400:.2g} a day"


@register.filter
def waited(since: datetime | None) -> str:
    """Words a wait, in whole minutes after the first, so that a table does not change at every refresh."""
    seconds = max((clock.now() - since).total_seconds(), 0) if since else 0
    return spoken(seconds // 60 * 60 or int(seconds))


@register.simple_tag
def waiting_at(provider: Provider) -> int:
    return Task.objects.filter(provider=provider).waiting().count()


@register.simple_tag(takes_context=True)
def place_in_line(context: template.Context, task: Task) -> str:
    """Words a task's position for a row of the list.

    A row that a socket updates has none, since working it out would hold up every browser's frame.
    """
    if not describe.is_waiting(task):
        return ""
    spot = (context.get("spots") or {}).get(task.pk)
    said = f"No. {spot.position:,} in line" if spot else "In line"
    if spot and spot.starts_at:
        return f"{said}, starts {soon(spot.starts_at)}"
    blocked = describe.blocked(task)
    if not blocked:
        return said
    why = (reason_in(spot.group) if spot else reason_of(blocked.by)).text
    return f"{said}: {why[0].lower()}{why[1:]}"


@register.inclusion_tag("queue/reason.html")
def why_waiting(queue: Backlog, group: WaitGroup) -> dict[str, Any]:
    until = group.blocked.until if group.blocked else None
    return {
        "reason": reason_in(group),
        "blocked": group.blocked,
        "is_due": until is not None and until < queue.now + _A_SECOND,
    }


@register.inclusion_tag("queue/remedy.html", takes_context=True)
def queue_remedy(context: template.RequestContext, queue: Backlog, back: str = "") -> dict[str, Any]:
    """The button that gets the queue moving, if there is one. `back` is "queue" on the queue's own page."""
    pressed_at = queue.now + _TIME_TO_PRESS
    waits = [it.blocked for it in queue.groups if it.blocked and can_hurry(it.blocked, queue.state, pressed_at)]
    is_risky = any(blocked.by is Blocker.SUBMITS_IN_DOUBT for blocked in waits)
    return {
        "may_act": context["user"].actor.at_least(Role.OPERATOR),
        "queue": queue,
        "back": back,
        "planned_at": waits[0].until if waits else None,
        "is_risky": is_risky,
        "at_most": _dearest(queue) if is_risky else "",
        "csrf_token": context.get("csrf_token"),
    }


def _dearest(queue: Backlog) -> str:
    """What any one of the waiting tasks could cost, as a clause."""
    if not billing.is_priced(queue.provider):
        return ""
    unknown_first = queue.waiting_tasks.order_by(F("estimate").desc(nulls_first=True))
    dearest = unknown_first.values_list("estimate", flat=True).first()
    return ", at an unknown cost" if dearest is None else f", at up to about {money.shown(dearest)}"


@register.inclusion_tag("queue/panel.html", takes_context=True)
def queues_panel(context: template.RequestContext) -> dict[str, Any]:
    queues = backlog.backlogs(clock.now()) if wanted(context.request, "queues") else []
    return {"queues": queues, "user": context["user"], "csrf_token": context.get("csrf_token")}
