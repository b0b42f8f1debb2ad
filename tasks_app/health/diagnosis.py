"""Gathers the facts that `rules.health` judges. Most are looked up only where the record shows trouble."""

from datetime import datetime
from typing import Any

from django.db.models import Count, F, Min

from tasks_app.health.standstills import standstills
from tasks_app.models import ProviderState, Task
from tasks_app.models.tasks import TaskQuerySet
from tasks_app.rules import health as rules
from tasks_app.rules.admission import SINGLED_OUT_AT, Blocker
from tasks_app.rules.health import Facts, Health
from tasks_app.rules.phase import Phase
from tasks_app.rules.statuses import UNFINISHED, Flag
from tasks_app.tasks.provider_health import has_waited_since


def health_of(state: ProviderState, now: datetime) -> Health:
    is_busy = _is_busy(state)
    facts = Facts(
        now=now,
        record=state.track_record,
        last_good_read_at=state.last_good_at,
        is_backing_off=state.backing_off_since is not None,
        submits_paused=state.submits_paused,
        reads_paused=state.reads_paused,
        standstills=tuple(standstills(state, now)),
        is_busy=is_busy,
        runs_our_jobs=is_busy and Task.objects.filter(provider_id=state.pk).running_jobs(now).exists(),
        submits_are_wanted=_submits_are_wanted(state, now),
        **_about_reads(state),
        **_about_lone_reads(state, now),
        **_about_jobs(state, now),
    )
    return rules.judge(facts)


def _is_busy(state: ProviderState) -> bool:
    """Says whether tasks wait because the provider refuses them as too many. A workload singled out does not count."""
    setbacks = (it for it in state.admission.setbacks.values() if it.overtaken < SINGLED_OUT_AT)
    is_refusing = any(setback.refused_by is Blocker.PROVIDER_BUSY for setback in setbacks)
    waiting = Task.objects.filter(provider_id=state.pk).waiting()
    return is_refusing and waiting.within_budgets(state.admission).exists()


def _submits_are_wanted(state: ProviderState, now: datetime) -> bool:
    """Says whether tasks still wait for submits that failed a while ago.

    Behind our own cap or budget no submit is tried, and so none could show a recovery.
    """
    streak = state.track_record.submits
    if not streak or state.admission.limited_by in (Blocker.MAX_RUNNING, Blocker.BUDGET):
        return False
    lapsed_at = rules.lapses_at(streak.latest.at)
    return now > lapsed_at and has_waited_since(state, lapsed_at)


def _about_reads(state: ProviderState) -> dict[str, Any]:
    streaks = filter(None, (state.track_record.reads, state.track_record.wrong_reads))
    failing = [pk for streak in streaks for pk in (*streak.tasks, *streak.suspects)]
    if not failing:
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


def _watched(state: ProviderState) -> TaskQuerySet:
    return Task.objects.filter(provider_id=state.pk, phase=Phase.WATCHING, due_at__isnull=False)
