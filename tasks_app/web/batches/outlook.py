"""What sending some rows would mean: the cost, the budget and the time."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Self

from tasks_app.batches.checking import Price
from tasks_app.common import money
from tasks_app.health.batch_times import seconds_for
from tasks_app.models import Provider, clock
from tasks_app.providers.account import definition_of
from tasks_app.tasks import budgets, describe
from tasks_app.web.queue.tags import soon
from tasks_app.web.queue.words import reason_of


@dataclass(frozen=True)
class Outlook:
    price: Price
    has_prices: bool
    takes: str  # such as "about 25 min", or "" if nothing is known
    takes_note: str
    budget_note: str  # where it fits
    warnings: list[str]

    @classmethod
    def of(cls, provider: Provider, workload: str, caller: str, price: Price) -> Self:
        now, definition = clock.now(), definition_of(provider)
        seconds = seconds_for(provider, workload, caller, price.rows, now)
        is_limited = definition.max_running or definition.caps_on(workload) or definition.requests_per_minute
        takes = "" if seconds is None else soon(now + timedelta(seconds=seconds)).removeprefix("in ")
        takes_note = "Going by recent jobs" if is_limited else "If the provider runs them all at once"
        if seconds is None:
            takes_note = "No recent jobs to go by"

        budget_note, warnings = "", []
        if (usage := budgets.provider_usage(provider.pk, definition, now)) and price.amount is not None:
            left = max(usage.left - budgets.amount_waiting(provider.pk), 0)
            if price.amount <= left:
                budget_note = f"Fits the budget: {money.shown(left)} is left"
            else:
                takes, takes_note = "", "It depends on the budget"
                warnings.append(
                    f"This does not fit the budget of {provider.name}, which is {usage.budget.in_words} and has "
                    f"{money.shown(left)} left. The rows that do not fit wait, unbilled, until it renews on "
                    f"{usage.budget.renews_at(now):%Y-%m-%d} (UTC) or is raised."
                )
        blocked = describe.queue_blocked(provider.state, workload, now)
        if blocked and (reason := reason_of(blocked.by)).needs_a_person and not warnings:
            takes, takes_note = "", "Nothing is being sent just now"
            warnings.append(f"{reason.text}, so these would wait in the queue. {reason.remedy}")
        return cls(price, bool(definition.cost.prices), takes, takes_note, budget_note, warnings)

    @property
    def cost(self) -> str:
        return cost_in_words(self.price)

    @property
    def cost_note(self) -> str:
        if self.price.unpriced:
            return f"{self.price.unpriced:,} of {self.price.rows:,} rows without a price"
        return self.budget_note or "At the present prices"

    @property
    def for_amount(self) -> str:
        return for_amount(self.price)


def cost_in_words(price: Price) -> str:
    if price.amount is None:
        return "unknown"
    return f"{'over' if price.unpriced else 'about'} {money.shown(price.amount)}"


def for_amount(price: Price) -> str:
    """What follows a button's verb, such as " for about $1.20". Nothing where no price is known."""
    return "" if price.amount is None else f" for {cost_in_words(price)}"
