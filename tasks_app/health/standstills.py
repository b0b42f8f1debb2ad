"""Finds where a provider's queue has stood still for too long, and what is in its way."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from django.db.models import F, Max, Min

from tasks_app.models import ProviderState, Task
from tasks_app.models.tasks import TaskQuerySet
from tasks_app.providers.account import definition_of
from tasks_app.rules import health as rules
from tasks_app.rules.admission import SINGLED_OUT_AT, Blocker
from tasks_app.rules.health import Standstill
from tasks_app.tasks import describe
from tasks_app.tasks.places import HeldPlaces
from tasks_app.tasks.workloads import Spellings

_JOBS_NAMED = 3


class _QueuePart(NamedTuple):
    """The waiting tasks of some workloads, or all of them if it names none."""

    moved_at: datetime | None
    held_by: Blocker | None = None
    spellings: tuple[str, ...] = ()


def standstills(state: ProviderState, now: datetime) -> list[Standstill]:
    """Finds the standstill of the whole queue, or else that of each workload that is held while the others go."""
    if whole := _standstill(state, _QueuePart(state.track_record.queue_moved_at), now):
        return [whole]
    if state.stop(now, submits=True):
        return []
    held = (part for part in _held_parts(state, now) if part.spellings)
    return [found for part in held if (found := _standstill(state, part, now))]


def _held_parts(state: ProviderState, now: datetime) -> Iterator[_QueuePart]:
    """Yields the tasks under each full cap, and then those of each refused workload. No task is in two parts."""
    full_caps, refused = state.admission.full_workloads, _long_refused(state, now)
    if not (full_caps or refused):
        return
    definition = definition_of(state.provider)
    spellings, places = Spellings(_waiting(state), definition), HeldPlaces(state.pk, definition, now)
    yielded: set[str] = set()
    for cap in full_caps:
        workloads = [workload for workload in spellings.workloads_under([cap]) if workload not in yielded]
        yielded.update(workloads)
        last_sent_at = places.tasks_under([cap]).aggregate(at=Max("first_sent_at"))["at"]
        yield _QueuePart(last_sent_at, Blocker.MAX_RUNNING, tuple(spellings.of(workloads)))
    for workload, part in refused.items():
        if workload not in yielded:
            yield part._replace(spellings=tuple(spellings.of([workload])))


def _long_refused(state: ProviderState, now: datetime) -> dict[str, _QueuePart]:
    """Finds the workloads that have long been refused while others were accepted."""
    long_ago = now - rules.STANDS_STILL_AFTER
    found = {}
    for workload, setback in state.admission.setbacks.items():
        blocked = setback.blocked
        if blocked is None or setback.overtaken < SINGLED_OUT_AT:
            continue
        is_still_tried = (blocked.until or now) > long_ago  # otherwise it is only waiting for its turn
        if setback.since <= long_ago and is_still_tried:
            found[workload] = _QueuePart(setback.since, blocked.by)
    return found


def _standstill(state: ProviderState, part: _QueuePart, now: datetime) -> Standstill | None:
    if part.moved_at and now - part.moved_at < rules.STANDS_STILL_AFTER:
        return None
    waiting = _waiting(state).filter(workload__in=part.spellings) if part.spellings else _waiting(state)
    first = longest_waiting(waiting)
    if not (first and first.queued_at) or now - first.queued_at < rules.STANDS_STILL_AFTER:
        return None
    by = part.held_by or _blocker_of(first)
    in_the_way = _jobs_in_the_way(state, first, now)
    running = in_the_way.count() if by in rules.WAITS_FOR_A_PLACE else 0
    since = max(first.queued_at, part.moved_at or first.queued_at)
    if now - since < rules.patience(state.track_record, by, running):
        return None
    if part.spellings and by is not Blocker.MAX_RUNNING:  # the others get places, so no job is in its way
        running = 0
    oldest = in_the_way.order_by("place_until", "pk").values_list("uid", flat=True)[: min(running, _JOBS_NAMED)]
    return Standstill(since, by, waiting.count(), part.spellings, running, tuple(oldest))


def _blocker_of(task: Task) -> Blocker | None:
    blocked = describe.blocked(task)
    return blocked.by if blocked else None


def _jobs_in_the_way(state: ProviderState, task: Task, now: datetime) -> TaskQuerySet:
    """Finds the jobs that fill the caps on the task's workload. If none is full, that is all of the provider's."""
    definition = definition_of(state.provider)
    places = HeldPlaces(state.pk, definition, now)
    full_caps = state.admission.full_among(definition.caps_on(task.workload))
    return places.tasks_under(full_caps) if full_caps else places.tasks


def longest_waiting(waiting: TaskQuerySet) -> Task | None:
    """Finds the task that joined the queue first.

    That is usually the one with the lowest id, which an index gives. Only where that is a retry, which joined later,
    are the rows searched.
    """
    # Adding 0 keeps SQLite from going through all of the provider's tasks in the order of their ids.
    lowest = waiting.aggregate(pk=Min(F("pk") + 0))["pk"]
    if lowest is None:
        return None
    first = Task.objects.with_context().filter(pk=lowest).first()
    if first and first.attempt > 1:
        return waiting.with_context().order_by("queued_at").first()
    return first


def _waiting(state: ProviderState) -> TaskQuerySet:
    """Leaves out the tasks that a budget holds, which has an alert of its own."""
    return Task.objects.filter(provider_id=state.pk).waiting().within_budgets(state.admission)
