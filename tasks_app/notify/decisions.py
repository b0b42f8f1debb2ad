"""Counts of the gate's decisions that only grow, though old decisions are deleted with their tasks."""

from collections import Counter
from datetime import timedelta

from django.db.models import Count

from tasks_app.models import Decision, Total, clock

_NAME = "decisions"
_COMMITTED_AFTER = timedelta(minutes=2)  # on PostgreSQL, newer rows can still appear out of order
_BATCH = 100_000

Counts = Counter[tuple[int, str, str]]  # by provider, action and the code of a refusal


def decision_counts() -> Counts:
    """Counts every decision ever made: the stored total, and the rows that came after it."""
    return _added_up(Total.objects.filter(name=_NAME).first() or Total(), None)


def fold() -> bool:
    """Moves decisions into the stored total, so that counting stays cheap. Returns whether there are more."""
    total, _ = Total.objects.get_or_create(name=_NAME)
    settled = clock.now() - _COMMITTED_AFTER
    rows = Decision.objects.filter(pk__gt=total.through).order_by("pk").values_list("pk", "at")[:_BATCH]
    ids = [pk for pk, at in rows if at < settled]
    if ids:
        counts = [[*labels, count] for labels, count in _added_up(total, ids[-1]).items()]
        Total.objects.filter(name=_NAME, through=total.through).update(through=ids[-1], counts=counts)
    return len(ids) == _BATCH


def _added_up(total: Total, through: int | None) -> Counts:
    """Adds the decisions after the stored total to it, up to the id `through` if there is one."""
    counts: Counts = Counter({(provider, action, code): count for provider, action, code, count in total.counts})
    rows = Decision.objects.filter(pk__gt=total.through, pk__lte=through or 2**62)
    for provider, action, code, count in rows.values_list("task__provider_id", "action", "code").annotate(n=Count("*")):
        counts[provider, action, code] += count
    return counts
