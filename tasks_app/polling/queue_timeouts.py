"""Counts the time towards `queue_timeout`, and has the waiting tasks that have used it up expire.

Time counts for a workload only while the provider refuses it and runs none of our jobs of it. A wait of our own making
never counts, whether it is a pause, a cap of ours or our downtime.
"""

from datetime import datetime, timedelta
from functools import cached_property

from tasks_app.models import ProfileVersion
from tasks_app.polling.queue_facts import QueueFacts
from tasks_app.rules.admission import WorkloadSetback
from tasks_app.rules.phase import Phase
from tasks_app.rules.statuses import UNFINISHED, Flag
from tasks_app.tasks import waiting
from tasks_app.tasks.transaction import TaskTransaction

_ON_TIME = timedelta(seconds=1)  # anything later than this was held up by us
_COUNTS_IN_A_TIMEOUT = 10
_SHORTEST_STEP = 0.5  # seconds


class QueueTimeouts:
    def __init__(self, tx: TaskTransaction, facts: QueueFacts) -> None:
        self.tx, self.facts, self.now = tx, facts, tx.now
        self.admission = facts.state.admission

    def count(self, planned_at: datetime) -> list[datetime]:
        """Adds the time since the last count, and returns the moments at which to count again.

        If this count comes later than `planned_at`, Longwatch was not running, and the time between is left out.
        """
        until = self.now if self.now - planned_at <= _ON_TIME else planned_at
        next_counts: list[datetime] = []
        for workload, setback in list(self.admission.setbacks.items()):
            if workload not in self.facts.spellings.workloads:
                self._forget_if_over(workload, setback)
            elif workload in self._workloads_with_jobs:
                setback.idle_counted_at = None
            elif setback.problem and not self._is_held_by_us(workload):
                setback.count_idle_time(min(until, self._refused_until(workload)), self.now)
                next_counts += self._time_out(workload, setback)
            elif not self.facts.in_flight:  # a try in flight holds a place, but is no job
                setback.idle_counted_at = None
        return next_counts

    def stop_counting(self) -> None:
        """Leaves out the time from the last count to the next, while the queue is paused or empty."""
        for setback in self.admission.setbacks.values():
            setback.idle_counted_at = None

    @cached_property
    def _workloads_with_jobs(self) -> set[str]:
        """The workloads of which the provider runs a job of ours, past its deadline or not."""
        jobs = self.facts.tasks.filter(phase__in=[Phase.WATCHING, Phase.FOLLOWING_UP], due_at__isnull=False)
        rows = jobs.values_list("workload", "status", "flags").distinct()
        return {
            self.facts.definition.workload_key(workload)
            for workload, status, flags in rows
            if status in UNFINISHED and not flags & Flag.NOT_FOUND
        }

    def _is_held_by_us(self, workload: str) -> bool:
        full_caps = self.admission.full_among(self.facts.definition.caps_on(workload))
        return bool(full_caps or self.facts.out_of_places())

    def _refused_until(self, workload: str) -> datetime:
        """Finds when the refusal stopped counting. Once the next try is due and has not left, the wait is ours."""
        blocked = self.admission.blocked(workload)
        try_at = blocked.until if blocked else None
        if try_at is None or self.facts.in_flight:
            return self.now
        return try_at if self.now - try_at > _ON_TIME else self.now

    def _forget_if_over(self, workload: str, setback: WorkloadSetback) -> None:
        """Drops the setback of a workload in which nothing waits, once its wait is over. It would only grow stale."""
        if any(entry.workload == workload for entry in self.facts.in_flight):
            return
        setback.idle_counted_at = None
        if setback.admits(self.now, trying=False):
            del self.admission.setbacks[workload]

    def _time_out(self, workload: str, setback: WorkloadSetback) -> list[datetime]:
        """Has the workload's overdue tasks expire, and returns when to count again for each profile's timeout."""
        tasks = self.facts.spellings.narrow(self.facts.waiting, [workload])
        versions = ProfileVersion.objects.filter(pk__in=tasks.values("profile_version_id"))
        timeouts = [(version.pk, version.values.queue_timeout) for version in versions]
        waiting.time_out(self.tx, tasks, setback, timeouts)
        steps = [max(seconds / _COUNTS_IN_A_TIMEOUT, _SHORTEST_STEP) for _, seconds in timeouts]
        return [self.now + timedelta(seconds=step) for step in steps]
