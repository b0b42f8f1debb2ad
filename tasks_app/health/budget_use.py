"""How near each budget is to its limit, for pages and alerts alike."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Count, Q

from tasks_app.models import Provider, Task, Token
from tasks_app.providers.account import definition_of
from tasks_app.rules.healthwords import counted
from tasks_app.rules.spending import WARNING_SHARE
from tasks_app.tasks import budgets
from tasks_app.tasks.budgets import Usage

_A_REFUSAL_COUNTS_FOR = timedelta(days=1)


@dataclass(frozen=True)
class BudgetUse:
    owner: Provider | Token
    usage: Usage
    renews_at: datetime
    held: int = 0  # waiting tasks that cost more than is left
    too_dear: int = 0  # those of them that cost more than the whole budget, since that was lowered
    unpriced: int = 0  # waiting tasks that have no estimate
    has_refused: bool = False
    is_overbooked: bool = False  # a token's waiting tasks do not all fit: they were taken when it had more room

    @property
    def kind(self) -> str:
        return "provider" if isinstance(self.owner, Provider) else "token"

    @property
    def is_sandboxed(self) -> bool:
        return isinstance(self.owner, Provider) and self.owner.sandboxed

    @property
    def share(self) -> float:
        return min(self.usage.used / self.usage.budget.limit, 1) if self.usage.budget.limit else 0

    @property
    def is_reached(self) -> bool:
        """Whether it is all used, or what is left is too little for the work that is asked for."""
        return bool(self.share >= 1 or self.held or self.has_refused)

    @property
    def is_near(self) -> bool:
        return self.share >= WARNING_SHARE

    @property
    def tone(self) -> str:
        return "bad" if self.is_reached else "warn" if self.is_near else ""

    @property
    def trouble(self) -> str:
        """What the budget is keeping back, as a clause."""
        clauses = [
            f"there is no room for {counted(self.held)} in its queue" if self.held else "",
            f"{counted(self.too_dear)} can go only once it is raised" if self.too_dear else "",
            f"{counted(self.unpriced)} cannot be sent without a price" if self.unpriced else "",
            "work that cost more than was left has been refused" if self.has_refused else "",
            "its waiting tasks count, and those that do not fit are held" if self.is_overbooked else "",
        ]
        return ", and ".join(filter(None, clauses))


def of_provider(provider: Provider, now: datetime) -> BudgetUse | None:
    if (usage := budgets.provider_usage(provider.pk, definition_of(provider), now)) is None:
        return None
    waiting = Task.objects.filter(provider_id=provider.pk).waiting()
    counts = waiting.aggregate(
        held=Count("pk", filter=Q(estimate__gt=usage.left)),
        too_dear=Count("pk", filter=Q(estimate__gt=usage.budget.limit)),
        unpriced=Count("pk", filter=Q(estimate=None)),
    )
    return BudgetUse(provider, usage, usage.budget.renews_at(now), **counts)


def of_token(token: Token, now: datetime) -> BudgetUse | None:
    if not token.budget or (usage := budgets.payer_usage(token.actor.name, now)) is None:
        return None
    renews_at, refused_at = usage.budget.renews_at(now), token.refused_at
    is_recent = refused_at and now - refused_at < _A_REFUSAL_COUNTS_FOR
    has_refused = bool(refused_at and is_recent and usage.budget.renews_at(refused_at) == renews_at)
    waiting = Task.objects.waiting().filter(payer=token.actor.name)
    is_overbooked = usage.used > usage.budget.limit and waiting.exists()
    unpriced = waiting.filter(estimate=None).count()
    return BudgetUse(token, usage, renews_at, unpriced=unpriced, has_refused=has_refused, is_overbooked=is_overbooked)


def in_force(now: datetime) -> list[BudgetUse]:
    """The budgets of the providers and the tokens that can still spend."""
    providers = Provider.objects.filter(archived_at=None).order_by("name")
    tokens = Token.objects.exclude(budget="").order_by("folded_name")
    uses = [of_provider(provider, now) for provider in providers]
    uses += [of_token(token, now) for token in tokens if token.usable]
    return [use for use in uses if use]
