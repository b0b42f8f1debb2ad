"""Each provider's row on the overview: its last few minutes, and what its health comes to for the reader."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from django.db.models import Sum
from django.urls import reverse

from tasks_app.common.durations import spoken
from tasks_app.health import budget_use
from tasks_app.health.diagnosis import health_of
from tasks_app.health.in_flight import InFlight
from tasks_app.models import CallTally, Provider
from tasks_app.providers.account import definition_of
from tasks_app.rules import healthwords
from tasks_app.rules.admission import Blocker
from tasks_app.rules.health import Fault, Health, Part, Standstill
from tasks_app.rules.ratelimit import Hold
from tasks_app.rules.statuses import CALL_FAILURES, POLL_KINDS, UNFINISHED, CallKind, Outcome, Status
from tasks_app.web.tasklist.links import tasks_url

WINDOW_MINUTES = 5
THEM, US = "them", "us"
_TONES = ("bad", "warn", "info")
_OUR_FAILURES = (Outcome.NOT_SENT, Outcome.KEY_REJECTED, Outcome.REJECTED)
_OUR_BLOCKERS = (None, Blocker.PAUSED, Blocker.RATE_LIMIT, Blocker.CONCURRENCY, Blocker.KEY_REJECTED, Blocker.NO_CREDIT)


class Link(NamedTuple):
    text: str
    url: str


class Verdict(NamedTuple):
    label: str
    tone: str
    icon: str
    side: str = ""  # THEM or US, if something is wrong
    why: str = ""
    since: datetime | None = None
    link: Link | None = None  # to the tasks that it is about
    offers_pause: bool = False


@dataclass
class ProviderRow:
    provider: Provider
    now: datetime
    in_flight: int = 0
    calls: int = 0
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
    def list_problem(self) -> str:
        return self.provider.state.listing.problem if self.in_flight else ""

    @property
    def calls_a_minute(self) -> int:
        return round(self.latest_calls * 60 / (60 + self.now.second))

    @property
    def limit(self) -> float | None:
        return definition_of(self.provider).requests_per_minute

    @cached_property
    def health(self) -> Health:
        return health_of(self.provider.state, self.now)

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """All that is wrong, the worst first. If nothing is, the one state that it is in."""
        found = [*self._faults(), *self._jobs(), *map(self._standstill, self.health.standstills), *self._pauses()]
        found += self._budget()
        return sorted(found, key=lambda verdict: _TONES.index(verdict.tone)) or [self._limit() or self._all_well()]

    @property
    def verdict(self) -> Verdict:
        return self.verdicts[0]

    def _faults(self) -> Iterator[Verdict]:
        for fault, why in healthwords.grouped(self.health.faults):
            side = US if fault.failure.outcome in _OUR_FAILURES else THEM
            since = fault.since if fault.is_outage or fault.share is None else None
            yield Verdict(*self._label_tone_and_icon(fault), side, why, since, self._in_flight())

    def _label_tone_and_icon(self, fault: Fault) -> tuple[str, str, str]:
        if fault.failure.is_for_credit:
            return "Out of credit", "bad", "coin"
        if fault.failure.is_about_the_account:
            return "Key rejected", "bad", "key"
        if fault.failure.outcome is Outcome.THROTTLED:
            return "Throttled", "bad" if fault.is_outage else "warn", "hourglass"
        if fault.part is Part.READS and self.provider.state.backing_off_since:
            return "Backing off", "bad", "alert"
        return ("Failing", "bad", "alert") if fault.is_outage else ("Errors", "warn", "alert")

    def _jobs(self) -> Iterator[Verdict]:
        if jobs := self.health.jobs:
            link = Link("See why", tasks_url(provider=self.provider.name, status="failed,expired"))
            why, may_pause = healthwords.of_jobs(jobs), not self.provider.state.submits_paused
            yield Verdict("Jobs failing", "bad", "x-circle", THEM, why, None, link, offers_pause=may_pause)

    def _standstill(self, standstill: Standstill) -> Verdict:
        name = self.provider.name
        whole_minutes = (self.now - standstill.since).total_seconds() // 60
        still_for = spoken(whole_minutes * 60)
        which = "some workloads have" if standstill.workloads else "the queue has"
        why = f"{which} not moved for {still_for}, because {healthwords.of_standstill(standstill)}"
        link = Link(f"{standstill.waiting:,} waiting", tasks_url(provider=name, attention="stalled", status="pending"))
        if standstill.running:
            link = Link("See the jobs", tasks_url(provider=name, status=f"{Status.QUEUED},{Status.RUNNING}"))
        side = US if standstill.by in _OUR_BLOCKERS else THEM
        if standstill.by is Blocker.PAUSED:
            return Verdict("Paused", "warn", "pause", side, why, None, link)
        return Verdict("Standing still", "warn", "hourglass", side, why, None, link)

    def _pauses(self) -> Iterator[Verdict]:
        state = self.provider.state
        is_told = any(standstill.by is Blocker.PAUSED for standstill in self.health.standstills)
        states = {"submits": state.submits_paused and not is_told, "reads": state.reads_paused}
        if paused := " and ".join(calls for calls, is_paused in states.items() if is_paused):
            link = None if self.health.faults else self._in_flight()
            yield Verdict("Paused", "warn", "pause", US, f"{paused} are paused", None, link)

    def _budget(self) -> Iterator[Verdict]:
        use = budget_use.of_provider(self.provider, self.now)
        if use and (use.is_reached or use.unpriced):
            why = ", and ".join(filter(None, [f"its budget is at {use.usage}", use.trouble]))
            link = Link("See the queue", reverse("queue", args=[self.provider.name]))
            yield Verdict("Budget reached" if use.is_reached else "Price missing", "warn", "coin", US, why, None, link)

    def _limit(self) -> Verdict | None:
        hold, link = self.provider.state.hold(self.now, submits=False), self._in_flight()
        if hold is Hold.RETRY_AFTER:
            return Verdict("Throttled", "warn", "hourglass", THEM, "it asked us to wait", None, link)
        if hold is Hold.BACKING_OFF:
            return Verdict("Backing off", "bad", "alert", THEM, "reads fail", None, link)
        if self.health.throttles_submits:
            why = "it refuses submits as too many, though it runs no job of ours"
            return Verdict("Throttled", "warn", "hourglass", THEM, why, None, link)
        if hold is Hold.CONCURRENCY:
            return Verdict("At our limit", "info", "sliders", US, "calls wait for max_concurrency", None, link)
        if self.limit and self.calls_a_minute >= 0.9 * self.limit:
            return Verdict("At our limit", "info", "sliders", US, "calls wait for requests_per_minute", None, link)
        if self.health.is_full:
            return Verdict("Full", "info", "hourglass", why="it takes no more work for now, so the rest wait")
        return None

    def _all_well(self) -> Verdict:
        if self.calls or self.in_flight:
            return Verdict("Healthy", "good", "check-circle")
        return Verdict("Idle", "neutral", "minus-circle")

    def _in_flight(self) -> Link | None:
        url = tasks_url(provider=self.provider.name, status=",".join(sorted(UNFINISHED)))
        return Link(f"{healthwords.counted(self.in_flight)} in flight", url) if self.in_flight else None


def troubles(rows: list[ProviderRow]) -> list[tuple[Provider, Verdict]]:
    """Lists what is wrong at every provider, the worst first."""
    found = [(row.provider, verdict) for row in rows for verdict in row.verdicts if verdict.side]
    return sorted(found, key=lambda trouble: _TONES.index(trouble[1].tone))


def providers_health(now: datetime) -> list[ProviderRow]:
    """Makes the row of each provider that is in use."""
    in_flight = InFlight()
    providers = filter(in_flight.is_in_use, Provider.objects.select_related("state").order_by("name"))
    healths = {provider.pk: ProviderRow(provider, now, in_flight.at(provider)) for provider in providers}

    this_minute = CallTally.minute_of(now)
    window = (this_minute - WINDOW_MINUTES + 1, this_minute)  # later ones are from before the clock stepped back
    tallies = CallTally.objects.filter(minute__range=window, provider__in=list(healths))
    cells = tallies.values_list("provider_id", "minute", "kind", "outcome").annotate(n=Sum("calls"), s=Sum("seconds"))
    for provider_id, minute, kind, outcome, calls, seconds in cells:
        health = healths[provider_id]
        health.calls += calls
        health.latest_calls += calls if minute >= this_minute - 1 else 0
        # A list that fails is no error of a read: each task is then read by itself.
        if kind in POLL_KINDS or (kind == CallKind.LIST and outcome not in CALL_FAILURES):
            health.reads += calls
            health.read_seconds += seconds
            health.failed_reads += calls if outcome in CALL_FAILURES else 0
    return list(healths.values())
