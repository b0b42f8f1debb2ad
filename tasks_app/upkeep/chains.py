"""Tasks that resubmits link share an input, so they are erased together and deleted together."""

from django.db.models import Q, QuerySet

from tasks_app.models import Task
from tasks_app.tasks.orders import linked_ids


def chains_of(tasks: QuerySet[Task]) -> list[set[int]]:
    """Returns the ids of each chain of resubmits that one of these tasks is in."""
    linked = tasks.filter(Q(resubmitted_as__isnull=False) | Q(resubmitted_from__isnull=False))
    chains: list[set[int]] = []
    seen: set[int] = set()
    for pk in linked.values_list("pk", flat=True):
        if pk not in seen:
            chains.append(linked_ids(pk))
            seen |= chains[-1]
    return chains
