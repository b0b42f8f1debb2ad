"""The two kinds of budget. A token's refuses what would pass it, and a provider's holds tasks until they fit.

A token's holds tasks too, if they were taken when it had more room. Only here is it decided whether an attempt may be
made or sent for its money, whichever way it comes.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial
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
from tasks_app.rules.admission import Admission
from tasks_app.rules.roles import TOKEN_PREFIX, Actor
from tasks_app.rules.spending import WAITING
from tasks_app.tasks.transaction import TaskTransaction

_REFUSAL_PRECISION = timedelta(minutes=1)  # so that a runaway program is not a write for every request


class Usage(NamedTuple):
    """How much of a budget its present day or month has used."""

    budget: Budget
    used: int

    @property
    def left(self) -> int:
        return max(self.budget.limit - self.used, 0)

    def __str__(self) -> str:
        return f"{money.shown(self.used)} of {self.budget.in_words}"


def provider_usage(provider_id: int, definition: Definition, now: datetime) -> Usage | None:
    """Counts what has been sent to a provider. None if it has no budget."""
    if (budget := definition.cost.parsed_budget) is None:
        return None
    return Usage(budget, _sum(_sent_to(provider_id=provider_id, **_days_of(budget, now))))


def amount_waiting(provider_id: int) -> int:
    """Sums the estimates of all that is yet to be sent to a provider, with batches' rows that have no tasks yet."""
    return _sum(_waiting_at(provider_id=provider_id))


def payer_usage(payer: str, now: datetime) -> Usage | None:
    """Counts what a caller has sent and has waiting, at all providers. None unless it is a token with a budget."""
    if (budget := budget_of(payer)) is None:
        return None
    return Usage(budget, _sum(_paid_by(payer=payer, **_days_of(budget, now))))


def _days_of(budget: Budget, now: datetime) -> dict[str, int]:
    """The days that count. One after the budget's own does too, in case the clock has stepped back over midnight."""
    first, last = budget.first_day(now), budget.renews_at(now).date()
    return {"first": spending.day_number(first), "last": spending.day_number(last)}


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
    usage = None
    if budget_of(payer):
        backend().lock_budgets()  # its tasks may be at providers whose locks others hold
        tx.write_books()
        usage = payer_usage(payer, tx.now)
    refused = _unsendable(tx.account(provider_id).definition, payer, usage, quotes)
    if not refused and (refused := _beyond(payer, usage, quotes, tx.now)):
        tx.lasting_writes.append(partial(_note_refusal, payer, tx.now))
    return refused


def _note_refusal(payer: str, now: datetime) -> None:
    token = Token.objects.filter(name=payer.removeprefix(TOKEN_PREFIX))
    token.exclude(refused_at__range=(now - _REFUSAL_PRECISION, now)).update(refused_at=now)


def foreseen_refusal(definition: Definition, payer: str, quotes: Sequence[Quote], now: datetime) -> Refused | None:
    """Does as `refusal` without a lock, for a preview."""
    return Foresight(now).refusal(definition, payer, quotes)


class Foresight:
    """Foresees the refusals of attempts that would be made one after another. It reads each payer's budget once."""

    def __init__(self, now: datetime) -> None:
        self._now = now
        self._usages: dict[str, Usage | None] = {}

    def refusal(self, definition: Definition, payer: str, quotes: Sequence[Quote]) -> Refused | None:
        usage = self._usage(payer)
        return _unsendable(definition, payer, usage, quotes) or _beyond(payer, usage, quotes, self._now)

    def count(self, payer: str, amount: int | None) -> None:
        """Takes an attempt as made."""
        if usage := self._usage(payer):
            self._usages[payer] = usage._replace(used=usage.used + (amount or 0))

    def _usage(self, payer: str) -> Usage | None:
        if payer not in self._usages:
            self._usages[payer] = payer_usage(payer, self._now)
        return self._usages[payer]


def foreseen_wait(provider_id: int, definition: Definition, amount: int, now: datetime) -> str:
    """Warns if the provider's budget has no room for this amount beside all that waits. Else it gives ""."""
    usage = provider_usage(provider_id, definition, now)
    if usage is None:
        return ""
    waiting = amount_waiting(provider_id)
    if amount + waiting <= usage.left:
        return ""
    wanted = f", and {money.shown(waiting)} is waiting already" if waiting else ""
    return (
        f"The provider has {money.shown(usage.left)} left of its budget, {usage.budget.in_words}{wanted}."
        f" What does not fit waits until that renews, at {usage.budget.renews_at(now):%Y-%m-%d %H:%M} UTC."
    )


def _unsendable(definition: Definition, payer: str, usage: Usage | None, quotes: Sequence[Quote]) -> Refused | None:
    """Refuses what no renewal of a budget would make room for."""
    provider_budget = definition.cost.parsed_budget
    if not (provider_budget or usage):
        return None
    estimates = [quoted.estimate for quoted in quotes if quoted.estimate is not None]
    if unpriced := next((quoted for quoted in quotes if quoted.estimate is None), None):
        whose = "The provider" if provider_budget else _named(payer)
        rule = f"{whose} has a budget, so each task needs a price"
        return Refused("no_price", f"{rule}, but {unpriced.problem}.", for_the_record=f"{rule}, and this one has none.")
    if provider_budget and (largest := max(estimates, default=0)) > provider_budget.limit:
        message = f"A task of {money.shown(largest)} is over the provider's whole budget, {provider_budget.in_words}."
        return Refused("over_budget", message)
    return None


def _beyond(payer: str, usage: Usage | None, quotes: Sequence[Quote], now: datetime) -> Refused | None:
    if usage and (total := sum(quoted.estimate or 0 for quoted in quotes)) > usage.left:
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


def left_for_payer(tx: TaskTransaction, payer: str) -> int | None:
    """What a token's budget has left for its waiting tasks. None unless the payer is a token with a budget."""
    if (budget := budget_of(payer)) is None:
        return None
    backend().lock_budgets()
    tx.write_books()
    return Usage(budget, _sum(_sent_by(payer=payer, **_days_of(budget, tx.now)))).left


def has_room_for(tx: TaskTransaction, task: Task) -> bool:
    """Says whether both budgets have room for a waiting task. If so, send it in this transaction.

    A payer that has none is noted, so that the next picks pass over its tasks that do not fit.
    """
    if not fits(task.estimate, left_to_send(tx, task.provider_id)):
        return False
    left = left_for_payer(tx, task.payer)
    if left is None or fits(task.estimate, left):
        return True
    tx.state_of(task).admission.payers_left[task.payer] = left
    return False


def holds(task: Task, admission: Admission) -> bool:
    """Whether a budget had no room for a waiting task at the last pick. See also `TaskQuerySet.within_budgets`."""
    lefts = (admission.budget_left, admission.payers_left.get(task.payer))
    return not all(fits(task.estimate, left) for left in lefts)


def fits(estimate: int | None, left: int | None) -> bool:
    """Whether a waiting task may be sent, when a budget has this much left."""
    return left is None or (estimate is not None and estimate <= left)


def _named(payer: str) -> str:
    return f"The token {payer.removeprefix(TOKEN_PREFIX)}"


def _sum(parts: list[tuple[int, int]]) -> int:
    return sum(joined(*each) for each in parts)


def _by_provider(totals: QuerySet[DayTotal]) -> QuerySet[DayTotal, Any]:
    sums = totals.values("provider_id").annotate(wholes=Sum("whole"), parts=Sum("billionths"))
    return sums.values_list("wholes", "parts")


@Prepared
def _sent_to(*, provider_id: int, first: int, last: int) -> QuerySet[DayTotal, Any]:
    return _by_provider(DayTotal.objects.filter(provider_id=provider_id, day__gte=first, day__lte=last))


@Prepared
def _sent_by(*, payer: str, first: int, last: int) -> QuerySet[DayTotal, Any]:
    return _by_provider(DayTotal.objects.filter(payer=payer, day__gte=first, day__lte=last))


@Prepared
def _waiting_at(*, provider_id: int) -> QuerySet[DayTotal, Any]:
    return _by_provider(DayTotal.objects.filter(provider_id=provider_id, day=WAITING))


@Prepared
def _paid_by(*, payer: str, first: int, last: int) -> QuerySet[DayTotal, Any]:
    return _by_provider(DayTotal.objects.filter(Q(day__gte=first, day__lte=last) | Q(day=WAITING), payer=payer))


@Prepared
def _budget_of_token(*, name: str) -> QuerySet[Token, tuple[str]]:
    return Token.objects.filter(name=name).values_list("budget")
