"""Opens and closes alerts, and decides when anyone is told. Any number of processes may do this at once."""

import logging
from datetime import datetime, timedelta
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import F, QuerySet
from django.forms import model_to_dict

from tasks_app.models import Alert, AlertMessage, Channel, Level, Silence, clock
from tasks_app.notify.alerts import wording
from tasks_app.notify.alerts.kinds import CAUSED_BY_OUTAGES, KINDS, OUTAGES
from tasks_app.notify.alerts.troubles import Trouble, present_troubles

logger = logging.getLogger("longwatch")

SETTLES_AFTER = timedelta(seconds=20)
FLAPPING_SETTLES_AFTER = timedelta(minutes=30)
BACK_WITHIN_IS_FLAPPING = timedelta(hours=1)
NEWS_AFTER = timedelta(hours=1)
NEWS_AFTER_ACKNOWLEDGING = timedelta(hours=24)


class Watch:
    def __init__(self) -> None:
        # In memory, so that the time for which Longwatch was not running never counts towards a hold.
        self._first_seen: dict[str, datetime] = {}

    def interrupt(self) -> None:
        """Nothing is known of the time since the last look."""
        self._first_seen = {}

    def look(self) -> None:
        """Writes only when something has changed."""
        now = clock.now()
        # Alerts before troubles: if another process acts in between, our revision is the stale one.
        alerts = {alert.key: alert for alert in Alert.objects.open().select_related("provider").order_by("-level")}
        troubles = present_troubles(now)
        self._first_seen = {key: self._first_seen.get(key, now) for key in troubles}
        for key, trouble in troubles.items():
            held = (now - self._first_seen[key]).total_seconds() >= trouble.hold
            # What an outage has caused is not held, so that it is known by the time that the outage closes.
            opens = key not in alerts and (held or _outage_explains(trouble, alerts))
            if opens and (alert := _open(trouble, self._first_seen[key], now)):
                alerts[key] = alert
        silences = list(Silence.objects.in_force()) if alerts else []
        for key, alert in alerts.items():
            before = model_to_dict(alert)
            if present := troubles.get(key):
                _refresh(alert, present, explained=_outage_explains(present, alerts), now=now)
                messages = [] if any(silence.covers(alert) for silence in silences) else _news(alert, now)
            else:
                messages = _settle(alert, list(troubles.values()), now)
            _store(alert, before, messages)


def _outage_explains(trouble: Trouble, alerts: dict[str, Alert]) -> bool:
    return trouble.kind in CAUSED_BY_OUTAGES and any(
        alert.kind in OUTAGES and alert.provider in (None, trouble.provider) and not _only_waiting_out_a_flap(alert)
        for alert in alerts.values()
    )


def _only_waiting_out_a_flap(alert: Alert) -> bool:
    return bool(alert.clear_since and clock.now() - alert.clear_since > 3 * SETTLES_AFTER)


def _open(trouble: Trouble, since: datetime, now: datetime) -> Alert | None:
    alert = Alert(key=trouble.key, kind=trouble.kind, level=KINDS[trouble.kind].level, opened_at=since)
    alert.provider, alert.subject, alert.tasks = trouble.provider, trouble.subject, trouble.tasks
    alert.flapping = Alert.objects.filter(key=trouble.key, resolved_at__gt=now - BACK_WITHIN_IS_FLAPPING).exists()
    try:
        with transaction.atomic():
            alert.save()
    except IntegrityError:  # another process was first
        return Alert.objects.open().filter(key=trouble.key).first()
    if not alert.is_demo:
        logger.warning("alert_opened", extra={"fields": {"kind": alert.kind, "subject": alert.subject}})
    return alert


def _refresh(alert: Alert, trouble: Trouble, *, explained: bool, now: datetime) -> None:
    alert.kind, alert.detail, alert.clear_since = trouble.kind, trouble.detail, None
    alert.tasks, alert.most_tasks = trouble.tasks, max(trouble.tasks, alert.most_tasks)
    alert.told_tasks = trouble.tasks if explained else min(trouble.tasks, alert.told_tasks)
    if explained and (not alert.told_at or now - alert.told_at > SETTLES_AFTER):
        alert.during_outage, alert.told_at = alert.during_outage or not alert.told_at, now


def _news(alert: Alert, now: datetime) -> list[AlertMessage]:
    """An outage is told once. An alert about flags can stay open for weeks, so more tasks are news, if seldom."""
    grown = alert.kind not in OUTAGES and alert.tasks > alert.told_tasks
    if alert.acknowledged_at:
        due = grown and now - alert.acknowledged_at >= NEWS_AFTER_ACKNOWLEDGING
    elif alert.told_at:
        due = grown and now - alert.told_at >= NEWS_AFTER
    else:
        due = True
    if not due or alert.is_demo:
        return []
    messages = _messages(alert, Channel.objects.filter(least_level__lte=alert.level), wording.raised(alert), now)
    if messages:  # else it is told once there is a channel
        alert.told_at, alert.told_tasks, alert.during_outage = now, alert.tasks, False
        alert.acknowledged_at, alert.acknowledged_by = None, ""
    return messages


def _settle(alert: Alert, troubles: list[Trouble], now: datetime) -> list[AlertMessage]:
    alert.clear_since, alert.tasks, alert.told_tasks = alert.clear_since or now, 0, 0
    if now < settles_at(alert):
        return []
    alert.resolved_at = now
    if alert.level == Level.NOTICE:
        return []
    left = [it for it in troubles if it.kind in CAUSED_BY_OUTAGES and alert.provider in (None, it.provider)]
    told = Channel.objects.filter(pk__in=alert.messages.values("channel_id"))
    return _messages(alert, told, wording.resolved(alert, left if alert.kind in OUTAGES else []), now)


def settles_at(alert: Alert) -> datetime:
    return (alert.clear_since or clock.now()) + (FLAPPING_SETTLES_AFTER if alert.flapping else SETTLES_AFTER)


def _messages(alert: Alert, channels: QuerySet[Channel], words: wording.Words, now: datetime) -> list[AlertMessage]:
    return [AlertMessage(alert=alert, channel=channel, due_at=now, **words._asdict()) for channel in channels]


def _store(alert: Alert, before: dict[str, Any], messages: list[AlertMessage]) -> None:
    changes = {name: value for name, value in model_to_dict(alert).items() if value != before[name]}
    if not changes:
        return
    with transaction.atomic():
        ours = Alert.objects.filter(pk=alert.pk, revision=alert.revision).update(revision=alert.revision + 1, **changes)
        if ours:
            AlertMessage.objects.bulk_create(messages)
        if ours and alert.resolved_at and alert.kind in OUTAGES and not messages:
            _speak_for_themselves(alert)
    if ours and alert.resolved_at and not alert.is_demo:
        logger.info("alert_resolved", extra={"fields": {"kind": alert.kind, "subject": alert.subject}})


def _speak_for_themselves(outage: Alert) -> None:
    """Nobody heard of the outage, as when it was silenced, and so nobody has heard of what it left behind."""
    left = Alert.objects.open().filter(during_outage=True)
    left = left.filter(provider=outage.provider) if outage.provider else left
    left.update(during_outage=False, told_at=None, revision=F("revision") + 1)
