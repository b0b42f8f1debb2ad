"""About how long a number of tasks will take, going by the provider's limits and its recent jobs."""

from datetime import datetime
from statistics import fmean

from django.db.models import Count

from tasks_app.health.recent_jobs import RecentJobs
from tasks_app.models import Provider, Task
from tasks_app.providers.account import definition_of
from tasks_app.rules import forecast

_FEWEST_CALLS = 2  # a submit and a read


def usual_lengths(provider: Provider, workload: str, now: datetime) -> list[float]:
    """The seconds that recent jobs of this workload took. Another workload's say nothing of it."""
    key_of = definition_of(provider).workload_key
    return [job.seconds for job in RecentJobs(provider.pk, now).ended if key_of(job.workload) == key_of(workload)]


def seconds_for(provider: Provider, workload: str, caller: str, count: int, now: datetime) -> float | None:
    """Foresees when the last of this many new tasks would end. None until a job of their workload has."""
    if not (lengths := usual_lengths(provider, workload, now)):
        return None
    definition = definition_of(provider)
    # Callers take turns, so another's tasks go ahead only one for one.
    waiting = Task.objects.filter(provider=provider).waiting().values_list("caller").annotate(tasks=Count("*"))
    rank = count + sum(tasks if whose == caller else min(tasks, count) for whose, tasks in waiting)
    limits: list[forecast.Places | forecast.Pace] = []
    caps = [definition.max_running, *(definition.workload_max_running[it] for it in definition.caps_on(workload))]
    if most := min(filter(None, caps), default=None):
        ages = [job.seconds for job in RecentJobs(provider.pk, now).running]
        if (places := forecast.places(most, ages[:most], lengths)) is None:
            return None
        limits.append(places)
    if definition.requests_per_minute:
        limits.append(forecast.Pace(definition.requests_per_minute / 60 / _FEWEST_CALLS))
    return (forecast.Forecast(limits).wait(rank) if limits else 0) + fmean(lengths)
