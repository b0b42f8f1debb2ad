"""Which waiting tasks the budgets will have no room for when their turn comes, and until when."""

from datetime import datetime
from enum import StrEnum, auto
from typing import NamedTuple

from tasks_app.common.money import Budget
from tasks_app.models import ProviderState, Task
from tasks_app.providers.account import definition_of
from tasks_app.tasks import budgets
from tasks_app.tasks.positions import in_order


class Lack(StrEnum):
    ROOM = auto()  # until the budget renews
    PRICE = auto()
    LARGER_BUDGET = auto()  # the budget was lowered below the task's own cost
    TOKENS_BUDGET = auto()  # its payer's has no room for it


class Turn(NamedTuple):
    renews_at: datetime  # the start of the day or the month that has room for it
    rank: int  # among the tasks that go then


class BudgetHolds:
    def __init__(self, state: ProviderState, now: datetime) -> None:
        self.lacks: dict[int, Lack] = {}  # by the task's id
        self.workloads: dict[int, str] = {}
        self.turns: list[Turn] = []  # of those that lack room, in the queue's order
        usage = None if state.submits_paused else budgets.provider_usage(state.pk, definition_of(state.provider), now)
        payers_left = state.admission.payers_left
        if not (usage or payers_left):
            return
        waiting = Task.objects.filter(provider_id=state.pk).waiting()
        estimates: dict[int, int] = {}
        for pk, workload, payer, estimate in waiting.values_list("id", "workload", "payer", "estimate"):
            self.workloads[pk] = workload
            if not budgets.fits(estimate, payers_left.get(payer)):
                self.lacks[pk] = Lack.TOKENS_BUDGET
            elif estimate is not None:
                estimates[pk] = estimate
            elif usage:
                self.lacks[pk] = Lack.PRICE
        if usage:
            self._go_through_queue(state, usage, estimates, now)

    def _go_through_queue(
        self, state: ProviderState, usage: budgets.Usage, estimates: dict[int, int], now: datetime
    ) -> None:
        if sum(estimates.values()) <= usage.left:
            return
        left, later = usage.left, []
        for pk in filter(estimates.__contains__, in_order(state)):
            if budgets.fits(estimates[pk], left):
                left -= estimates[pk]
            elif estimates[pk] > usage.budget.limit:
                self.lacks[pk] = Lack.LARGER_BUDGET
            else:
                self.lacks[pk] = Lack.ROOM
                later.append(estimates[pk])
        self.turns = _turns(later, usage.budget, now)


def _turns(estimates: list[int], budget: Budget, now: datetime) -> list[Turn]:
    """Fills one day or month after another. It stops at tasks that are years away."""
    turns: list[Turn] = []
    start, left, rank = now, 0, 0
    for estimate in estimates:
        if estimate > left:
            start, left, rank = budget.renews_at(start), budget.limit, 0
        if start.year > now.year + 1:
            break
        left, rank = left - estimate, rank + 1
        turns.append(Turn(start, rank))
    return turns
