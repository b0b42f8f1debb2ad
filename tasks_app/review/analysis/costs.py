"""What the tasks of a history cost, from the same charges as the Spend page."""

from collections.abc import Iterable

import numpy as np
from django.db.models import Q

from tasks_app.common.money import ONE
from tasks_app.models import Charge
from tasks_app.models.costs import joined
from tasks_app.review.analysis.history import History, Ints, Mask, columns
from tasks_app.rules.spending import LOST
from tasks_app.spend.headings import done_twice
from tasks_app.spend.sums import Sum


class Costs:
    """Arrays with one place for each charge."""

    def __init__(self, history: History) -> None:
        self._history = history
        charges = Charge.objects.filter(task__in=history.tasks)
        found = columns(
            charges,
            task="task_id",
            attempt="attempt",
            amount="amount",
            is_estimate="is_estimate",
            unknown=Q(amount=None),
        )
        self._places, in_history = history.places(found["task"])
        self._attempts = np.array(found["attempt"], dtype=int)[in_history]
        self._amounts = np.array([amount or 0 for amount in found["amount"]], dtype=np.int64)[in_history]
        self._unknown = np.array(found["unknown"], dtype=bool)[in_history]
        self._estimated = np.array(found["is_estimate"], dtype=bool)[in_history] & ~self._unknown

    def spelled(self, tasks: Mask) -> str:
        """The cost of all these tasks' attempts, or "" if none of it is known."""
        return self._spelled(tasks[self._places])

    def spelled_attempts(self, attempts: Iterable[tuple[int, int]]) -> str:
        """Does as `spelled` for single attempts, each given as its task's id and its number."""
        wanted = np.array(list(attempts), dtype=np.int64).reshape(-1, 2)
        own = _keys(self._history.ids[self._places], self._attempts)
        return self._spelled(np.isin(own, _keys(wanted[:, 0], wanted[:, 1])))

    def done_twice(self, resubmitted: Mask) -> Mask:
        """The tasks that the Spend page has under that heading.

        A task from before costs were kept has no charge, and counts if it was resubmitted and has its result.
        """
        history = self._history
        repeated = history.among(Charge.objects.filter(done_twice()).values_list("task_id", flat=True))
        has_no_charge = ~history.among(history.ids[self._places])
        return repeated | (has_no_charge & resubmitted & history.succeeded & ~history.flagged(LOST))

    def _spelled(self, chosen: Mask) -> str:
        estimated = chosen & self._estimated
        total = Sum(
            attempts=int(chosen.sum()),
            unknown=int((chosen & self._unknown).sum()),
            estimates=int(estimated.sum()),
            known_amount=_total(self._amounts[chosen]),
            estimated_amount=_total(self._amounts[estimated]),
        )
        return str(total) if total.attempts > total.unknown else ""


def _keys(task_ids: Ints, numbers: Ints) -> Ints:
    """One number for each attempt."""
    return task_ids * 2**16 + numbers


def _total(amounts: Ints) -> int:
    return joined(int((amounts // ONE).sum()), int((amounts % ONE).sum()))
