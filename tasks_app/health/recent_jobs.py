"""When a provider's recent jobs were sent and how long they took, which is what a forecast goes by."""

from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from django.db.models import F

from tasks_app.models import Task
from tasks_app.rules.statuses import Status

_MOST_ENDED, _MOST_RUNNING = 200, 1000
_ENDED_WITHIN = timedelta(days=2)


class JobTimes(NamedTuple):
    workload: str  # as its task spells it
    sent_at: datetime | None  # a watched id has none
    accepted_at: datetime | None
    seconds: float  # for which it has held its place


class RecentJobs:
    """Reads the jobs once, and only when they are asked for."""

    def __init__(self, provider_id: int, now: datetime) -> None:
        self._provider_id, self._now = provider_id, now

    @cached_property
    def running(self) -> list[JobTimes]:
        """The jobs that hold places, the newest first."""
        holders = Task.objects.filter(provider_id=self._provider_id).holding_places(self._now)
        rows = holders.order_by("-place_until").values_list("workload", "first_sent_at", "accepted_at")
        jobs = []
        for workload, sent_at, accepted_at in rows[:_MOST_RUNNING]:
            age = self._now - (sent_at or accepted_at or self._now)
            jobs.append(JobTimes(workload, sent_at, accepted_at, age.total_seconds()))
        return jobs

    @cached_property
    def ended(self) -> list[JobTimes]:
        """The jobs that we sent and that ran to their end, the latest first."""
        recent = Task.objects.filter(ended_at__gt=self._now - _ENDED_WITHIN).order_by("-ended_at")
        # Said so that SQLite uses the index on endings, and not those on all of a provider's or a status's tasks.
        ours = recent.alias(at=F("provider_id") + 0).filter(at=self._provider_id)
        ran = ours.exclude(status__in=[Status.CANCELLED, Status.EXPIRED, Status.ABANDONED])
        rows = ran.filter(accepted_at__isnull=False).values_list(
            "workload", "first_sent_at", "accepted_at", "ended_at", "deadline_at"
        )
        jobs = []
        for workload, sent_at, accepted_at, ended_at, deadline_at in rows[:_MOST_ENDED]:
            if sent_at and ended_at:
                freed_at = min(ended_at, deadline_at or ended_at)  # a job gives up its place at its deadline
                jobs.append(JobTimes(workload, sent_at, accepted_at, (freed_at - sent_at).total_seconds()))
        return jobs

    @cached_property
    def longest(self) -> float | None:
        """The seconds that the longest of the ended jobs took."""
        return max((job.seconds for job in self.ended), default=None)

    @property
    def complete_since(self) -> datetime | None:
        """The time before which jobs may be missing, if there were too many to read them all."""
        cut_offs = []
        if len(self.ended) == _MOST_ENDED and (earliest := self.ended[-1]).sent_at:
            cut_offs.append(earliest.sent_at + timedelta(seconds=earliest.seconds))
        if len(self.running) == _MOST_RUNNING and (oldest := self.running[-1]).sent_at:
            cut_offs.append(oldest.sent_at)
        return max(cut_offs, default=None)
