"""What one tick knows of a provider's queue."""

import math
from functools import cached_property

from tasks_app.models import ProfileVersion, ProviderState, Task
from tasks_app.models.tasks import TaskQuerySet
from tasks_app.rules import ratelimit
from tasks_app.rules.admission import Blocker
from tasks_app.rules.listing import MORE_READABLE
from tasks_app.rules.phase import Phase
from tasks_app.rules.queue import Entry
from tasks_app.tasks import budgets, result_files, waiting
from tasks_app.tasks.places import HeldPlaces
from tasks_app.tasks.transaction import TaskTransaction
from tasks_app.tasks.workloads import Spellings


class QueueFacts:
    """Reads each fact once, and only when it is asked for, since most ticks need few of them.

    Workloads are in the form of `Definition.workload_key`.
    """

    def __init__(self, tx: TaskTransaction, state: ProviderState) -> None:
        tx.write_tasks()
        self.tx, self.state, self.now = tx, state, tx.now
        self.definition = tx.account(state.pk).definition
        self.tasks = Task.objects.filter(provider_id=state.pk)
        self.waiting = self.tasks.waiting()
        self.places = HeldPlaces(state.pk, self.definition, self.now)

    @cached_property
    def spellings(self) -> Spellings:
        """The workloads that have waiting tasks."""
        return Spellings(self.waiting, self.definition)

    @cached_property
    def in_flight(self) -> list[Entry]:
        """The submits that are under way, followed by those that this tick has picked."""
        sending = self.tasks.filter(lease_until__gt=self.now, phase=Phase.SENDING)
        return self.entries(sending.order_by("lease_until"))

    def note_picked(self, entry: Entry) -> None:
        """Counts a task as sent, so that the next pick in this tick allows for it."""
        self.in_flight.append(entry)
        self.places.reserve(entry.workload)

    def entries(self, tasks: TaskQuerySet) -> list[Entry]:
        rows = tasks.values_list("id", "caller", "workload")
        return [waiting.entry_of(self.state, *row) for row in rows]

    def out_of_places(self) -> Blocker | None:
        """Names the limit that leaves no place for another job of any workload, if there is one."""
        if self.definition.max_running and self.places.total >= self.definition.max_running:
            return Blocker.MAX_RUNNING
        if self._most_readable < math.inf and self.places.total >= self._most_readable:
            return Blocker.RATE_LIMIT
        if self._has_none_affordable:
            return Blocker.BUDGET
        return Blocker.UNSAVED_FILES if self._has_unsaved_files else None

    def note_budgets(self) -> None:
        """Stores what the budgets have left, which `affordable` and the pages go by."""
        admission = self.state.admission
        admission.budget_left = budgets.left_to_send(self.tx, self.state.pk)
        lefts = {payer: budgets.left_for_payer(self.tx, payer) for payer in admission.payers_left}
        admission.payers_left = {payer: left for payer, left in lefts.items() if left is not None}

    @property
    def affordable(self) -> TaskQuerySet:
        """The waiting tasks that the budgets have room for, each by itself."""
        return self.waiting.within_budgets(self.state.admission)

    @cached_property
    def _has_none_affordable(self) -> bool:
        return self.state.admission.is_under_a_budget and not self.affordable.exists()

    @cached_property
    def _has_unsaved_files(self) -> bool:
        return result_files.are_piling_up(self.state.pk, self.now)

    @cached_property
    def _most_readable(self) -> float:
        """How many running jobs the rate limit lets us keep reading, under a waiting task's profile."""
        if not (limit := self.definition.requests_per_minute):
            return math.inf
        versions = ProfileVersion.objects.filter(pk__in=self.waiting.values("profile_version_id")[:1])
        counts = [ratelimit.most_readable(limit, version.values.max_delay) for version in versions]
        factor = MORE_READABLE if self.definition.list and self.state.listing.saves_calls else 1
        return factor * min(counts, default=math.inf)
