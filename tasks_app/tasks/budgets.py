"""The two kinds of budget. A token's refuses what would pass it, and a provider's holds tasks until they fit.

Only here is it decided whether an attempt may be made for its money, whichever way it comes.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import Q, QuerySet, Sum

from tasks_app.common import money
from tasks_app.common.errors import Refused
from tasks_app.common.money import Budget
from tasks_app.db import backend
from tasks_app.db.prepared import Prepared
from tasks_app.models import Batch, DayTotal, Task, Token
from tasks_app.models.costs import joined
from tasks_app.providers.costs import Quote
from tasks_app.providers.definition import Definition
from tasks_app.rules import spending
from tasks_app.rules.roles import TOKEN_PREFIX, Actor
from tasks_app.rules.spending import WAITING
from tasks_app.tasks.transaction import TaskTransaction


class Usage(NamedTuple):
    """How much of a budget its present day or month has used."""

    budget: Budget
    used: int

    @property
    def left(self) -> int:
        return max(self.budget.limit - self.used, 0)


def provider_usage(provider_id: int, definition: Definition, now: datetime) -> Usage | None:
    """Counts what has been sent to a provider. None if it has no budget."""
    if (budget := definition.cost.parsed_budget) is None:
        return None
    return Usage(budget, _sum(_sent_to(provider_id=provider_id, since=spending.day_number(budget.first_day(now)))))


def payer_usage(payer: str, now: datetime) -> Usage | None:
    """Counts what a caller has sent and has waiting, at all providers. None unless it is a token with a budget."""
    if (budget := budget_of(payer)) is None:
        return None
    return Usage(budget, _sum(_paid_by(payer=payer, since=spending.day_number(budget.first_day(now)))))


def budget_of(payer: str) -> Budget | None:
    if not payer.startswith(TOKEN_PREFIX):
        return None
    (text,) = _budget_of_token.first(name=payer.removeprefix(TOKEN_PREFIX)) or ("",)
    return Budget.parse(text) if text else None


def payer_for(actor: Actor, task: Task | Batch) -> str:
    """Who pays for a task's next run, or a batch's rest: its caller, unless a token with a budget of its own asks."""
    return actor.name if actor.name != task.caller_name and budget_of(actor.name) else task.caller_name


def refusal(tx: TaskTransaction, provider_id: int, payer: str, quotes: Sequence[Quote]) -> Refused | None:
    """Says why attempts with these quotes may not be made. If they may, make them in this transaction."""
    if budget_of(payer):
        backend().lock_budgets()  # its tasks may be at providers whose locks others hold
        tx.write_books()
    return foreseen_refusal(tx.account(provider_id).definition, payer, quotes, tx.now)


def foreseen_refusal(definition: Definition, payer: str, quotes: Sequence[Quote], now: datetime) -> Refused | None:
    """Does as `refusal` without a lock, for a preview."""
    provider_budget, usage = definition.cost.parsed_budget, payer_usage(payer, now)
    if not (provider_budget or usage):
        return None
    estimates = [quoted.estimate for quoted in quotes if quoted.estimate is not None]
    if unpriced := next((quoted for quoted in quotes if quoted.estimate is None), None):
        whose = "The provider" if provider_budget else _named(payer)
        return Refused("no_price", f"{whose} has a budget, so each task needs a price, but {unpriced.problem}.")
    if provider_budget and (largest := max(estimates, default=0)) > provider_budget.limit:
        message = f"A task of {money.shown(largest)} is over the provider's whole budget, {provider_budget.in_words}."
        return Refused("over_budget", message)
    if usage and (total := sum(estimates)) > usage.left:
        return Refused(
            "over_budget",
            f"This would cost {money.shown(total)}. {_named(payer)} has {money.shown(usage.left)} left of its budget,"
            f" {usage.budget.in_words}, which renews at {usage.budget.renews_at(now):%Y-%m-%d %H:%M} UTC.",
        )
    return None


def left_to_send(tx: TaskTransaction, provider_id: int) -> int | None:
    """What the provider's budget has left, with all that this transaction has sent. None if it has no budget."""
    definition = tx.account(provider_id).definition
    if definition.cost.budget:
        tx.write_books()
    usage = provider_usage(provider_id, definition, tx.now)
    return usage.left if usage else None


def fits(estimate: int | None, left: int | None) -> bool:
    """Whether a waiting task may be sent, when its provider's budget has this much left."""
    return left is None or (estimate is not None and estimate <= left)


def _named(payer: str) -> str:
    return f"The token {payer.removeprefix(TOKEN_PREFIX)}"


def _sum(parts: list[tuple[int, int]]) -> int:
    return sum(joined(*each) for each in parts)


def _by_provider(totals: QuerySet[DayTotal]) -> QuerySet[DayTotal, Any]:
    sums = totals.values("provider_id").annotate(wholes=Sum("whole"), parts=Sum("billionths"))
    return sums.values_list("wholes", "parts")


@Prepared
def _sent_to(*, provider_id: int, since: int) -> QuerySet[DayTotal, Any]:
    return _by_provider(DayTotal.objects.filter(provider_id=provider_id, day__gte=since))


@Prepared
def _paid_by(*, payer: str, since: int) -> QuerySet[DayTotal, Any]:
    return _by_provider(DayTotal.objects.filter(Q(day__gte=since) | Q(day=WAITING), payer=payer))


@Prepared
def _budget_of_token(*, name: str) -> QuerySet[Token, tuple[str]]:
    return Token.objects.filter(name=name).values_list("budget")
