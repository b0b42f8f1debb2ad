"""What the money for an attempt went on. Each attempt is under one heading."""

import json
from collections.abc import Collection
from enum import StrEnum, auto

from django.db.models import Exists, F, OuterRef, Q

from tasks_app.db.queries import among_json
from tasks_app.models import Charge
from tasks_app.rules.spending import Yield


class Heading(StrEnum):
    RESULT = auto()
    OPEN = auto()
    FAILED = auto()  # or cancelled, expired or abandoned
    DONE_TWICE = auto()
    NOT_KEPT = auto()


WASTE = (Heading.FAILED, Heading.DONE_TWICE, Heading.NOT_KEPT)
# Those that are done twice are then taken out of the results.
BY_YIELD = {
    Yield.RESULT: Heading.RESULT,
    Yield.OPEN: Heading.OPEN,
    Yield.NOTHING: Heading.FAILED,
    Yield.NOT_KEPT: Heading.NOT_KEPT,
}


def done_twice() -> Q:
    """Matches the successes of tasks that were resubmitted, where the resubmit has a result too or is under way.

    A resubmit that came to nothing is waste itself, and leaves the first result as the one that was needed.
    """
    # Resubmits are few and have an index of their own, so the search starts from them.
    resubmits = Charge.objects.filter(task_id__gt=F("chain"))
    replacing = resubmits.filter(bought__in=(Yield.RESULT, Yield.OPEN))
    firsts = Charge.objects.filter(task_id__in=replacing.values("chain"), bought=Yield.RESULT)
    is_replaced = Exists(replacing.filter(chain=OuterRef("chain"), task_id__gt=OuterRef("task_id")))
    later_ones = resubmits.filter(is_replaced, bought=Yield.RESULT)
    return Q(pk__in=firsts.values("pk").union(later_ones.values("pk"), all=True))


def under(headings: Collection[Heading]) -> Q:
    """Matches the charges under any of these headings."""
    condition = Q(bought__in=[bought for bought, heading in BY_YIELD.items() if heading in headings])
    if (Heading.RESULT in headings) == (Heading.DONE_TWICE in headings):
        return condition
    # As a list, since under OR or NOT, PostgreSQL may go through the whole subquery again for each charge.
    ids = list(Charge.objects.filter(done_twice()).values_list("pk", flat=True))
    repeated = Q(pk__in=among_json(json.dumps(ids)))
    return condition | repeated if Heading.DONE_TWICE in headings else condition & ~repeated
