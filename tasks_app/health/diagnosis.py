"""Gathers the facts that `rules.health` judges. Most are looked up only where the record shows trouble."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import Count, F, Max, Min

from tasks_app.models import ProviderState, Task
from tasks_app.models.tasks import TaskQuerySet
from tasks_app.providers.account import definition_of
from tasks_app.rules import health as rules
from tasks_app.rules.admission import SINGLED_OUT_AT, Blocker
from tasks_app.rules.health import Facts, Health, Standstill
from tasks_app.rules.phase import Phase
from tasks_app.rules.statuses import UNFINISHED, Flag
from tasks_app.tasks.describe import blocked
from tasks_app.tasks.provider_health import has_waited_since

_JOBS_NAMED = 3


class _Line(NamedTuple):
    """Some of a queue's waiting tasks, or all."""

    moved_at: datetime | None
    held_by: Blocker | None = None
    workloads: tuple[str, ...] = ()


def health_of(state: ProviderState, now: datetime) -> Health:
    is_busy = _is_busy(state)
    facts = Facts(
        now=now,
        record=state.track_record,
        last_good_read_at=state.last_good_at,
        is_backing_off=state.backing_off_since is not None,
        submits_paused=state.submits_paused,
        reads_paused=state.reads_paused,
        standstills=tuple(_standstills(state, now)),
        is_busy=is_busy,
        runs_our_jobs=is_busy and _places(state, set(), now).exclude(provider_task_id="").exists(),
        submits_are_wanted=_submits_are_wanted(state, now),
        **_about_reads(state),
        **_about_lone_reads(state, now),
        **_about_jobs(state, now),
    )
    return rules.judge(facts)


def _is_busy(state: ProviderState) -> bool:
    refused = (line for line in state.admission.lines.values() if line.overtaken < SINGLED_OUT_AT)
    return any(line.refused_by is Blocker.PROVIDER_BUSY for line in refused) and _waiting(state).exists()


def _submits_are_wanted(state: ProviderState, now: datetime) -> bool:
    """Behind our own cap no submit is tried, and so none could show a recovery."""
    streak = state.track_record.submits
    if not streak or state.admission.limited_by is Blocker.MAX_RUNNING:
        return False
    return now > (lapsed_at := rules.lapses_at(streak.latest.at)) and has_waited_since(state, lapsed_at)


def _about_reads(state: ProviderState) -> dict[str, Any]:
    streaks = filter(None, (state.track_record.reads, state.track_record.wrong_reads))
    if not (failing := [pk for streak in streaks for pk in (*streak.tasks, *streak.suspects)]):
        return {}
    states = Task.objects.filter(pk__in=failing).values_list("status", "due_at")
    return {
        "reads_are_wanted": any(status in UNFINISHED and due_at for status, due_at in states),
        "others_are_unread": _watched(state).filter(failed_reads=0).exists(),
    }


def _about_lone_reads(state: ProviderState, now: datetime) -> dict[str, Any]:
    if not rules.lone_read_failure(state.track_record, now):
        return {}
    flagged = Task.objects.flagged(Flag.READ_FAILING).filter(failing_since__lte=now - rules.OUTAGE_AFTER)
    rows = flagged.values_list("provider_id", "phase").annotate(Count("pk"), Min("failing_since"))
    for provider_id, phase, count, since in rows:
        if (provider_id, phase) == (state.pk, Phase.WATCHING):
            return {"watched": _watched(state).count(), "unreadable": count, "unreadable_since": since}
    return {}


def _about_jobs(state: ProviderState, now: datetime) -> dict[str, Any]:
    if not (failed := rules.failed_jobs(state.track_record)):
        return {}
    running = Task.objects.filter(provider_id=state.pk).holding_places(now)
    # Jobs that fail at once end first, so a batch's first endings can all be failures though most of it is fine.
    longest = max(ending.at - ending.accepted_at for ending in failed)
    as_new = running.filter(accepted_at__gte=min(ending.accepted_at for ending in failed))
    return {
        "jobs_are_running": running.filter(accepted_at__lte=rules.lapses_at(failed[-1].at)).exists(),
        "survivors": as_new.filter(unfinished_at__gt=F("accepted_at") + longest)[: rules.MOST_JOBS_JUDGED].count(),
    }


def _standstills(state: ProviderState, now: datetime) -> list[Standstill]:
    """Of the whole queue, or else of each workload that is held while the others go."""
    if whole := _standstill(state, _Line(state.track_record.queue_moved_at), now):
        return [whole]
    if state.stop(now, submits=True):
        return []
    held = (line for line in _held_lines(state, now) if line.workloads)
    return [found for line in held if (found := _standstill(state, line, now))]


def _held_lines(state: ProviderState, now: datetime) -> Iterator[_Line]:
    definition, admission = definition_of(state.provider), state.admission
    long_ago = now - rules.STANDS_STILL_AFTER
    # One that has not been tried for long is only waiting for its turn.
    refused = {
        key: _Line(line.since, held.by)
        for key, line in admission.lines.items()
        if (held := line.blocked) and line.overtaken >= SINGLED_OUT_AT and line.since <= long_ago < (held.until or now)
    }
    if not (refused or admission.full_workloads):
        return
    spellings = _spellings(_waiting(state))
    for cap in admission.full_workloads:
        capped = tuple(it for it in spellings if cap in definition.caps_on(it))
        spellings = [it for it in spellings if cap not in definition.caps_on(it)]
        last_sent_at = _places(state, {cap}, now).aggregate(at=Max("first_sent_at"))["at"]
        yield _Line(last_sent_at, Blocker.MAX_RUNNING, capped)
    for key, waiting in refused.items():
        yield waiting._replace(workloads=tuple(it for it in spellings if definition.workload_key(it) == key))


def _standstill(state: ProviderState, line: _Line, now: datetime) -> Standstill | None:
    if line.moved_at and now - line.moved_at < rules.STANDS_STILL_AFTER:
        return None
    waiting = _waiting(state).filter(workload__in=line.workloads) if line.workloads else _waiting(state)
    first = longest_waiting(waiting)
    if not (first and first.queued_at) or now - first.queued_at < rules.STANDS_STILL_AFTER:
        return None
    by = line.held_by or (held.by if (held := blocked(first)) else None)
    full_caps = set(definition_of(state.provider).caps_on(first.workload)) & set(state.admission.full_workloads)
    places = _places(state, full_caps, now)
    running = places.count() if by in rules.WAITS_FOR_A_PLACE else 0
    since = max(first.queued_at, line.moved_at or first.queued_at)
    if now - since < rules.patience(state.track_record, by, running):
        return None
    if line.workloads and by is not Blocker.MAX_RUNNING:  # the others get places, so no job is in its way
        running = 0
    oldest = places.order_by("place_until", "pk").values_list("uid", flat=True)[: min(running, _JOBS_NAMED)]
    return Standstill(since, by, waiting.count(), line.workloads, running, tuple(oldest))


def longest_waiting(waiting: TaskQuerySet) -> Task | None:
    """The lowest id comes from an index. Only where that is a retry, which joined later, are the rows searched."""
    # Adding 0 keeps SQLite from going through all of the provider's tasks in the order of their ids.
    if (lowest := waiting.aggregate(pk=Min(F("pk") + 0))["pk"]) is None:
        return None
    first = Task.objects.with_context().filter(pk=lowest).first()
    return waiting.with_context().order_by("queued_at").first() if first and first.attempt > 1 else first


def _watched(state: ProviderState) -> TaskQuerySet:
    return Task.objects.filter(provider_id=state.pk, phase=Phase.WATCHING, due_at__isnull=False)


def _waiting(state: ProviderState) -> TaskQuerySet:
    return Task.objects.filter(provider_id=state.pk).waiting()


def _places(state: ProviderState, caps: set[str], now: datetime) -> TaskQuerySet:
    """The jobs that count against these keys of `workload_max_running`. With none, all of the provider's."""
    places = Task.objects.filter(provider_id=state.pk).holding_places(now)
    if not caps:
        return places
    definition = definition_of(state.provider)
    return places.filter(workload__in=[it for it in _spellings(places) if caps.intersection(definition.caps_on(it))])


def _spellings(tasks: TaskQuerySet) -> list[str]:
    return list(tasks.order_by().values_list("workload", flat=True).distinct())
