"""Prometheus metrics. All are read from the database, so every process gives the same figures, restarts or not."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import accumulate, product

from django.db.models import Count, Max, Min
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from tasks_app.common import money
from tasks_app.common.errors import Shortage
from tasks_app.health import budget_use, shortages
from tasks_app.health.diagnosis import health_of
from tasks_app.health.standstills import longest_waiting
from tasks_app.models import (
    Alert,
    CallTally,
    Channel,
    Charge,
    FileState,
    Level,
    Provider,
    ResultFile,
    Retention,
    Task,
    Webhook,
    Worker,
    clock,
)
from tasks_app.notify.decisions import decision_counts
from tasks_app.notify.webhooks.manage import undelivered
from tasks_app.providers.account import definition_of
from tasks_app.rules.health import Health, Part
from tasks_app.rules.spending import day_number
from tasks_app.rules.statuses import CALL_FAILURES, FLAGS_BY_NAME, UNFINISHED, Status, flag_names
from tasks_app.spend.headings import WASTE, Heading
from tasks_app.spend.sums import Spending, break_down
from tasks_app.storage import room

_PROVIDER = ["provider", "demo"]  # the second says whether it is sandboxed
Labels = dict[int, list[str]]  # of each provider


class DatabaseCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        providers = list(Provider.objects.select_related("state").order_by("name"))
        labels = {provider.pk: [provider.name, _label_of_bool(provider.sandboxed)] for provider in providers}
        now = clock.now()
        healths = {provider: health_of(provider.state, now) for provider in providers}
        yield from _tasks(labels)
        yield from _calls(labels)
        yield from _providers(healths, labels)
        yield from _queues(healths, labels, now)
        yield from _files(labels, now)
        yield from _space()
        yield from _spending({it.pk: labels[it.pk] for it in providers if not it.sandboxed}, now)
        yield from _budgets(now)
        yield from _pollers()
        yield from _decisions(labels)
        yield from _deliveries()
        yield from _alerts()


def _label_of_bool(value: object) -> str:
    return "true" if value else "false"


def _gauge(name: str, meaning: str, labels: list[str]) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"longwatch_{name}", meaning, labels=labels)


def _counter(name: str, meaning: str, labels: list[str]) -> CounterMetricFamily:
    return CounterMetricFamily(f"longwatch_{name}", meaning, labels=labels)


def _tasks(providers: Labels) -> Iterator[Metric]:
    counts = Counter[tuple[int, str]]()
    # In the order of an index that has all three columns, so that no task's row is read.
    groups = Task.objects.values_list("flags", "status", "provider_id").annotate(n=Count("*"))
    for flags, status, provider_id, count in groups:
        counts[provider_id, status] += count
        if status in UNFINISHED or status == Status.SUCCEEDED:
            for name in flag_names(flags):
                counts[provider_id, name] += count
    for family, names in (
        (_gauge("tasks", "Stored tasks.", [*_PROVIDER, "status"]), list(Status)),
        (_gauge("flagged_tasks", "Tasks that have this flag.", [*_PROVIDER, "flag"]), list(FLAGS_BY_NAME)),
    ):
        for provider_id, labels in providers.items():
            for name in names:
                family.add_metric([*labels, str(name)], counts[provider_id, name])
        yield family


def _calls(providers: Labels) -> Iterator[Metric]:
    outcomes = Counter[tuple[int, str, str]]()
    seconds = defaultdict[tuple[int, str], float](float)
    bounds = [*(str(float(bound)) for bound in CallTally.REPLY_TIME_BOUNDS), "+Inf"]
    buckets = defaultdict[tuple[int, str], list[int]](lambda: [0] * len(bounds))
    for cell in CallTally.objects.filter(minute=CallTally.ALL_TIME):
        if cell.provider_id in providers:
            outcomes[cell.provider_id, cell.kind, cell.outcome] += cell.calls
            buckets[cell.provider_id, cell.kind][cell.bucket] += cell.calls
            seconds[cell.provider_id, cell.kind] += cell.seconds
    calls = _counter("calls", "Calls to providers, by what came of them.", [*_PROVIDER, "kind", "outcome", "failed"])
    for (provider_id, kind, outcome), count in sorted(outcomes.items()):
        calls.add_metric([*providers[provider_id], kind, outcome, _label_of_bool(outcome in CALL_FAILURES)], count)
    times = HistogramMetricFamily("longwatch_reply_seconds", "How long calls took.", labels=[*_PROVIDER, "kind"])
    for (provider_id, kind), counts in sorted(buckets.items()):
        cumulative = list(zip(bounds, accumulate(counts), strict=True))
        times.add_metric([*providers[provider_id], kind], cumulative, seconds[provider_id, kind])
    yield from (calls, times)


def _providers(healths: dict[Provider, Health], labels: Labels) -> Iterator[Metric]:
    backing_off = _gauge("provider_backing_off", "1 while reads fail so widely that Longwatch only probes.", _PROVIDER)
    rejected = _gauge("provider_key_rejected", "1 while submits or reads get 401, 402 or 403.", _PROVIDER)
    no_credit = _gauge("provider_out_of_credit", "1 while submits or reads get 402.", _PROVIDER)
    submits_paused = _gauge("provider_submits_paused", "1 while a person has paused submits.", _PROVIDER)
    reads_paused = _gauge("provider_reads_paused", "1 while a person has paused reads.", _PROVIDER)
    list_failing = _gauge("provider_list_failing", "1 if its last list failed. That is no outage.", _PROVIDER)
    failing = _gauge("provider_failing", "1 while this part of its work fails, past a blip.", [*_PROVIDER, "part"])
    for provider, health in healths.items():
        own_labels, state = labels[provider.pk], provider.state
        backing_off.add_metric(own_labels, bool(state.backing_off_since))
        rejected.add_metric(own_labels, any(fault.failure.is_about_the_account for fault in health.faults))
        no_credit.add_metric(own_labels, any(fault.failure.is_for_credit for fault in health.faults))
        submits_paused.add_metric(own_labels, state.submits_paused)
        reads_paused.add_metric(own_labels, state.reads_paused)
        list_failing.add_metric(own_labels, bool(state.listing.problem))
        for part in Part:
            failing.add_metric([*own_labels, part], health.is_failing(part))
    yield from (backing_off, rejected, no_credit, submits_paused, reads_paused, list_failing, failing)


def _queues(healths: dict[Provider, Health], labels: Labels, now: datetime) -> Iterator[Metric]:
    waiting = _gauge("queue_waiting", "Tasks in the provider's queue.", _PROVIDER)
    oldest = _gauge("queue_oldest_wait_seconds", "For how long the oldest of them has waited.", _PROVIDER)
    running = _gauge("queue_running", "Jobs that hold a place at the provider.", _PROVIDER)
    cap = _gauge("queue_max_running", "The provider's max_running, if it has one.", _PROVIDER)
    still = _gauge("queue_stalled", "1 while the queue, or a workload in it, stands still.", _PROVIDER)
    for provider, health in healths.items():
        own_labels, tasks = labels[provider.pk], Task.objects.filter(provider=provider)
        first = longest_waiting(tasks.waiting())
        waiting.add_metric(own_labels, tasks.waiting().count())
        waited = (now - first.queued_at).total_seconds() if first and first.queued_at else 0
        oldest.add_metric(own_labels, max(waited, 0))
        running.add_metric(own_labels, tasks.holding_places(now).count())
        if most := definition_of(provider).max_running:
            cap.add_metric(own_labels, most)
        still.add_metric(own_labels, bool(health.standstills))
    yield from (waiting, oldest, running, cap, still)


def _files(providers: Labels, now: datetime) -> Iterator[Metric]:
    unsaved = ResultFile.objects.filter(due_at__isnull=False).exclude(state=FileState.DELETED)
    groups = unsaved.values_list("provider_id").annotate(count=Count("*"), since=Min("created_at"))
    found = {provider_id: (count, since) for provider_id, count, since in groups}
    waiting = _gauge("files_unsaved", "Files of results that are being downloaded, or will be tried again.", _PROVIDER)
    oldest = _gauge("files_oldest_unsaved_seconds", "For how long the oldest of them has waited.", _PROVIDER)
    for provider_id, labels in providers.items():
        count, since = found.get(provider_id, (0, now))
        waiting.add_metric(labels, count)
        oldest.add_metric(labels, max((now - since).total_seconds(), 0))
    yield from (waiting, oldest)


def _space() -> Iterator[Metric]:
    usage, lack = room.Usage.now(), shortages.current()
    used = _gauge("files_bytes", "The size of the stored files.", ["kind"])
    for kind, size in (("results", usage.results), ("uploads", usage.uploads), ("other", usage.other)):
        used.add_metric([kind], size)
    cap = _gauge("files_cap_bytes", "The cap on all stored files, or +Inf.", [])
    cap.add_metric([], Retention.current().file_cap or math.inf)
    free = _gauge("files_disk_free_bytes", "What files may still take on the disk of the machine that answers.", [])
    free.add_metric([], max(room.free_on_disk(), 0))
    stopped = _gauge("files_stopped", "1 while files cannot be stored, by the gravest cause.", ["cause"])
    for shortage in Shortage:
        stopped.add_metric([shortage], lack is not None and lack.shortage is shortage)
    yield from (used, cap, free, stopped)


def _spending(providers: Labels, now: datetime) -> Iterator[Metric]:
    """Gauges and not counters, since a charge can be less than its estimate, and a late finish is no longer waste."""
    labels = [*_PROVIDER, "period", "heading"]
    spent = _gauge("spend", "The known cost of this day's or month's attempts.", [*labels, "wasted", "estimated"])
    unknown = _gauge("spend_unknown_attempts", "Those of them whose cost is unknown.", labels)
    today = now.astimezone(UTC).date()
    this_month = Charge.objects.filter(day__gte=day_number(today.replace(day=1)))
    of_month, by_day = break_down(this_month, "provider_id", ("day", "provider_id"))
    of_day = {provider_id: spending for (day, provider_id), spending in by_day.items() if day == day_number(today)}
    for period, by_provider in (("day", of_day), ("month", of_month)):
        for (provider_id, own_labels), heading in product(providers.items(), Heading):
            part = by_provider.get(provider_id, Spending()).under([heading])
            unknown.add_metric([*own_labels, period, heading], part.unknown)
            if part.amount is None:
                continue  # unknown is not zero
            for estimated, amount in ((False, part.amount - part.estimated_amount), (True, part.estimated_amount)):
                marks = [_label_of_bool(heading in WASTE), _label_of_bool(estimated)]
                spent.add_metric([*own_labels, period, heading, *marks], amount / money.ONE)
    yield from (spent, unknown)


def _budgets(now: datetime) -> Iterator[Metric]:
    labels = ["kind", "name", "demo", "period"]
    limit = _gauge("budget_limit", "The budget of a provider or a token.", labels)
    used = _gauge("budget_used", "How much of it is used. A token's waiting tasks count.", labels)
    for each in budget_use.in_force(now):
        own_labels = [each.kind, each.owner.name, _label_of_bool(each.is_sandboxed), each.usage.budget.period]
        limit.add_metric(own_labels, each.usage.budget.limit / money.ONE)
        used.add_metric(own_labels, each.usage.used / money.ONE)
    yield from (limit, used)


def _pollers() -> Iterator[Metric]:
    alive = Worker.objects.alive().aggregate(count=Count("*"), lag=Max("lag", default=0))
    yield GaugeMetricFamily("longwatch_pollers", "Pollers with a recent heartbeat.", alive["count"])
    yield GaugeMetricFamily("longwatch_poller_lag_seconds", "How late the latest calls were made.", alive["lag"])


def _decisions(providers: Labels) -> Iterator[Metric]:
    family = _counter("decisions", "Actions asked for, refusals too.", [*_PROVIDER, "action", "allowed", "code"])
    for (provider_id, action, code), count in sorted(decision_counts().items()):
        if provider_id in providers:
            family.add_metric([*providers[provider_id], action, _label_of_bool(not code), code], count)
    yield family


def _deliveries() -> Iterator[Metric]:
    now = clock.now()
    tries = _counter("webhook_tries", "POSTs to webhooks.", ["webhook", "outcome"])
    given_up = _counter("webhook_deliveries_given_up", "Deliveries that ran out of tries.", ["webhook"])
    waiting = _gauge("webhook_deliveries_pending", "Deliveries that wait for a first or a further try.", ["webhook"])
    failing = _gauge("webhook_failing_seconds", "For how long every try has failed.", ["webhook"])
    for webhook in Webhook.objects.select_related("token").order_by("name"):
        tries.add_metric([webhook.name, "delivered"], webhook.delivered)
        tries.add_metric([webhook.name, "failed"], webhook.failed_tries)
        given_up.add_metric([webhook.name], webhook.given_up)
        waiting.add_metric([webhook.name], undelivered(webhook)["pending"])
        is_meant_to_send = webhook.is_sending or (webhook.stopped_at and not webhook.suspended)
        since = (is_meant_to_send and webhook.failing_since) or now
        failing.add_metric([webhook.name], (now - since).total_seconds())
    yield from (tries, given_up, waiting, failing)


def _alerts() -> Iterator[Metric]:
    levels = Counter(Alert.objects.open().exclude(provider__muted=True).values_list("level", flat=True))
    alerts = _gauge("open_alerts", "Open alerts, without the demo's.", ["level"])
    for level in Level:
        alerts.add_metric([level.name.lower()], levels[level])
    failing = _gauge("alert_channel_failing", "1 if the last message to this channel was not taken.", ["channel"])
    for channel in Channel.objects.order_by("name"):
        failing.add_metric([channel.name], bool(channel.error))
    yield from (alerts, failing)
