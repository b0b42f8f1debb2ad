"""A provider's lists. They are about no one task, so only its tallies have them all."""

from dataclasses import dataclass
from typing import Self

from django.db.models import Q, Sum

from tasks_app.models import CallTally
from tasks_app.models.tasks import TaskQuerySet
from tasks_app.rules.statuses import CALL_FAILURES, CallKind, Outcome


@dataclass(frozen=True)
class ListCalls:
    """How many were made, with the looks for lost submits, and what came of them."""

    made: int = 0
    failed: int = 0  # other than by a 429 or our own stopping
    throttled: int = 0
    timed_out: int = 0

    @classmethod
    def during(cls, tasks: TaskQuerySet, since: float, until: float) -> Self:
        provider_id = tasks.values_list("provider_id", flat=True).first() or 0
        minutes = (int(since // 60), int(until // 60))
        tallies = CallTally.objects.filter(provider_id=provider_id, kind=CallKind.LIST, minute__range=minutes)
        parts = {
            "made": None,
            "failed": Q(outcome__in=set(CALL_FAILURES) - {Outcome.THROTTLED, Outcome.INTERRUPTED}),
            "throttled": Q(outcome=Outcome.THROTTLED),
            "timed_out": Q(outcome=Outcome.TIMEOUT),
        }
        return cls(**tallies.aggregate(**{name: Sum("calls", filter=part, default=0) for name, part in parts.items()}))
