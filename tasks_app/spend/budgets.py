"""Every budget that is in force, with how much of it is used."""

from datetime import datetime
from typing import Literal, NamedTuple

from tasks_app.models import Provider, Token
from tasks_app.providers.account import definition_of
from tasks_app.tasks.budgets import Usage, payer_usage, provider_usage


class BudgetInForce(NamedTuple):
    kind: Literal["provider", "token"]
    name: str
    usage: Usage
    is_sandboxed: bool = False


def budgets_in_force(now: datetime) -> list[BudgetInForce]:
    found = []
    for provider in Provider.objects.filter(archived_at=None).order_by("name"):
        if usage := provider_usage(provider.pk, definition_of(provider), now):
            found.append(BudgetInForce("provider", provider.name, usage, provider.sandboxed))
    for token in Token.objects.exclude(budget="").order_by("folded_name"):
        if token.usable and (usage := payer_usage(token.actor.name, now)):
            found.append(BudgetInForce("token", token.name, usage))
    return found
