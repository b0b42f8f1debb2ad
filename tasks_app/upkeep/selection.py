"""Which tasks a request to erase covers, and why. Its preview and its start both ask here."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from django.db.models import Q, QuerySet

from tasks_app.common.stamps import stamp_of
from tasks_app.common.text import folded
from tasks_app.db.queries import among_json
from tasks_app.models import Attempt, Batch, Erasure, SearchKey, Tag, Task, Token
from tasks_app.rules.roles import TOKEN_PREFIX
from tasks_app.tasks.orders import with_references
from tasks_app.upkeep.chains import chains_of

By = Erasure.By

_WHY_NAMED: dict[str, str] = {
    By.REFERENCE: "Has the reference",
    By.TAG: "Has the tag",
    By.TOKEN: "Belongs to the token",
    By.ID: "Has the id",
}


@dataclass(frozen=True)
class Selection:
    """The tasks that the request named when it was made, and all that resubmits link to them."""

    named: QuerySet[Task]
    by: str
    ids: list[int]  # ascending
    newer: int  # tasks that have one of the values, but came after the request

    @classmethod
    def of(cls, erasure: Erasure) -> Self:
        matching = _named(erasure.by, erasure.values)
        named = matching.filter(pk__lte=erasure.through)
        ids = set(named.values_list("pk", flat=True)).union(*chains_of(named))
        newer = set(matching.filter(pk__gt=erasure.through).values_list("pk", flat=True)) - ids
        return cls(named, erasure.by, sorted(ids), len(newer))

    @property
    def tasks(self) -> QuerySet[Task]:
        return Task.objects.filter(pk__in=among_json(json.dumps(self.ids)))

    @property
    def stamp(self) -> str:
        return stamp_of(self.ids)

    def explained(self, tasks: Sequence[Task]) -> list[tuple[Task, str]]:
        """Pairs each of these tasks with why it is included."""
        named = set(self.named.filter(pk__in=[task.pk for task in tasks]).values_list("pk", flat=True))
        return [(task, _WHY_NAMED[self.by] if task.pk in named else _link(task)) for task in tasks]


def _link(task: Task) -> str:
    if original := getattr(task, "resubmitted_from", None):
        return f"A resubmit of {original.uid}"
    return f"Resubmitted as {task.resubmitted_as}"


def unknown(by: str, values: Sequence[str]) -> list[str]:
    """Returns the values that name no task."""
    if by == By.TAG:
        known = set(map(folded, _tags_among(values)))
        return [value for value in values if folded(value) not in known]
    return [value for value in values if not _named(by, [value]).exists()]


def batch_with_unsent_rows(by: str, values: Sequence[str]) -> Batch | None:
    """Finds a batch in which one of the values names a row that has no task, and that an erasure would so miss."""
    wanted = set(map(folded, values))
    for batch in Batch.objects.with_unreleased_rows() | Batch.objects.being_made():
        names: dict[str, Iterable[str]] = {
            By.REFERENCE: batch.rows.filter(number__gte=batch.made).values_list("reference", flat=True),
            By.TAG: batch.tags,
            By.TOKEN: [batch.created_by.removeprefix(TOKEN_PREFIX)]
            if batch.created_by.startswith(TOKEN_PREFIX)
            else [],
        }
        if wanted.intersection(map(folded, names.get(by, ()))):
            return batch
    return None


def _tags_among(values: Sequence[str]) -> list[str]:
    wanted = set(map(folded, values))
    return [name for name in Tag.objects.values_list("name", flat=True).distinct() if folded(name) in wanted]


def _named(by: str, values: Sequence[str]) -> QuerySet[Task]:
    """Returns the tasks that have one of these values, whole and in any letter case."""
    wanted = {folded(value) for value in values}
    if by == By.TAG:
        return Task.objects.filter(pk__in=Tag.objects.filter(name__in=_tags_among(values)).values("task_id"))
    if by == By.TOKEN:
        tokens = list(Token.objects.filter(folded_name__in=wanted))
        return Task.objects.filter(Q(owner__in=tokens) | Q(created_by__in=[token.actor.name for token in tokens]))
    if by == By.REFERENCE:
        return with_references(values)
    found = Task.objects.filter(pk__in=SearchKey.objects.filter(text__in=wanted).values("task_id"))
    ids = Attempt.objects.filter(task__in=found).values_list("task_id", "task__uid", "provider_task_id")
    return Task.objects.filter(pk__in={pk for pk, *known_as in ids if wanted & set(map(folded, known_as))})
