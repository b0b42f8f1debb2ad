"""The places that a provider's jobs hold under `max_running` and `workload_max_running`."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from tasks_app.models import Task
from tasks_app.models.tasks import TaskQuerySet
from tasks_app.providers.definition import Definition
from tasks_app.tasks.workloads import Spellings, count_by_workload


class Cap(NamedTuple):
    """An entry of `workload_max_running`, with the places that are held under it."""

    pattern: str
    running: int
    most: int

    @property
    def free(self) -> int:
        return self.most - self.running

    @property
    def is_full(self) -> bool:
        return self.free <= 0


class HeldPlaces:
    """Counts the places held at one moment. It asks the database once, and only when a count is wanted."""

    def __init__(self, provider_id: int, definition: Definition, now: datetime) -> None:
        self.tasks = Task.objects.filter(provider_id=provider_id).holding_places(now)
        self._definition = definition
        self._reserved = Counter[str]()

    def reserve(self, workload: str) -> None:
        """Counts a place for a task that is about to be sent, whose row does not show that yet."""
        self._reserved[workload] += 1

    @property
    def by_workload(self) -> Counter[str]:
        return self._stored + self._reserved

    @property
    def total(self) -> int:
        return self._stored.total() + self._reserved.total()

    def caps(self) -> dict[str, Cap]:
        """Counts the places under each cap, by its pattern. A job counts under every cap that covers its workload."""
        limits = self._definition.workload_max_running
        if not limits:
            return {}
        held = Counter[str]()
        for workload, count in self.by_workload.items():
            for pattern in self._definition.caps_on(workload):
                held[pattern] += count
        return {pattern: Cap(pattern, held[pattern], most) for pattern, most in limits.items()}

    def full_caps(self) -> list[str]:
        return [cap.pattern for cap in self.caps().values() if cap.is_full]

    def tasks_under(self, caps: Collection[str]) -> TaskQuerySet:
        """Finds the tasks that hold places under any of these caps."""
        spellings = Spellings(self.tasks, self._definition)
        return self.tasks.filter(workload__in=spellings.of(spellings.workloads_under(caps)))

    @cached_property
    def _stored(self) -> Counter[str]:
        return count_by_workload(self.tasks, self._definition)
