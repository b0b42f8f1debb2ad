"""Conditions on tasks that the overview counts by and the list filters by, each written so that it uses an index."""

from collections.abc import Collection
from datetime import datetime, timedelta

from django.db.models import Func, Q, Value
from django.db.models.functions import Lower, Trim
from django.db.models.lookups import Exact

from tasks_app.models import Task, Traffic, clock
from tasks_app.rules.phase import Phase
from tasks_app.rules.statuses import UNFINISHED, Flag, Status
from tasks_app.rules.traffic import Hold

ATTENTION_FOR = timedelta(hours=24)  # how long a bad ending stays on the overview
_COMMON = 50_000  # tasks; past this, going through them in their own order is quicker than listing every match
_BRIEF_WAIT = timedelta(seconds=30)  # a shorter Retry-After is over before anyone could act
_TO_SEND = Q(phase=Phase.WAITING) | Q(phase=Phase.IN_DOUBT, due_at__isnull=False)
_TO_READ = Q(due_at__isnull=False) & ~Q(phase__in=[Phase.WAITING, Phase.IN_DOUBT])


def needing_attention() -> Q:
    """In doubt, stalled, or ended badly within the last day; and not yet replaced by a resubmit."""
    now = clock.now()
    unfinished = Task.objects.filter(with_status(UNFINISHED))
    recent = Task.objects.filter(ended_at__gte=now - ATTENTION_FOR)
    first, *others = (
        tasks.values("pk")
        for tasks in (
            unfinished.filter(flags__gt=0).exclude(flags=Flag.START_DELAYED),
            recent.filter(with_status({Status.FAILED, Status.EXPIRED})),
            recent.filter(flags=Flag.RESULT_MISSING, status=Status.SUCCEEDED),
            *(unfinished.filter(_TO_SEND if submits else _TO_READ, provider_id=pk) for pk, submits in _stalled(now)),
        )
    )
    return Q(pk__in=first.union(*others, all=True)) & ~Q(resubmitted_as__isnull=False)


def _stalled(now: datetime) -> list[tuple[int, bool]]:
    """The providers' lanes in which nothing moves. Few calls are made there, so few of their tasks are flagged."""
    return [
        (traffic.pk, submits)
        for traffic in Traffic.objects.all()
        for submits in (True, False)
        if traffic.key_rejected_at or traffic.backing_off_since or _stopped_for_long(traffic, submits, now)
    ]


def _stopped_for_long(traffic: Traffic, submits: bool, now: datetime) -> bool:
    stop = traffic.stop(now, submits=submits)
    asked_for = (traffic.blocked_until or now) - (traffic.last_failure_at or now)
    return stop is Hold.PAUSED or (stop is Hold.RETRY_AFTER and asked_for > _BRIEF_WAIT)


def with_status(statuses: Collection[Status]) -> Q:
    """Said in the negative, so that SQLite does not prefer the index on status to a far narrower one."""
    return ~Q(status__in=[status for status in Status if status not in statuses])


def comparable(text: str | Value) -> Func:
    """Words and codes are the same whatever their case and outer spaces."""
    return Lower(Trim(text))


def saying(field: str, text: str) -> Q:
    return Q(Exact(comparable(field), comparable(Value(text))))


def with_error_code(code: str) -> Q:
    return saying("error_code", code) & Q(error_code__gt="")  # the condition of its index


def with_raw_status(word: str) -> Q:
    """Only the words of ended attempts have an index, which spares the poller. The rest are found by their status."""
    said = Task.objects.filter(saying("raw_status", word)).values("pk")
    ended = said.filter(ended_at__isnull=False)
    if ended[:_COMMON].count() == _COMMON:
        return saying("raw_status", word)
    return Q(pk__in=ended.union(said.filter(status__in=UNFINISHED), all=True))
