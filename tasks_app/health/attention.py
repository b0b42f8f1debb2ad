"""Which tasks need a person. The overview counts them, the list filters by them, and alerts are raised about them.

They are of three kinds, and no task is of two. Each query is written so that it uses an index.

A task that has ended can be dismissed, until its status or its word next changes. An unfinished one cannot,
since it may still be billed.
"""

from collections.abc import Collection
from datetime import datetime, timedelta

from django.db.models import F, Q, QuerySet

from tasks_app.health.diagnosis import health_of
from tasks_app.models import ProviderState, Task
from tasks_app.rules.health import BRIEF_WAIT, Health, Part
from tasks_app.rules.phase import READ_FIRST, Phase
from tasks_app.rules.ratelimit import Hold
from tasks_app.rules.statuses import UNFINISHED, Flag, Status

ATTENTION_FOR = timedelta(hours=24)  # how long a bad ending counts
# A whole backlog can be flagged `start_delayed`, which says only that it is long.
_HARMLESS_FLAGS = (0, Flag.START_DELAYED.value)
_OTHER_FLAGS = [bits for bits in range(1 << len(Flag)) if bits not in _HARMLESS_FLAGS]
_NOT_REPLACED = ~Q(resubmitted_as__isnull=False)
_DISMISSED = Q(dismissed_at__isnull=False, dismissed_at__gte=F("changed_at"))


def needing_attention(now: datetime) -> Q:
    return among([flagged(now), ended_badly(now), *all_stalled(now)])


def flagged(now: datetime) -> QuerySet[Task]:
    """Finds the flagged tasks that are unfinished, and the recent endings whose result or files are not whole."""
    still_counts = with_status(UNFINISHED) | (_lately_ended_as_meant(now) & ~_DISMISSED)
    return Task.objects.filter(still_counts, _NOT_REPLACED, flags__in=_OTHER_FLAGS)


def ended_badly(now: datetime) -> QuerySet[Task]:
    """Finds the tasks that have lately failed or expired, and that nobody has resubmitted or dismissed."""
    return Task.objects.filter(_lately_failed(now), _NOT_REPLACED, ~_DISMISSED)


def dismissible(now: datetime) -> Q:
    """Matches the tasks that need attention and have ended."""
    return _troubled_ending(now) & ~_DISMISSED


def dismissed(now: datetime) -> Q:
    """Matches the tasks that would need attention if they had not been dismissed."""
    lately_dismissed = Task.objects.filter(dismissed_at__gte=now - ATTENTION_FOR).values("pk")  # for its index
    return Q(pk__in=lately_dismissed) & _troubled_ending(now) & _DISMISSED


def _troubled_ending(now: datetime) -> Q:
    lacks_result = _lately_ended_as_meant(now) & ~Q(flags__in=_HARMLESS_FLAGS)
    return _lately_ended(now) & (_lately_failed(now) | lacks_result) & _NOT_REPLACED


def _lately_failed(now: datetime) -> Q:
    return _lately_ended(now) & with_status({Status.FAILED, Status.EXPIRED})


def _lately_ended_as_meant(now: datetime) -> Q:
    return _lately_ended(now) & with_status({Status.SUCCEEDED, Status.CANCELLED})


def _lately_ended(now: datetime) -> Q:
    return Q(ended_at__gte=now - ATTENTION_FOR)


def stalled(state: ProviderState, health: Health, now: datetime) -> list[QuerySet[Task]]:
    """Finds the tasks whose next call is not coming. Few calls are made for them, so few are flagged."""
    not_flagged = ~Q(flags__gt=0) | Q(flags=Flag.START_DELAYED.value)  # said so that the index on flags is not used
    tasks = Task.objects.filter(with_status(UNFINISHED), not_flagged, provider_id=state.pk)
    planned, found = tasks.filter(due_at__isnull=False), list[QuerySet[Task]]()
    if _is_stopped(state, now, submits=False) or health.is_failing(Part.READS):
        found.append(planned.filter(phase__in=[*READ_FIRST, Phase.FOLLOWING_UP]))
    if _is_stopped(state, now, submits=True) or health.is_failing(Part.SUBMITS):
        return [*found, tasks.waiting(), planned.filter(phase=Phase.IN_DOUBT)]
    for standstill in health.standstills:
        found.append(tasks.waiting().filter(Q(workload__in=standstill.workloads) if standstill.workloads else Q()))
    return found


def all_stalled(now: datetime) -> list[QuerySet[Task]]:
    every = ProviderState.objects.select_related("provider")
    return [tasks for state in every for tasks in stalled(state, health_of(state, now), now)]


def among(kinds: list[QuerySet[Task]]) -> Q:
    """Matches the tasks of any of these queries."""
    first, *others = [tasks.values("pk") for tasks in kinds] or [Task.objects.none().values("pk")]
    return Q(pk__in=first.union(*others, all=True) if others else first)


def with_status(statuses: Collection[Status]) -> Q:
    """Matches these statuses. It is said in the negative, so that SQLite does not prefer the index on status."""
    return ~Q(status__in=[status for status in Status if status not in statuses])


def _is_stopped(state: ProviderState, now: datetime, *, submits: bool) -> bool:
    """Says whether these calls are held for long enough to matter. A brief Retry-After is not."""
    stop = state.stop(now, submits=submits)
    asked_for = (state.blocked_until or now) - (state.last_failure_at or now)
    is_brief = stop is Hold.RETRY_AFTER and asked_for <= BRIEF_WAIT and not state.backing_off_since
    return stop is not None and not is_brief
