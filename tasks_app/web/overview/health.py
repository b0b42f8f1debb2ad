"""Each provider's last few minutes, and whose the trouble is."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from django.db.models import Count, Sum

from tasks_app.models import CallTally, Provider, Task
from tasks_app.providers.account import definition_of
from tasks_app.rules.statuses import CALL_FAILURES, POLL_KINDS, UNFINISHED, Outcome
from tasks_app.rules.traffic import Hold

WINDOW_MINUTES = 5
_TROUBLING_SHARE = 0.1  # of calls
_TROUBLING_FAILURES = 3
_RECOVERED_AFTER = 30  # seconds without a failure, while answers come
THEM, US = "them", "us"
_FAILURES: dict[str, tuple[str, str]] = {
    Outcome.NOT_SENT: (US, "calls cannot be built from our definition"),
    Outcome.KEY_REJECTED: (US, "it rejects our key"),
    Outcome.REJECTED: (US, "it refuses our requests"),
    Outcome.THROTTLED: (THEM, "it is throttling us"),
    Outcome.NO_CONNECTION: (THEM, "it cannot be reached"),
    Outcome.TIMEOUT: (THEM, "calls time out"),
    Outcome.DROPPED: (THEM, "it drops connections"),
    Outcome.SERVER_ERROR: (THEM, "it answers with server errors"),
    Outcome.UNREADABLE: (THEM, "its replies cannot be read"),
}


class Verdict(NamedTuple):
    label: str
    tone: str
    icon: str
    side: str = ""  # THEM or US, if something is wrong
    why: str = ""


@dataclass
class Health:
    provider: Provider
    now: datetime
    in_flight: int = 0
    calls: int = 0
    failures: Counter[str] = field(default_factory=Counter)  # of every kind of call
    reads: int = 0
    failed_reads: int = 0
    read_seconds: float = 0
    latest_calls: int = 0  # in this minute and the one before

    @property
    def read_errors(self) -> float | None:
        return self.failed_reads / self.reads if self.reads else None

    @property
    def reply_time(self) -> float | None:
        return self.read_seconds / self.reads if self.reads else None

    @property
    def calls_a_minute(self) -> int:
        return round(self.latest_calls * 60 / (60 + self.now.second))

    @property
    def limit(self) -> float | None:
        return definition_of(self.provider).requests_per_minute

    @cached_property
    def verdict(self) -> Verdict:
        traffic = self.provider.traffic
        if traffic.reads_paused:
            why = "submits and reads are paused" if traffic.submits_paused else "reads are paused"
            return Verdict("Paused", "warn", "pause", US, why)
        if traffic.key_rejected_at:
            return Verdict("Key rejected", "bad", "key", *_FAILURES[Outcome.KEY_REJECTED])
        hold = traffic.hold(self.now, submits=False)
        if hold is Hold.BACKING_OFF:
            return Verdict("Backing off", "bad", "alert", *_FAILURES.get(traffic.last_failure, (THEM, "calls fail")))
        if hold is Hold.RETRY_AFTER:
            return Verdict("Throttled", "warn", "hourglass", THEM, "it asked us to wait")
        if self._failing():
            return Verdict("Errors", "warn", "alert", *_FAILURES[self.failures.most_common(1)[0][0]])
        if traffic.submits_paused:
            return Verdict("Paused", "warn", "pause", US, "submits are paused")
        if hold is Hold.CONCURRENCY:
            return Verdict("At our limit", "info", "sliders", US, "calls wait for max_concurrency")
        if self.limit and self.calls_a_minute >= 0.9 * self.limit:
            return Verdict("At our limit", "info", "sliders", US, "calls wait for requests_per_minute")
        return Verdict("Healthy", "good", "check-circle") if self.calls else Verdict("Idle", "neutral", "minus-circle")

    def _failing(self) -> bool:
        traffic, failed = self.provider.traffic, self.failures.total()
        good, bad = traffic.last_good_at, traffic.last_failure_at
        if good and bad and (good - bad).total_seconds() > _RECOVERED_AFTER:
            return False
        return failed >= _TROUBLING_FAILURES and failed >= _TROUBLING_SHARE * self.calls


def providers_health(now: datetime) -> list[Health]:
    """An archived provider is left out once nothing of its own is in flight."""
    providers = Provider.objects.select_related("traffic").order_by("name")
    healths = {provider.pk: Health(provider, now) for provider in providers}
    unfinished = Task.objects.filter(status__in=UNFINISHED).values_list("status", "provider_id")
    for _, provider_id, count in unfinished.annotate(n=Count("*")):
        if provider_id in healths:  # unless it was added a moment ago
            healths[provider_id].in_flight += count

    this_minute = int(now.timestamp() // 60)
    tallies = CallTally.objects.filter(minute__gt=this_minute - WINDOW_MINUTES, provider__in=list(healths))
    cells = tallies.values_list("provider_id", "minute", "kind", "outcome").annotate(n=Sum("calls"), s=Sum("seconds"))
    for provider_id, minute, kind, outcome, calls, seconds in cells:
        health = healths[provider_id]
        health.calls += calls
        health.latest_calls += calls if minute >= this_minute - 1 else 0
        # A refused submit is about one input, and says nothing of the provider.
        if outcome in _FAILURES and (kind in POLL_KINDS or outcome != Outcome.REJECTED):
            health.failures[outcome] += calls
        if kind in POLL_KINDS:
            health.reads += calls
            health.read_seconds += seconds
            health.failed_reads += calls if outcome in CALL_FAILURES else 0
    return [health for health in healths.values() if health.in_flight or not health.provider.archived_at]
