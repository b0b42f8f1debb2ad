"""Says how much, wherever a page says that something is billed. At a provider with no prices it says nothing."""

from dataclasses import dataclass

from django import template

from tasks_app.common import money
from tasks_app.common.jsontext import parse_typed
from tasks_app.common.text import trimmed
from tasks_app.models import Provider, Task, clock
from tasks_app.providers.account import definition_of
from tasks_app.providers.costs import Quote
from tasks_app.rules.roles import Actor
from tasks_app.tasks import budgets, costs
from tasks_app.tasks.orders import Order, Submission

register = template.Library()


def is_priced(provider: Provider) -> bool:
    cost = definition_of(provider).cost
    return cost.is_known or cost.budget is not None


def _at(provider: Provider, cost: costs.TaskCost | None) -> str:
    if cost:
        return f", at {cost}"
    return ", at an unknown cost" if is_priced(provider) else ""


@register.filter
def at_cost(task: Task) -> str:
    """What the present attempt costs if it is billed, as a clause: ", at about $0.20"."""
    return _at(task.provider, None if task.amount is None else costs.TaskCost(task.amount, task.is_estimate))


@register.filter
def again_at_cost(task: Task) -> str:
    """The same for another run of the task's input."""
    estimate = costs.quote_again(task).estimate if is_priced(task.provider) else None
    return _at(task.provider, None if estimate is None else costs.TaskCost(estimate, is_estimate=True))


@register.filter
def order_cost(order: Order) -> str:
    """What all that may be billed of an order comes to."""
    tries = [one for chain in order.chains for link in chain.links for one in link.tries]
    billed = [one.state for one in tries if one.submission is not Submission.NOT_ACCEPTED]
    known = [state for state in billed if state.amount is not None]
    if not known:
        return "an unknown amount" if billed and any(is_priced(task.provider) for task in order.tasks) else ""
    total = costs.TaskCost(sum(state.amount or 0 for state in known), any(state.is_estimate for state in known))
    return f"{total}, and more that is unknown" if len(known) < len(billed) else str(total)


@dataclass(frozen=True)
class Preview:
    """What a form says of the attempt that it would queue."""

    cost: str = ""
    refusal: str = ""
    wait: str = ""
    price: str = ""  # which the form sends back, so that nothing else is paid


def preview(provider: Provider, payer: str, quote: Quote) -> Preview:
    definition, now = definition_of(provider), clock.now()
    price = costs.as_shown(quote.estimate)
    if quote.estimate is not None:
        cost = f"It is expected to cost about {money.shown(quote.estimate)}."
    else:
        cost = f"Its cost is unknown, since {quote.problem}." if is_priced(provider) else ""
    if refused := budgets.foreseen_refusal(definition, payer, [quote], now):
        return Preview(refusal=refused.message, price=price)
    return Preview(cost, wait=budgets.foreseen_wait(provider.pk, definition, quote.estimate or 0, now), price=price)


def preview_again(actor: Actor, task: Task, typed: str = "") -> Preview:
    """For a retry, or a resubmit. With nothing `typed`, that has the task's own input."""
    payer = budgets.payer_for(actor, task)
    if trimmed(typed):
        return _preview_of_text(task, payer, typed)
    return preview(task.provider, payer, costs.quote_again(task))


def preview_new(actor: Actor, provider: Provider, workload: str, typed: str) -> Preview:
    return _preview_of_text(Task(provider=provider, workload=trimmed(workload)), actor.name, typed)


def _preview_of_text(task: Task, payer: str, typed: str) -> Preview:
    if not (is_priced(task.provider) or budgets.budget_of(payer)):
        return Preview()
    try:
        value = parse_typed(typed)
    except ValueError:
        return Preview("Its cost is shown here once the input is whole JSON.")
    return preview(task.provider, payer, costs.quote(task, value))
