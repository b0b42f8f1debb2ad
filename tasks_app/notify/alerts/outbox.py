"""The stored messages: each is sent until its channel takes it, or its tries run out."""

import logging
import time
from datetime import timedelta

from django.db import connection, transaction
from django.db.models import F, Value
from django.db.models.functions import Greatest

from tasks_app.models import DATABASE_TROUBLE, AlertMessage, Channel, clock
from tasks_app.notify.alerts.channels import TIMEOUT, record_try, send
from tasks_app.notify.alerts.wording import Notification

logger = logging.getLogger("longwatch")

WAITS = (5, 15, 60, 300, 900, 1800, 3600, 3 * 3600)
_LEASE = timedelta(seconds=2 * TIMEOUT)
_TRIES_TO_RECORD = 15


def retry_now(channel: Channel) -> None:
    """Makes the channel's waiting messages due. A short wait is left, since it may be the lease of one being sent."""
    now = clock.now()
    channel.messages.filter(due_at__gt=now + _LEASE).update(due_at=now)


def follow_clock(step: timedelta) -> None:
    """Brings the due times back by as much as the clock has stepped back.

    No wait is made shorter than a lease, in case it is one.
    """
    soonest = clock.now() + _LEASE
    AlertMessage.objects.filter(due_at__gt=soonest).update(due_at=Greatest(F("due_at") - step, Value(soonest)))


def channels_with_due_messages() -> set[int]:
    return set(AlertMessage.objects.filter(due_at__lte=clock.now()).values_list("channel_id", flat=True))


def send_due(channel_id: int) -> None:
    """Sends the channel's due messages in order. Each is leased first, so that only one process sends it."""
    unsent = AlertMessage.objects.filter(channel_id=channel_id, due_at__isnull=False)
    held_up = set()  # so that a recovery never overtakes its alert
    for message in unsent.select_related("channel").order_by("id"):
        now = clock.now()
        is_due = message.alert_id not in held_up and message.due_at and message.due_at <= now
        leased = is_due and unsent.filter(pk=message.pk, due_at=message.due_at).update(due_at=now + _LEASE)
        if not (leased and _deliver(message)):
            held_up.add(message.alert_id)


def _deliver(message: AlertMessage) -> bool:
    """Sends one message and records the try. Returns whether the channel took it."""
    error = send(message.channel, Notification(message.tone, message.title, message.body))
    if error:
        logger.warning("alert_not_sent", extra={"fields": {"channel": message.channel.name, "error": error}})
    for _ in range(_TRIES_TO_RECORD):  # a busy database must not make us page twice
        try:
            _record(message, error)
            break
        except DATABASE_TROUBLE:
            connection.close()
            time.sleep(0.5)
    return not error


@transaction.atomic
def _record(message: AlertMessage, error: str) -> None:
    now = clock.now()
    next_try = None
    if error and message.tries < len(WAITS):
        next_try = now + timedelta(seconds=WAITS[message.tries])
    row = AlertMessage.objects.filter(pk=message.pk)
    row.update(tries=message.tries + 1, due_at=next_try, sent_at=None if error else now)
    record_try(message.channel, error)
