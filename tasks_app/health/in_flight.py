"""How many unfinished tasks each provider has."""

from collections import Counter
from functools import cached_property

from django.db.models import Count

from tasks_app.models import Provider, Task
from tasks_app.rules.statuses import UNFINISHED


class InFlight:
    """Counts them when first asked, in one query for all providers."""

    def at(self, provider: Provider) -> int:
        return self._counts[provider.pk]

    def total(self) -> int:
        return self._counts.total()

    def is_in_use(self, provider: Provider) -> bool:
        """Says whether the provider's health still matters. An archived one's does until its last task has ended."""
        return not provider.archived_at or self.at(provider) > 0

    @cached_property
    def _counts(self) -> Counter[int]:
        counts = Counter[int]()
        # By status first, so that SQLite uses the index on status, and not the one on all of a provider's tasks.
        rows = Task.objects.filter(status__in=UNFINISHED).values_list("status", "provider_id").annotate(Count("pk"))
        for _, provider_id, count in rows:
            counts[provider_id] += count
        return counts
