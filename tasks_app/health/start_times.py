"""Foresees when waiting tasks will be sent. It gathers the figures that `rules.forecast` works from."""

import math
from datetime import datetime, timedelta
from functools import cached_property
from itertools import cycle, islice

from tasks_app.health.budget_holds import Lack
from tasks_app.health.recent_jobs import JobTimes, RecentJobs
from tasks_app.health.wait_groups import Grouping, WaitGroup
from tasks_app.models import ProviderState, Worker
from tasks_app.providers.account import definition_of
from tasks_app.rules import forecast
from tasks_app.rules.admission import Blocker
from tasks_app.rules.forecast import Forecast

_FARTHEST = timedelta(days=366).total_seconds()


class StartTimes:
    """The forecasts for one provider's queue, in which tasks have been waiting since `waiting_since`."""

    def __init__(
        self, state: ProviderState, grouping: Grouping, jobs: RecentJobs, waiting_since: datetime, now: datetime
    ) -> None:
        self._state, self._grouping, self._jobs = state, grouping, jobs
        self._waiting_since, self._now = waiting_since, now

    def of(self, group: WaitGroup, rank: int) -> datetime | None:
        """Says about when the task of this rank in its group will be sent. The next has rank 1."""
        if group.holdup.lacks:
            return self._after_renewal(rank) if group.holdup.lacks is Lack.ROOM else None
        goes_at_once = rank == 1 and group.blocked is None and not group.is_full
        if goes_at_once and self._has_poller:
            return self._now
        seconds = group.forecast.wait(rank) if group.forecast else math.inf
        return self._now + timedelta(seconds=seconds) if seconds <= _FARTHEST else None

    def _after_renewal(self, rank: int) -> datetime | None:
        turns = self._grouping.budget_holds.turns
        if rank > len(turns) or not self._has_poller:
            return None
        turn, places = turns[rank - 1], self._places_after_renewal
        return turn.renews_at + timedelta(seconds=places.wait(turn.rank) if places else 0)

    @cached_property
    def _places_after_renewal(self) -> forecast.Places | None:
        most = definition_of(self._state.provider).max_running
        return forecast.places(most, [], [job.seconds for job in self._jobs.ended]) if most else None

    def forecast_for(self, group: WaitGroup) -> Forecast | None:
        """Works out how fast the group will move, unless the past gives nothing to go by."""
        if not group.moves_by_itself or not self._has_poller:
            return None
        running, ended = self._jobs_of(group, self._jobs.running), self._jobs_of(group, self._jobs.ended)
        lengths = [job.seconds for job in ended]
        if group.blocker is Blocker.RATE_LIMIT and not lengths:  # reads will take their share of the calls
            return None

        # A provider that refuses more while some of our jobs run is taken to have that many places.
        most = group.running if group.blocker is Blocker.PROVIDER_BUSY else group.most
        places = None
        if most and not self._state.reads_paused:
            # If more jobs run than were read, the ages of those that were read stand in for the rest.
            ages = list(islice(cycle(job.seconds for job in running), group.running))
            places = forecast.places(most, ages, lengths)

        asked_until = group.blocked.until if group.blocked and group.blocked.asked else None
        needs_a_place = group.is_full or (most is not None and group.running + group.waiting > most)
        waits_only_as_asked = asked_until and not group.running
        if needs_a_place and places is None and not waits_only_as_asked:
            return None

        pace = None if group.is_full else forecast.pace(self._accepted_ago([*running, *ended]), lengths)
        limits = [limit for limit in (places, pace) if limit]
        not_before = max((asked_until - self._now).total_seconds(), 0) if asked_until else 0
        return Forecast(limits, not_before) if limits else None

    def _jobs_of(self, group: WaitGroup, jobs: list[JobTimes]) -> list[JobTimes]:
        return [job for job in jobs if self._grouping.group_of_job(job.workload) is group]

    def _accepted_ago(self, jobs: list[JobTimes]) -> list[float]:
        """Lists the seconds since each acceptance that shows the queue's pace.

        Those are the ones since tasks have been waiting, and only as far back as every job has been read.
        """
        start = max(filter(None, (self._waiting_since, self._state.resumed_at, self._jobs.complete_since)))
        accepted = (job.accepted_at for job in jobs if job.sent_at)  # a watched id took no turn
        return [(self._now - at).total_seconds() for at in accepted if at and at >= start]

    @cached_property
    def _has_poller(self) -> bool:
        return Worker.objects.alive().exists()
