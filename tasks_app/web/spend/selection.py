"""The tasks behind a figure of the Spend page."""

import json

from django.db.models import Exists, OuterRef, Q

from tasks_app.db import queries
from tasks_app.models import Task
from tasks_app.review.phrases import some
from tasks_app.spend.sums import Charges


class ChargedTasks:
    """The tasks of some charges. Those of the oldest are looked up once, which for most figures is all of them."""

    def __init__(self, charges: Charges) -> None:
        found = list(charges.order_by("day").values_list("task_id", flat=True)[: queries.COMMON])
        self._charges, self._looked_up, self._ids = charges, len(found), list(set(found))

    @property
    def condition(self) -> Q:
        by_scan = Q(Exists(self._charges.filter(task_id=OuterRef("pk"))))
        return queries.quicker_of(self._looked_up, by_index=self._by_id, by_scan=by_scan)

    def deleted(self) -> str:
        """Such as "12 tasks", or "" if retention has deleted none."""
        deleted = len(self._ids) - Task.objects.filter(self._by_id).count()
        return f"{'at least ' if self._looked_up == queries.COMMON else ''}{some(deleted, 'task')}" if deleted else ""

    @property
    def _by_id(self) -> Q:
        return Q(pk__in=queries.among_json(json.dumps(self._ids)))
