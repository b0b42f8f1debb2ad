"""Showing, before a definition is saved, which missing results its path would recover."""

from dataclasses import dataclass, replace
from typing import Any

from tasks_app.models import Provider
from tasks_app.providers.account import account_of
from tasks_app.providers.definition import Definition
from tasks_app.tasks.stored_results import lacking_results, result_in_stored_replies

_TASKS_LOOKED_AT = 20


@dataclass(frozen=True)
class Recoverable:
    looked_at: int
    results: list[Any]
    has_older: bool


def preview(provider: Provider, definition: Definition) -> Recoverable | None:
    """Tries the definition on the newest tasks that lack a result. None if there are none."""
    if not (lacking := list(lacking_results(provider.pk)[: _TASKS_LOOKED_AT + 1])):
        return None
    account, tasks = replace(account_of(provider), definition=definition), lacking[:_TASKS_LOOKED_AT]
    results = (result_in_stored_replies(account, task) for task in tasks)
    return Recoverable(len(tasks), [result for result in results if result is not None], len(lacking) > len(tasks))
