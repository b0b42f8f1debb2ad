"""Opens and closes alerts, and decides when anyone is told. Any number of processes may do this at once."""

import logging
from datetime import datetime, timedelta
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import F, QuerySet
from django.forms import model_to_dict

from tasks_app.models import Alert, AlertMessage, Channel, Level, Silence, clock
from tasks_app.notify.alerts import outbox, wording
from tasks_app.notify.alerts.kinds import CAUSED_BY_OUTAGES, JOBS_FAILING, KINDS, OUTAGES, TOLD_ONCE
from tasks_app.notify.alerts.troubles import Trouble, present_troubles
from tasks_app.rules.health import Part, is_left_unproven
from tasks_app.tasks.clock_step import TOLERANCE

logger = logging.getLogger("longwatch")

SETTLES_AFTER = timedelta(seconds=20)
FLAPPING_SETTLES_AFTER = timedelta(minutes=30)
BACK_WITHIN_IS_FLAPPING = timedelta(hours=1)
NEWS_AFTER = timedelta(hours=1)
NEWS_AFTER_ACKNOWLEDGING = timedelta(hours=24)


class Watch:
    def __init__(self) -> None:
        # In memory, so that the time for which Longwatch was not running never counts towards a hold.
        self._first_seen: dict[tuple[str, str, str], datetime] = {}
        self._looked_at: datetime | None = None

    def interrupt(self) -> None:
        """Nothing is known of the time since the last look."""
        self._first_seen = {}

    def look(self) -> None:
        """Writes only when something has changed."""
        now = clock.now()
        if self._looked_at and self._looked_at - now > TOLERANCE:
            self.interrupt()
            outbox.follow_clock(self._looked_at - now)
        self._looked_at = now
        # Alerts before troubles: if another process acts in between, our revision is the stale one.
        found = Alert.objects.open().select_related("provider__state").order_by("-level")
        alerts, troubles = {alert.key: alert for alert in found}, present_troubles(now)
        sure = [trouble for trouble in troubles.values() if trouble.is_sure]
        marks = [mark for trouble in sure for mark in (_under_any_name(trouble), _as_it_is(trouble))]
        self._first_seen = {mark: self._first_seen.get(mark, now) for mark in marks}
        for trouble in sure:
            since = self._first_seen[_under_any_name(trouble)]
            # What an outage has caused is not held, so that it is known by the time that the outage closes.
            is_due = (now - since).total_seconds() >= trouble.hold or _outage_explains(trouble, alerts)
            if trouble.key not in alerts and is_due and (alert := _open(trouble, trouble.since or since, now)):
                alerts[trouble.key] = alert
        silences = list(Silence.objects.in_force()) if alerts else []
        for key, alert in alerts.items():
            before = model_to_dict(alert)
            _bring_times_back(alert, now)
            if present := troubles.get(key):
                alert.clear_since = None
                if self._stands_for(alert, present, now):
                    _refresh(alert, present, explained=_outage_explains(present, alerts), now=now)
                messages = [] if any(silence.covers(alert) for silence in silences) else _news(alert, now)
            else:
                messages = _settle(alert, sure, now)
            _store(alert, before, messages)

    def _stands_for(self, alert: Alert, trouble: Trouble, now: datetime) -> bool:
        """An alert turns into another kind only once that has stood for its own hold."""
        if (alert.kind, alert.variant) == (trouble.kind, trouble.variant):
            return True
        return (now - self._first_seen.get(_as_it_is(trouble), now)).total_seconds() >= trouble.hold


def _under_any_name(trouble: Trouble) -> tuple[str, str, str]:
    return trouble.key, "", ""


def _as_it_is(trouble: Trouble) -> tuple[str, str, str]:
    return trouble.key, trouble.kind, trouble.variant


def _bring_times_back(alert: Alert, now: datetime) -> None:
    """After the clock has stepped back, nothing must wait for it to catch up."""
    for name in ("opened_at", "clear_since", "told_at", "acknowledged_at"):
        if (moment := getattr(alert, name)) and moment - now > TOLERANCE:
            setattr(alert, name, now)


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
    alert.variant, alert.page = trouble.variant, trouble.page
    lately = (now - BACK_WITHIN_IS_FLAPPING, now + TOLERANCE)
    alert.flapping = Alert.objects.filter(key=trouble.key, level=alert.level, resolved_at__range=lately).exists()
    try:
        with transaction.atomic():
            alert.save()
    except IntegrityError:  # another process was first
        return Alert.objects.open().filter(key=trouble.key).first()
    if not alert.is_muted:
        logger.warning("alert_opened", extra={"fields": {"kind": alert.kind, "subject": alert.subject}})
    return alert


def _refresh(alert: Alert, trouble: Trouble, *, explained: bool, now: datetime) -> None:
    if (alert.kind, alert.variant) != (trouble.kind, trouble.variant):
        _turn_into(alert, trouble)
    alert.detail = trouble.detail
    alert.tasks, alert.most_tasks = trouble.tasks, max(trouble.tasks, alert.most_tasks)
    alert.told_tasks = trouble.tasks if explained else min(trouble.tasks, alert.told_tasks)
    if explained and (not alert.told_at or now - alert.told_at > SETTLES_AFTER):
        alert.during_outage, alert.told_at = alert.during_outage or not alert.told_at, now


def _turn_into(alert: Alert, trouble: Trouble) -> None:
    """It asks for something else now, so it is told again, even if acknowledged. But each kind is told only once."""
    if alert.told_at and (was := alert.variant or alert.kind) not in alert.told_before_as:
        alert.told_before_as = [*alert.told_before_as, was]
    alert.kind, alert.variant, alert.level = trouble.kind, trouble.variant, KINDS[trouble.kind].level
    if (alert.variant or alert.kind) not in alert.told_before_as:
        alert.told_at, alert.acknowledged_at, alert.acknowledged_by = None, None, ""


def _news(alert: Alert, now: datetime) -> list[AlertMessage]:
    """An outage is told once. An alert about flags can stay open for weeks, so more tasks are news, if seldom."""
    grown = alert.kind not in TOLD_ONCE and alert.tasks > alert.told_tasks
    if alert.acknowledged_at:
        due = grown and now - alert.acknowledged_at >= NEWS_AFTER_ACKNOWLEDGING
    elif alert.told_at:
        due = grown and now - alert.told_at >= NEWS_AFTER
    else:
        due = True
    if not due or alert.is_muted:
        return []
    channels = Channel.objects.filter(least_level__lte=alert.level)
    messages = _messages(alert, channels, wording.raised(alert), now)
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
    words = wording.resolved(alert, left if alert.kind in OUTAGES else [], is_proven=_has_recovered(alert))
    return _messages(alert, told, words, now)


def _has_recovered(alert: Alert) -> bool:
    """An outage also goes when nothing is left to fail, as under a pause."""
    parts = [Part.JOBS] if alert.kind == JOBS_FAILING else [Part.SUBMITS, Part.READS] if alert.kind in OUTAGES else []
    record = alert.provider and alert.provider.state.track_record
    return not (record and any(is_left_unproven(record, part, alert.opened_at) for part in parts))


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
        is_no_outage_now = alert.kind not in OUTAGES or (alert.resolved_at and not messages)
        if ours and before["kind"] in OUTAGES and is_no_outage_now:
            _speak_for_themselves(alert)
    if ours and alert.resolved_at and not alert.is_muted:
        logger.info("alert_resolved", extra={"fields": {"kind": alert.kind, "subject": alert.subject}})


def _speak_for_themselves(outage: Alert) -> None:
    """No recovery notice lists what the outage left behind, as when it was silenced."""
    left = Alert.objects.open().filter(during_outage=True)
    left = left.filter(provider=outage.provider) if outage.provider else left
    left.update(during_outage=False, told_at=None, revision=F("revision") + 1)
