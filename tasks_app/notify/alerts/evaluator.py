"""Opens and resolves alerts, and decides when to notify. Any number of processes may do this at once."""

import logging
from datetime import datetime, timedelta
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import F, QuerySet
from django.forms import model_to_dict

from tasks_app.models import Alert, AlertMessage, Channel, Level, Silence, clock
from tasks_app.notify.alerts import outbox, wording
from tasks_app.notify.alerts.conditions import Condition, current_conditions
from tasks_app.notify.alerts.kinds import CAUSED_BY_OUTAGES, JOBS_FAILING, KINDS, NOTIFIED_ONCE, OUTAGES
from tasks_app.rules.health import Part, is_left_unproven
from tasks_app.tasks.clock_step import TOLERANCE

logger = logging.getLogger("longwatch")

RESOLVES_AFTER = timedelta(seconds=20)
FLAPPING_RESOLVES_AFTER = timedelta(minutes=30)
BACK_WITHIN_IS_FLAPPING = timedelta(hours=1)
REPEAT_AFTER = timedelta(hours=1)
REPEAT_AFTER_ACKNOWLEDGING = timedelta(hours=24)


class Evaluator:
    """Compares the open alerts with the conditions that are true now."""

    def __init__(self) -> None:
        # These are in memory, so that the time for which Longwatch was not running never counts as pending.
        self._first_seen: dict[str, datetime] = {}  # by a condition's key
        self._first_seen_as_kind: dict[tuple[str, str, str], datetime] = {}  # by its key, kind and variant
        self._evaluated_at: datetime | None = None

    def reset(self) -> None:
        """Starts every pending period again, for when nothing is known of the time since the last evaluation."""
        self._first_seen = {}
        self._first_seen_as_kind = {}

    def evaluate(self) -> None:
        """Opens, updates and resolves alerts, and stores their messages. It writes only what has changed."""
        now = clock.now()
        self._follow_clock(now)
        # Alerts are read before conditions: if another process acts in between, our revision is the stale one.
        open_alerts = Alert.objects.open().select_related("provider__state").order_by("-level")
        alerts = {alert.key: alert for alert in open_alerts}
        conditions = current_conditions(now)
        confirmed = [condition for condition in conditions.values() if condition.is_confirmed]
        self._note_first_seen(confirmed, now)
        self._open_those_due(confirmed, alerts, now)

        silences = list(Silence.objects.in_force()) if alerts else []
        for key, alert in alerts.items():
            before = model_to_dict(alert)
            _bring_times_back(alert, now)
            if condition := conditions.get(key):
                alert.clear_since = None
                if self._may_update(alert, condition, now):
                    _update(alert, condition, inhibited=_is_inhibited(condition, alerts), now=now)
                silenced = any(silence.covers(alert) for silence in silences)
                messages = [] if silenced else _notify_if_due(alert, now)
            else:
                messages = _resolve_if_due(alert, confirmed, now)
            _store(alert, before, messages)

    def _follow_clock(self, now: datetime) -> None:
        if self._evaluated_at and self._evaluated_at - now > TOLERANCE:  # it has stepped back
            self.reset()
            outbox.follow_clock(self._evaluated_at - now)
        self._evaluated_at = now

    def _note_first_seen(self, conditions: list[Condition], now: datetime) -> None:
        """Records since when each of these has been true, and forgets all others."""
        self._first_seen = {it.key: self._first_seen.get(it.key, now) for it in conditions}
        kinds = [_key_and_kind(condition) for condition in conditions]
        self._first_seen_as_kind = {kind: self._first_seen_as_kind.get(kind, now) for kind in kinds}

    def _open_those_due(self, conditions: list[Condition], alerts: dict[str, Alert], now: datetime) -> None:
        """Opens an alert for each condition whose pending period is over, and adds it to `alerts`."""
        for condition in conditions:
            if condition.key in alerts:
                continue
            first_seen = self._first_seen[condition.key]
            has_lasted = (now - first_seen).total_seconds() >= condition.pending_for
            # What an outage has caused does not wait, so that it is known by the time that the outage is resolved.
            if not has_lasted and not _is_inhibited(condition, alerts):
                continue
            if alert := _open(condition, condition.since or first_seen, now):
                alerts[condition.key] = alert

    def _may_update(self, alert: Alert, condition: Condition, now: datetime) -> bool:
        """Whether the alert may follow the condition. Another kind must first last for its own pending period."""
        if (alert.kind, alert.variant) == (condition.kind, condition.variant):
            return True
        first_seen = self._first_seen_as_kind.get(_key_and_kind(condition), now)
        return (now - first_seen).total_seconds() >= condition.pending_for


def _key_and_kind(condition: Condition) -> tuple[str, str, str]:
    return condition.key, condition.kind, condition.variant


def _bring_times_back(alert: Alert, now: datetime) -> None:
    """Sets the alert's future times to now, so that nothing waits for a clock that has stepped back."""
    for name in ("opened_at", "clear_since", "told_at", "acknowledged_at"):
        moment = getattr(alert, name)
        if moment and moment - now > TOLERANCE:
            setattr(alert, name, now)


def _is_inhibited(condition: Condition, alerts: dict[str, Alert]) -> bool:
    """Whether an open outage explains the condition, which then gets no message of its own."""
    return condition.kind in CAUSED_BY_OUTAGES and any(
        alert.kind in OUTAGES and alert.provider in (None, condition.provider) and not _is_long_clear(alert)
        for alert in alerts.values()
    )


def _is_long_clear(alert: Alert) -> bool:
    """Whether its condition is long gone, and it stays open only because it was flapping."""
    return bool(alert.clear_since and clock.now() - alert.clear_since > 3 * RESOLVES_AFTER)


def _open(condition: Condition, since: datetime, now: datetime) -> Alert | None:
    """Stores a new alert, or returns the one that another process has just stored."""
    level = KINDS[condition.kind].level
    lately = (now - BACK_WITHIN_IS_FLAPPING, now + TOLERANCE)
    alert = Alert(
        key=condition.key,
        kind=condition.kind,
        variant=condition.variant,
        level=level,
        provider=condition.provider,
        subject=condition.subject,
        page=condition.page,
        tasks=condition.tasks,
        opened_at=since,
        flapping=Alert.objects.filter(key=condition.key, level=level, resolved_at__range=lately).exists(),
    )
    try:
        with transaction.atomic():
            alert.save()
    except IntegrityError:
        return Alert.objects.open().filter(key=condition.key).first()
    if not alert.is_muted:
        logger.warning("alert_opened", extra={"fields": {"kind": alert.kind, "subject": alert.subject}})
    return alert


def _update(alert: Alert, condition: Condition, *, inhibited: bool, now: datetime) -> None:
    """Copies the condition into the alert. An inhibited alert counts as notified, by the outage's message."""
    if (alert.kind, alert.variant) != (condition.kind, condition.variant):
        _change_kind(alert, condition)
    alert.detail = condition.detail
    alert.tasks = condition.tasks
    alert.most_tasks = max(condition.tasks, alert.most_tasks)
    if not inhibited:
        alert.told_tasks = min(condition.tasks, alert.told_tasks)
        return
    alert.told_tasks = condition.tasks
    if not alert.told_at:
        alert.during_outage = True
        alert.told_at = now
    elif now - alert.told_at > RESOLVES_AFTER:
        alert.told_at = now


def _change_kind(alert: Alert, condition: Condition) -> None:
    """Turns the alert into the condition's kind.

    That asks people for something else, so they are notified again, even if they have acknowledged it. But they
    are notified of each kind only once.
    """
    old_kind = alert.variant or alert.kind
    if alert.told_at and old_kind not in alert.told_before_as:
        alert.told_before_as = [*alert.told_before_as, old_kind]
    alert.kind = condition.kind
    alert.variant = condition.variant
    alert.level = KINDS[condition.kind].level
    if (alert.variant or alert.kind) not in alert.told_before_as:
        alert.told_at = None
        _drop_acknowledgement(alert)


def _drop_acknowledgement(alert: Alert) -> None:
    alert.acknowledged_at = None
    alert.acknowledged_by = ""


def _notify_if_due(alert: Alert, now: datetime) -> list[AlertMessage]:
    """Returns the messages that an open alert is due to send, and marks it as notified."""
    if alert.is_muted or not _is_notification_due(alert, now):
        return []
    channels = Channel.objects.filter(least_level__lte=alert.level)
    messages = _messages(alert, channels, wording.raised(alert), now)
    if messages:  # else it stays due until there is a channel
        alert.told_at = now
        alert.told_tasks = alert.tasks
        alert.during_outage = False
        _drop_acknowledgement(alert)
    return messages


def _is_notification_due(alert: Alert, now: datetime) -> bool:
    """Whether people have yet to hear of the alert, or of its growth.

    An outage is sent once. An alert about flags can stay open for weeks, so it is repeated when it has more tasks.
    """
    has_grown = alert.kind not in NOTIFIED_ONCE and alert.tasks > alert.told_tasks
    if alert.acknowledged_at:
        return has_grown and now - alert.acknowledged_at >= REPEAT_AFTER_ACKNOWLEDGING
    if alert.told_at:
        return has_grown and now - alert.told_at >= REPEAT_AFTER
    return True


def _resolve_if_due(alert: Alert, conditions: list[Condition], now: datetime) -> list[AlertMessage]:
    """Marks the alert as clear, and resolves it once it has stayed so. Returns the messages that say so."""
    alert.clear_since = alert.clear_since or now
    alert.tasks = 0
    alert.told_tasks = 0
    if now < resolves_at(alert):
        return []
    alert.resolved_at = now
    if alert.level == Level.NOTICE:
        return []
    left_behind = []
    if alert.kind in OUTAGES:
        caused = [condition for condition in conditions if condition.kind in CAUSED_BY_OUTAGES]
        left_behind = [condition for condition in caused if alert.provider in (None, condition.provider)]
    notified_channels = Channel.objects.filter(pk__in=alert.messages.values("channel_id"))
    notification = wording.resolved(alert, left_behind, is_proven=_has_recovered(alert))
    return _messages(alert, notified_channels, notification, now)


def _has_recovered(alert: Alert) -> bool:
    """Whether what failed has been seen to work. An outage also ends when nothing is tried, as under a pause."""
    if alert.provider is None:
        return True
    if alert.kind == JOBS_FAILING:
        parts = [Part.JOBS]
    elif alert.kind in OUTAGES:
        parts = [Part.SUBMITS, Part.READS]
    else:
        return True
    record = alert.provider.state.track_record
    return not any(is_left_unproven(record, part, alert.opened_at) for part in parts)


def resolves_at(alert: Alert) -> datetime:
    """Returns when the alert is resolved, if its condition stays away."""
    wait = FLAPPING_RESOLVES_AFTER if alert.flapping else RESOLVES_AFTER
    return (alert.clear_since or clock.now()) + wait


def _messages(
    alert: Alert, channels: QuerySet[Channel], notification: wording.Notification, now: datetime
) -> list[AlertMessage]:
    return [AlertMessage(alert=alert, channel=channel, due_at=now, **notification._asdict()) for channel in channels]


def _store(alert: Alert, before: dict[str, Any], messages: list[AlertMessage]) -> None:
    """Writes the alert's changes with its messages, unless another process has changed the alert first."""
    changes = {name: value for name, value in model_to_dict(alert).items() if value != before[name]}
    if not changes:
        return
    with transaction.atomic():
        unchanged_row = Alert.objects.filter(pk=alert.pk, revision=alert.revision)
        if not unchanged_row.update(revision=alert.revision + 1, **changes):
            return
        AlertMessage.objects.bulk_create(messages)
        resolved_silently = alert.resolved_at and not messages
        if before["kind"] in OUTAGES and (alert.kind not in OUTAGES or resolved_silently):
            _release_inhibited(alert)
    if alert.resolved_at and not alert.is_muted:
        logger.info("alert_resolved", extra={"fields": {"kind": alert.kind, "subject": alert.subject}})


def _release_inhibited(outage: Alert) -> None:
    """Lets the alerts that the outage inhibited send their own messages, since no recovery notice lists them."""
    inhibited = Alert.objects.open().filter(during_outage=True)
    if outage.provider:
        inhibited = inhibited.filter(provider=outage.provider)
    inhibited.update(during_outage=False, told_at=None, revision=F("revision") + 1)
