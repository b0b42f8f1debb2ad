"""What is wrong at this moment."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from django.db.models import Count

from tasks_app.background.jobs import lately_given_up
from tasks_app.common.errors import Shortage
from tasks_app.health import attention, budget_use, shortages
from tasks_app.health.budget_use import BudgetUse
from tasks_app.health.diagnosis import health_of
from tasks_app.health.in_flight import InFlight
from tasks_app.models import Provider, Task, Token, Webhook, Worker
from tasks_app.models.alerts import TOKEN_KEY
from tasks_app.notify.alerts.kinds import (
    BACKGROUND_WORK_FAILED,
    BUDGET_NEARLY_USED,
    BUDGET_REACHED,
    CAUSED_BY_OUTAGES,
    JOBS_FAILING,
    KEY_REJECTED,
    KINDS,
    NO_PRICE,
    NO_ROOM,
    OUT_OF_CREDIT,
    POLLER_STOPPED,
    PROVIDER_FAILING,
    QUEUE_STALLED,
    STORAGE_NOT_SHARED,
    WEBHOOK_FAILING,
    WEBHOOK_STOPPED,
)
from tasks_app.rules import healthwords
from tasks_app.rules.admission import Blocker
from tasks_app.rules.health import Fault, Health, Standstill
from tasks_app.rules.healthwords import counted
from tasks_app.rules.statuses import Flag, flag_names
from tasks_app.storage import machines
from tasks_app.tasks import lost_submits

_PENDING_WHILE_CALLS_FAIL = 120  # time for an outage to show itself, and inhibit the alerts about its flags
_PENDING_FOR_THE_STORAGE = 2 * machines.REPORT_EVERY  # so that one failed try pages nobody
_PENDING_FOR_PRICES = 60  # time for new prices to reach the waiting tasks
_WEBHOOK_FAILS_FOR = timedelta(minutes=10)
_WORDS_SHOWN = 5
_LONGEST_SUBJECT = 64
_REMEDIES: dict[Blocker | None, str] = {
    Blocker.PAUSED: "Resume them on the overview.",
    Blocker.NO_CREDIT: "Top up the account.",
    Blocker.KEY_REJECTED: "Check what the key may do.",
    Blocker.SUBMITS_IN_DOUBT: "Once the provider works, have the next one tried from the overview.",
}


@dataclass(frozen=True)
class Condition:
    """Something that is wrong now. It becomes an alert once it has lasted for `pending_for` seconds."""

    key: str  # at most one alert is open for each
    kind: str
    provider: Provider | None = None
    subject: str = ""
    tasks: int = 0
    detail: str = ""
    least_pending_for: float = 0
    variant: str = ""
    page: str = ""
    since: datetime | None = None  # if it began well before it could be detected
    is_confirmed: bool = True  # else it only keeps an open alert from closing

    @property
    def pending_for(self) -> float:
        return max(self.least_pending_for, KINDS[self.kind].pending_for)


def current_conditions(now: datetime) -> dict[str, Condition]:
    """Returns each condition by its key. Outages come first, so that they can inhibit what they cause."""
    providers = Provider.objects.select_related("state").in_bulk()
    healths = {provider: health_of(provider.state, now) for provider in providers.values()}
    poller = list(_poller())
    no_room = list(_no_room())
    found = [*poller, *no_room, *_providers(healths, has_poller=not poller, has_room=not no_room)]
    found += [*_flags(healths, now), *_webhooks(now), *_background_work(), *_storage_not_shared()]
    found += _budgets(providers.values(), now)
    return {condition.key: condition for condition in found}


def _poller() -> Iterator[Condition]:
    if not Worker.objects.alive().exists():
        yield Condition("poller", POLLER_STOPPED, tasks=InFlight().total())


def _no_room() -> Iterator[Condition]:
    if lack := shortages.current():
        waiting = f" Links may expire while files wait, as they do for {counted(lack.tasks)}." if lack.tasks else ""
        yield Condition(
            "no_room",
            NO_ROOM,
            tasks=lack.tasks,
            detail=f"{lack.detail} Uploads may be refused, and queues are held while results wait.{waiting}".strip(),
            least_pending_for=_PENDING_FOR_THE_STORAGE if lack.shortage is Shortage.STORAGE else 0,
            variant="" if lack.shortage is Shortage.DISK else lack.shortage.value,
            page="/retention/",
        )


def _storage_not_shared() -> Iterator[Condition]:
    if apart := machines.not_sharing():
        yield Condition(
            "storage_not_shared",
            STORAGE_NOT_SHARED,
            detail=f"Each has its own: {machines.describe(apart)}.",
            page="/retention/",
        )


def _providers(healths: dict[Provider, Health], *, has_poller: bool, has_room: bool) -> Iterator[Condition]:
    """Yields what is wrong with each provider's calls, queue and jobs.

    Failing calls and a standstill share one key, since the first brings about the second. A queue that is held for
    lack of room is left to the alert about that.
    """
    in_flight = InFlight()
    for provider, health in healths.items():
        if not in_flight.is_in_use(provider):
            continue
        unbroken = [fault for fault in health.faults if fault.share is None]
        standstills = tuple(it for it in health.standstills if has_room or it.by is not Blocker.UNSAVED_FILES)
        if health.outage:
            yield _failing_calls(provider, health, health.outage, in_flight.at(provider))
        elif standstills:
            yield replace(_standing_still(provider, standstills), is_confirmed=has_poller)
        elif unbroken:
            yield replace(_failing_calls(provider, health, unbroken[0], in_flight.at(provider)), is_confirmed=False)
        if jobs := health.jobs:
            detail = healthwords.sentence(healthwords.of_jobs(jobs))
            yield Condition(f"jobs:{provider.pk}", JOBS_FAILING, provider, provider.name, jobs.failed, detail)


def _failing_calls(provider: Provider, health: Health, worst: Fault, tasks: int) -> Condition:
    kind = KEY_REJECTED if worst.failure.is_about_the_account else PROVIDER_FAILING
    detail = " ".join(healthwords.sentence(clause) for _, clause in healthwords.grouped(health.faults))
    variant = OUT_OF_CREDIT if worst.failure.is_for_credit else ""
    key = f"provider:{provider.pk}"
    return Condition(key, kind, provider, provider.name, tasks, detail, variant=variant, since=worst.since)


def _standing_still(provider: Provider, standstills: tuple[Standstill, ...]) -> Condition:
    longest = min(standstills, key=lambda it: it.since)
    tasks = sum(it.waiting for it in standstills)
    none = "Other workloads go, but none of these" if longest.workloads else "None"
    detail = f"{none} has been accepted since {longest.since:%d %b %H:%M} UTC"
    detail += f", because {healthwords.of_standstill(longest)}. {_remedy(longest)}"
    return Condition(f"provider:{provider.pk}", QUEUE_STALLED, provider, provider.name, tasks, detail.strip())


def _remedy(standstill: Standstill) -> str:
    if not standstill.running:
        return _REMEDIES.get(standstill.by, "")
    more = standstill.running - len(standstill.oldest_running)
    jobs = ", ".join(standstill.oldest_running) + (f" and {more:,} more" if more else "")
    return f"Cancel or abandon those that are stuck: {jobs}."


def _budgets(providers: Iterable[Provider], now: datetime) -> Iterator[Condition]:
    """Yields one condition for each budget that is nearly used or reached, or that holds tasks with no price."""
    for provider in providers:
        if use := budget_use.of_provider(provider, now):
            page = f"/providers/{provider.name}/queue/"
            yield from _budget(f"budget:{provider.pk}", provider, provider.name, page, use)
    for token in Token.objects.exclude(budget=""):
        if token.usable and (use := budget_use.of_token(token, now)):
            subject = f"The token {token.name}"[:_LONGEST_SUBJECT]
            yield from _budget(f"{TOKEN_KEY}{token.pk}", None, subject, f"/tokens/{token.pk}/", use)


def _budget(key: str, provider: Provider | None, subject: str, page: str, use: BudgetUse) -> Iterator[Condition]:
    trouble = f" {healthwords.sentence(use.trouble)}" if use.trouble else ""
    detail = f"It has used {use.usage}, which renews on {use.renews_at:%d %b at %H:%M} UTC.{trouble}"
    found = Condition(key, BUDGET_REACHED, provider, subject, use.held + use.unpriced, detail, page=page)
    if use.is_reached:
        yield found
    elif use.unpriced:
        yield replace(found, variant=NO_PRICE, least_pending_for=_PENDING_FOR_PRICES)
    elif use.is_near:
        yield replace(found, kind=BUDGET_NEARLY_USED)


def _flags(healths: dict[Provider, Health], now: datetime) -> Iterator[Condition]:
    """Yields a condition for each provider and flag that has tasks in need of attention."""
    providers = {provider.pk: provider for provider in healths}
    counts: dict[tuple[int, str], int] = defaultdict(int)
    flagged = attention.flagged(now).exclude(lost_submits.newly_lost(now))
    for flags, provider_id, count in flagged.values_list("flags", "provider_id").annotate(Count("pk")):
        for name in flag_names(flags & ~Flag.START_DELAYED.value):
            counts[provider_id, name] += count
    # Other flags of a bad ending are past helping, but what was paid for of such a job can still be saved.
    unsaved = attention.ended_badly(now).filter(pk__in=Task.objects.flagged(Flag.FILE_NOT_KEPT).values("pk"))
    for provider_id, count in unsaved.values_list("provider_id").annotate(Count("pk")):
        counts[provider_id, "file_not_kept"] += count
    for (provider_id, name), count in counts.items():
        if provider := providers.get(provider_id):
            detail = _unknown_words(provider) if name == "unknown_status" else ""
            may_be_an_outage = healths[provider].faults and name in CAUSED_BY_OUTAGES
            pending_for = _PENDING_WHILE_CALLS_FAIL if may_be_an_outage else 0
            yield Condition(f"{name}:{provider_id}", name, provider, provider.name, count, detail, pending_for)


def _unknown_words(provider: Provider) -> str:
    """Returns a sentence that quotes the provider's commonest unknown words."""
    flagged = Task.objects.flagged(Flag.UNKNOWN_STATUS)
    found = flagged.values_list("provider_id", "raw_status").annotate(n=Count("*")).order_by("-n", "raw_status")
    # A chat would take some characters for markup or a mention.
    words = [re.sub(r"[^\w -]", "·", word or "")[:40] for owner, word, _ in found if owner == provider.pk]
    more = f" and {len(words) - _WORDS_SHOWN} more" if len(words) > _WORDS_SHOWN else ""
    return f"It says {', '.join(f'“{word}”' for word in words[:_WORDS_SHOWN])}{more}." if words else ""


def _webhooks(now: datetime) -> Iterator[Condition]:
    for webhook in Webhook.sending(failing_since__lte=now - _WEBHOOK_FAILS_FOR):
        yield Condition(f"webhook:{webhook.pk}", WEBHOOK_FAILING, subject=webhook.name)
    for webhook in Webhook.objects.select_related("token").exclude(stopped_at=None):
        if not webhook.suspended:
            yield Condition(f"stopped-webhook:{webhook.pk}", WEBHOOK_STOPPED, subject=webhook.name)


def _background_work() -> Iterator[Condition]:
    for job in lately_given_up():
        subject = job.title[:_LONGEST_SUBJECT]
        yield Condition(f"background:{subject}", BACKGROUND_WORK_FAILED, subject=subject, page=job.page)
