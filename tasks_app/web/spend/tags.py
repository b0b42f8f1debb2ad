"""Template tags for amounts and costs."""

from django import template
from django.utils.html import format_html
from django.utils.text import capfirst

from tasks_app.common import money
from tasks_app.models import Charge, Task
from tasks_app.review.phrases import some
from tasks_app.spend.sums import Sum, total_of
from tasks_app.tasks.costs import cost_of
from tasks_app.tasks.orders import Chain
from tasks_app.web.billing import is_priced
from tasks_app.web.spend.scope import Scope
from tasks_app.web.ui.values import NOTHING

register = template.Library()
register.filter("money", money.shown)


@register.simple_tag
def amount(value: int | None, is_estimate: object = False) -> str:
    """An amount, which is marked if it is an estimate in whole or in part."""
    if value is None or not is_estimate:
        return money.shown(value)
    mark = '<span class="estimate" title="An estimate, in whole or in part" role="img" aria-label="about">≈</span>'
    return format_html(mark + "{}", money.shown(value))


@register.filter
def summed(part: Sum) -> str:
    return amount(part.amount, part.estimates)


@register.simple_tag
def figure(part: Sum, scope: Scope, **narrowing: str) -> str:
    """A sum that opens its tasks."""
    if not part.attempts:
        return format_html('<span class="muted">{}</span>', NOTHING)
    return format_html('<a href="{}">{}</a>', spend_tasks_url(scope, **narrowing), summed(part))


@register.simple_tag
def spend_tasks_url(scope: Scope, **narrowing: str) -> str:
    return scope.narrowed(**narrowing).tasks_url


@register.simple_tag
def row_cost(task: Task) -> str:
    """What a task has cost, or else what it is expected to once it is sent."""
    if cost := cost_of(task):
        return amount(*cost)
    if task.queued_at and task.estimate is not None:
        return format_html(
            '<span class="muted">{}</span><span class="sub">once sent</span>', amount(task.estimate, True)
        )
    return format_html('<span class="muted">{}</span>', "unknown" if task.may_be_billed else NOTHING)


@register.simple_tag
def task_cost(task: Task) -> str:
    """The cost on a task's page. It is blank where nothing is known of it, and its provider has no prices."""
    cost, notes = cost_of(task), []
    unknown = total_of(task.charges.all()).unknown if task.attempt > 1 else 0
    if cost:
        notes.append("with estimates from the prices" if cost.is_estimate else "as the provider charged")
        if task.shares_job:
            notes = ["another task has the same job, and its cost"]
        if unknown:
            notes.append(f"without {some(unknown, 'attempt')} of unknown cost")
    if task.queued_at and task.estimate is not None and not task.cost_day:
        notes.append(f"about {money.shown(task.estimate)} {'more ' if cost or unknown else ''}once it is sent")
    if not notes:
        return "Unknown" if is_priced(task.provider) and (unknown or task.may_be_billed or task.queued_at) else ""
    shown = amount(*cost) if cost else "Unknown" if unknown else "Nothing yet"
    return format_html('{}<span class="sub">{}</span>', shown, capfirst("; ".join(notes)))


@register.simple_tag
def attempt_costs(chain: Chain) -> dict[tuple[int, int], str]:
    """What each attempt of a chain cost, by task and number. It is empty unless one of them has a known cost."""
    charges = list(Charge.objects.filter(task_id__in=[task.pk for task in chain.tasks]))
    if all(charge.amount is None for charge in charges):
        return {}
    return {(it.task_id, it.attempt): amount(it.amount, it.is_estimate) for it in charges}


@register.simple_tag
def attempt_cost(costs: dict[tuple[int, int], str], task: Task, number: int) -> str:
    return costs.get((task.pk, number), "")
