"""What is wrong at this moment."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache

from django.db.models import Count, Q, Sum

from tasks_app.models import CallTally, Provider, Station, Task, Webhook
from tasks_app.notify.alerts.kinds import (
    CAUSED_BY_OUTAGES,
    KEY_REJECTED,
    KINDS,
    POLLER_STOPPED,
    PROVIDER_FAILING,
    WEBHOOK_FAILING,
)
from tasks_app.rules.statuses import ANSWERS, POLL_KINDS, UNFINISHED, CallKind, Flag, Outcome, Status, flag_names
from tasks_app.rules.traffic import PROVIDER_FAILURES

_HOLD_WHILE_CALLS_FAIL = 120  # time for an outage to show itself, and speak for its flags
_HOLD_WHILE_SOME_READS_WORK = 60
_STILL_FAILING = timedelta(seconds=15)
_FAILED_READS = 30
_FAILURES = PROVIDER_FAILURES - {Outcome.THROTTLED}
_WEBHOOK_FAILS_FOR = timedelta(minutes=10)
_MISSING_RESULT_COUNTS_FOR = timedelta(hours=24)
_SUBMIT_MINUTES = 10
_FAILED_SUBMITS = 5
_WORDS_SHOWN = 5


@dataclass(frozen=True)
class Trouble:
    key: str
    kind: str
    provider: Provider | None = None
    subject: str = ""
    tasks: int = 0
    detail: str = ""
    longer_hold: float = 0

    @property
    def hold(self) -> float:
        return max(self.longer_hold, KINDS[self.kind].hold)


@dataclass
class Submits:
    """A provider's recent ones. Backing off is set off by reads, and there are none if nothing gets accepted."""

    failed: int = 0  # since the last minute in which one was answered
    failed_lately: int = 0  # in this minute and the one before
    answered: bool = False


def present_troubles(now: datetime) -> dict[str, Trouble]:
    """Outages come first."""
    providers = Provider.objects.select_related("traffic").in_bulk()
    submits = _recent_submits(providers, now)
    found = [*_poller(), *_providers(providers, submits, now), *_flags(providers, submits, now), *_webhooks(now)]
    return {trouble.key: trouble for trouble in found}


def _poller() -> Iterator[Trouble]:
    if not Station.objects.alive().exists():
        yield Trouble("poller", POLLER_STOPPED, tasks=_unfinished().total())


def _unfinished() -> Counter[int]:
    return Counter(dict(Task.objects.filter(status__in=UNFINISHED).values_list("provider_id").annotate(n=Count("*"))))


def _providers(providers: dict[int, Provider], submits: dict[int, Submits], now: datetime) -> Iterator[Trouble]:
    unfinished, mostly_failing = cache(_unfinished), _where_most_reads_fail(now)
    for pk, provider in providers.items():
        traffic = provider.traffic
        down = traffic.key_rejected_at or traffic.backing_off_since or submits[pk].failed >= _FAILED_SUBMITS
        limping = pk in mostly_failing and now - (traffic.last_failure_at or now) < _STILL_FAILING
        if not (down or limping) or (provider.archived_at and not unfinished()[pk]):
            continue
        # One key for both kinds, since a rejected key also makes every read fail.
        kind = KEY_REJECTED if traffic.key_rejected_at else PROVIDER_FAILING
        detail = f"Last failure: {traffic.last_failure.replace('_', ' ')}." if kind == PROVIDER_FAILING else ""
        hold = 0 if down else _HOLD_WHILE_SOME_READS_WORK
        yield Trouble(f"provider:{pk}", kind, provider, provider.name, unfinished()[pk], detail, hold)


def _where_most_reads_fail(now: datetime) -> set[int]:
    """Each read that works ends the backing off, however few of them there are."""
    recent = CallTally.objects.filter(minute__gte=now.timestamp() // 60 - 1, kind__in=POLL_KINDS)
    counts = recent.values_list("provider_id").annotate(
        failed=Sum("calls", filter=Q(outcome__in=_FAILURES), default=0), made=Sum("calls")
    )
    return {provider_id for provider_id, failed, made in counts if failed >= _FAILED_READS and 2 * failed > made}


def _recent_submits(providers: dict[int, Provider], now: datetime) -> dict[int, Submits]:
    this_minute, found = now.timestamp() // 60, {pk: Submits() for pk in providers}
    recent = CallTally.objects.filter(minute__gt=this_minute - _SUBMIT_MINUTES, kind=CallKind.SUBMIT)
    minutes = recent.values_list("provider_id", "minute").annotate(
        failed=Sum("calls", filter=Q(outcome__in=_FAILURES), default=0),
        answered=Sum("calls", filter=Q(outcome__in=ANSWERS | {Outcome.REJECTED}), default=0),
    )
    for provider_id, minute, failed, answered in minutes.order_by("-minute"):
        if submits := found.get(provider_id):
            resumed_at = providers[provider_id].traffic.resumed_at
            submits.answered |= bool(answered or (resumed_at and resumed_at.timestamp() // 60 >= minute))
            submits.failed += 0 if submits.answered else failed
            submits.failed_lately += failed if minute >= this_minute - 1 else 0
    return found


def _flags(providers: dict[int, Provider], submits: dict[int, Submits], now: datetime) -> Iterator[Trouble]:
    # Only `flags` is in the WHERE clause, so that its index is the one used.
    current = Q(resubmitted_as=None) & (
        Q(status__in=UNFINISHED) | Q(status=Status.SUCCEEDED, ended_at__gte=now - _MISSING_RESULT_COUNTS_FOR)
    )
    cells = Task.objects.filter(flags__gt=0).values_list("flags", "status", "provider_id")
    counts: dict[tuple[int, str], int] = defaultdict(int)
    for flags, _, provider_id, count in cells.annotate(n=Count("pk", filter=current)):
        for name in flag_names(flags & ~Flag.START_DELAYED.value):
            counts[provider_id, name] += count
    for (provider_id, name), count in counts.items():
        if count and (provider := providers.get(provider_id)):
            detail = _unknown_words(provider) if name == "unknown_status" else ""
            shaky = bool(provider.traffic.streak_started_at) or submits[provider_id].failed_lately >= _FAILED_SUBMITS
            hold = _HOLD_WHILE_CALLS_FAIL if shaky and name in CAUSED_BY_OUTAGES else 0
            yield Trouble(f"{name}:{provider_id}", name, provider, provider.name, count, detail, hold)


def _unknown_words(provider: Provider) -> str:
    flagged = Task.objects.flagged(Flag.UNKNOWN_STATUS)
    found = flagged.values_list("provider_id", "raw_status").annotate(n=Count("*")).order_by("-n", "raw_status")
    # A chat would take some characters for markup or a mention.
    words = [re.sub(r"[^\w -]", "·", word or "")[:40] for owner, word, _ in found if owner == provider.pk]
    more = f" and {len(words) - _WORDS_SHOWN} more" if len(words) > _WORDS_SHOWN else ""
    return f"It says {', '.join(f'“{word}”' for word in words[:_WORDS_SHOWN])}{more}." if words else ""


def _webhooks(now: datetime) -> Iterator[Trouble]:
    for webhook in Webhook.objects.filter(paused=False, failing_since__lte=now - _WEBHOOK_FAILS_FOR):
        yield Trouble(f"webhook:{webhook.pk}", WEBHOOK_FAILING, subject=webhook.name)
