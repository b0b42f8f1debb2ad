"""Gathers the facts that `rules.health` judges. Most are looked up only where the record shows trouble."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import Count, F, Max, Min

from tasks_app.engine.health import has_waited_since
from tasks_app.engine.standing import blocked
from tasks_app.models import Task, Traffic
from tasks_app.models.tasks import TaskQuerySet
from tasks_app.providers.account import definition_of
from tasks_app.rules import health as rules
from tasks_app.rules.admission import SINGLED_OUT_AT, Blocker
from tasks_app.rules.health import Facts, Health, Standstill
from tasks_app.rules.phase import Phase
from tasks_app.rules.statuses import UNFINISHED, Flag

_JOBS_NAMED = 3


class _Line(NamedTuple):
    """Some of a queue's waiting tasks, or all."""

    moved_at: datetime | None
    held_by: Blocker | None = None
    workloads: tuple[str, ...] = ()


def health_of(traffic: Traffic, now: datetime) -> Health:
    is_busy = _is_busy(traffic)
    facts = Facts(
        now=now,
        record=traffic.track_record,
        last_good_read_at=traffic.last_good_at,
        is_backing_off=traffic.backing_off_since is not None,
        submits_paused=traffic.submits_paused,
        reads_paused=traffic.reads_paused,
        standstills=tuple(_standstills(traffic, now)),
        is_busy=is_busy,
        runs_our_jobs=is_busy and _places(traffic, set(), now).exclude(provider_task_id="").exists(),
        submits_are_wanted=_submits_are_wanted(traffic, now),
        **_about_reads(traffic),
        **_about_lone_reads(traffic, now),
        **_about_jobs(traffic, now),
    )
    return rules.judge(facts)


def _is_busy(traffic: Traffic) -> bool:
    refused = (line for line in traffic.admission.lines.values() if line.overtaken < SINGLED_OUT_AT)
    return any(line.refused_by is Blocker.PROVIDER_BUSY for line in refused) and _waiting(traffic).exists()


def _submits_are_wanted(traffic: Traffic, now: datetime) -> bool:
    """Behind our own cap no submit is tried, and so none could show a recovery."""
    streak = traffic.track_record.submits
    if not streak or traffic.admission.limited_by is Blocker.MAX_RUNNING:
        return False
    return now > (lapsed_at := rules.lapses_at(streak.latest.at)) and has_waited_since(traffic, lapsed_at)


def _about_reads(traffic: Traffic) -> dict[str, Any]:
    streaks = filter(None, (traffic.track_record.reads, traffic.track_record.wrong_reads))
    if not (failing := [pk for streak in streaks for pk in (*streak.tasks, *streak.suspects)]):
        return {}
    states = Task.objects.filter(pk__in=failing).values_list("status", "due_at")
    return {
        "reads_are_wanted": any(status in UNFINISHED and due_at for status, due_at in states),
        "others_are_unread": _watched(traffic).filter(failed_reads=0).exists(),
    }


def _about_lone_reads(traffic: Traffic, now: datetime) -> dict[str, Any]:
    if not rules.lone_read_failure(traffic.track_record, now):
        return {}
    flagged = Task.objects.flagged(Flag.READ_FAILING).filter(failing_since__lte=now - rules.OUTAGE_AFTER)
    rows = flagged.values_list("provider_id", "phase").annotate(Count("pk"), Min("failing_since"))
    for provider_id, phase, count, since in rows:
        if (provider_id, phase) == (traffic.pk, Phase.WATCHING):
            return {"watched": _watched(traffic).count(), "unreadable": count, "unreadable_since": since}
    return {}


def _about_jobs(traffic: Traffic, now: datetime) -> dict[str, Any]:
    if not (failed := rules.failed_jobs(traffic.track_record)):
        return {}
    running = Task.objects.filter(provider_id=traffic.pk).holding_places(now)
    # Jobs that fail at once end first, so a batch's first endings can all be failures though most of it is fine.
    longest = max(ending.at - ending.accepted_at for ending in failed)
    as_new = running.filter(accepted_at__gte=min(ending.accepted_at for ending in failed))
    return {
        "jobs_are_running": running.filter(accepted_at__lte=rules.lapses_at(failed[-1].at)).exists(),
        "survivors": as_new.filter(unfinished_at__gt=F("accepted_at") + longest)[: rules.MOST_JOBS_JUDGED].count(),
    }


def _standstills(traffic: Traffic, now: datetime) -> list[Standstill]:
    """Of the whole queue, or else of each workload that is held while the others go."""
    if whole := _standstill(traffic, _Line(traffic.track_record.queue_moved_at), now):
        return [whole]
    if traffic.stop(now, submits=True):
        return []
    held = (line for line in _held_lines(traffic, now) if line.workloads)
    return [found for line in held if (found := _standstill(traffic, line, now))]


def _held_lines(traffic: Traffic, now: datetime) -> Iterator[_Line]:
    definition, admission = definition_of(traffic.provider), traffic.admission
    long_ago = now - rules.STANDS_STILL_AFTER
    # One that has not been tried for long is only waiting for its turn.
    refused = {
        key: _Line(line.since, held.by)
        for key, line in admission.lines.items()
        if (held := line.blocked) and line.overtaken >= SINGLED_OUT_AT and line.since <= long_ago < (held.until or now)
    }
    if not (refused or admission.full_workloads):
        return
    spellings = _spellings(_waiting(traffic))
    for cap in admission.full_workloads:
        capped = tuple(it for it in spellings if cap in definition.caps_on(it))
        spellings = [it for it in spellings if cap not in definition.caps_on(it)]
        last_sent_at = _places(traffic, {cap}, now).aggregate(at=Max("first_sent_at"))["at"]
        yield _Line(last_sent_at, Blocker.MAX_RUNNING, capped)
    for key, waiting in refused.items():
        yield waiting._replace(workloads=tuple(it for it in spellings if definition.workload_key(it) == key))


def _standstill(traffic: Traffic, line: _Line, now: datetime) -> Standstill | None:
    if line.moved_at and now - line.moved_at < rules.STANDS_STILL_AFTER:
        return None
    waiting = _waiting(traffic).filter(workload__in=line.workloads) if line.workloads else _waiting(traffic)
    first = longest_waiting(waiting)
    if not (first and first.queued_at) or now - first.queued_at < rules.STANDS_STILL_AFTER:
        return None
    by = line.held_by or (held.by if (held := blocked(first)) else None)
    full_caps = set(definition_of(traffic.provider).caps_on(first.workload)) & set(traffic.admission.full_workloads)
    places = _places(traffic, full_caps, now)
    running = places.count() if by in rules.WAITS_FOR_A_PLACE else 0
    since = max(first.queued_at, line.moved_at or first.queued_at)
    if now - since < rules.patience(traffic.track_record, by, running):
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


def _watched(traffic: Traffic) -> TaskQuerySet:
    return Task.objects.filter(provider_id=traffic.pk, phase=Phase.WATCHING, due_at__isnull=False)


def _waiting(traffic: Traffic) -> TaskQuerySet:
    return Task.objects.filter(provider_id=traffic.pk).waiting()


def _places(traffic: Traffic, caps: set[str], now: datetime) -> TaskQuerySet:
    """The jobs that count against these keys of `workload_max_running`. With none, all of the provider's."""
    places = Task.objects.filter(provider_id=traffic.pk).holding_places(now)
    if not caps:
        return places
    definition = definition_of(traffic.provider)
    return places.filter(workload__in=[it for it in _spellings(places) if caps.intersection(definition.caps_on(it))])


def _spellings(tasks: TaskQuerySet) -> list[str]:
    return list(tasks.order_by().values_list("workload", flat=True).distinct())
