"""Tasks that resubmits link share an input, so they are erased together and deleted together."""

import json

from django.db.models import Q, QuerySet

from tasks_app.db.queries import among_json
from tasks_app.models import Task


def chains_of(tasks: QuerySet[Task]) -> list[set[int]]:
    """Returns the ids of each chain of resubmits that one of these tasks is in."""
    successors = _links_reached_from(tasks)
    chains = []
    for pk in successors.keys() - successors.values():
        chain = [pk]
        while chain[-1] in successors:
            chain.append(successors[chain[-1]])
        chains.append(set(chain))
    return chains


def _links_reached_from(tasks: QuerySet[Task]) -> dict[int, int]:
    """Maps each resubmitted task to its successor. One query takes every chain a step, since there can be thousands."""
    linked = tasks.filter(Q(resubmitted_as__isnull=False) | Q(resubmitted_from__isnull=False))
    successors: dict[int, int] = {}
    seen: set[int] = set()
    newly_reached = set(linked.values_list("pk", flat=True))
    while newly_reached:
        seen |= newly_reached
        ids = among_json(json.dumps(list(newly_reached)))
        touching = Task.objects.filter(Q(pk__in=ids) | Q(resubmitted_as__in=ids), resubmitted_as__isnull=False)
        links = dict(touching.values_list("pk", "resubmitted_as_id"))
        successors |= links
        newly_reached = {*links, *links.values()} - seen
    return successors
