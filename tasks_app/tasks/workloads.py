"""Tasks by workload.

A task stores its workload as the caller spelled it. Caps and refusals go by the form that `Definition.workload_key`
gives, which the database cannot work out. So queries name the spellings, and are summed up here.
"""

from collections import Counter
from collections.abc import Collection

from django.db.models import Count

from tasks_app.models.tasks import TaskQuerySet
from tasks_app.providers.definition import Definition


def count_by_workload(tasks: TaskQuerySet, definition: Definition) -> Counter[str]:
    counts = Counter[str]()
    for spelling, count in tasks.values_list("workload").annotate(n=Count("*")):
        counts[definition.workload_key(spelling)] += count
    return counts


class Spellings:
    """The workloads of some tasks, each with the ways in which those tasks spell it."""

    def __init__(self, tasks: TaskQuerySet, definition: Definition) -> None:
        self._definition = definition
        self._by_workload: dict[str, list[str]] = {}
        for spelling in tasks.order_by().values_list("workload", flat=True).distinct():
            self._by_workload.setdefault(definition.workload_key(spelling), []).append(spelling)

    @property
    def workloads(self) -> Collection[str]:
        return self._by_workload.keys()

    def workloads_under(self, caps: Collection[str]) -> list[str]:
        """Lists the workloads that any of these caps covers."""
        return [it for it in self.workloads if any(cap in caps for cap in self._definition.caps_on(it))]

    def of(self, workloads: Collection[str]) -> list[str]:
        """Lists every spelling of these workloads."""
        return [spelling for workload in workloads for spelling in self._by_workload.get(workload, [])]

    def narrow(self, tasks: TaskQuerySet, workloads: Collection[str]) -> TaskQuerySet:
        """Keeps the tasks of these workloads. `tasks` must be among those whose spellings were read.

        The query names the shorter list, since at some providers every task has a workload of its own.
        """
        others = self._by_workload.keys() - set(workloads)
        if len(workloads) <= len(others):
            return tasks.filter(workload__in=self.of(workloads))
        return tasks.exclude(workload__in=self.of(others))
