"""Sending through Apprise, which is imported only when first needed: it takes about 20 MB."""

import logging
import re
import time
from datetime import timedelta
from typing import TYPE_CHECKING
from urllib.parse import unquote

from django.db import InterfaceError, OperationalError, connection, transaction

from tasks_app.models import AlertMessage, Channel, clock
from tasks_app.notify.alerts.wording import Words
from tasks_app.providers.masking import Mask
from tasks_app.providers.sealing import CannotUnseal, unseal
from tasks_app.rules.errors import Invalid
from tasks_app.rules.text import storable

if TYPE_CHECKING:
    import apprise

logger = logging.getLogger("longwatch")

WAITS = (5, 15, 60, 300, 900, 1800, 3600, 3 * 3600)
_TIMEOUT = 30
_LEASE = timedelta(seconds=2 * _TIMEOUT)


def service_for(url: str) -> "apprise.NotifyBase":
    import apprise

    # Its own lines can quote the URL.
    logging.getLogger(apprise.LOGGER_NAME).propagate = False
    asset = apprise.AppriseAsset(app_id="Longwatch", app_desc="Longwatch", http_redirects=False, async_mode=False)
    asset.image_url_mask = asset.image_url_logo = ""
    if (service := apprise.Apprise.instantiate(url, asset=asset)) is None:
        raise Invalid({"url": "is not one that Apprise knows, or lacks a part that the service needs"})
    return service


def send(channel: Channel, words: Words) -> str:
    """Returns what went wrong, if anything did."""
    import apprise

    try:
        sender = apprise.Apprise(service_for(url := unseal(channel.sealed_url)))
    except (CannotUnseal, Invalid) as error:
        return str(error)
    result = sender.notify(
        words.body, words.title, words.tone, apprise.NotifyFormat.TEXT, timeout=_TIMEOUT, log_level=logging.WARNING
    )
    if result:
        return ""
    parts = re.split(r"[/:@?&=,#]", url.partition("://")[2])
    mask = Mask(*(form for part in parts if len(part) > 3 for form in (part, unquote(part))))
    said = " ".join(dict.fromkeys(mask.text(entry.message) for entry in result.logs()))
    return storable(said)[:300] or f"{channel.service} did not take the message."


def note_try(channel: Channel, error: str) -> None:
    Channel.objects.filter(pk=channel.pk).update(tried_at=clock.now(), error=error)


def channels_with_mail() -> set[int]:
    return set(AlertMessage.objects.filter(due_at__lte=clock.now()).values_list("channel_id", flat=True))


def send_due(channel_id: int) -> None:
    unsent = AlertMessage.objects.filter(channel_id=channel_id, due_at__isnull=False)
    held_up = set()  # so that a recovery never overtakes its alert
    for message in unsent.select_related("channel").order_by("id"):
        now = clock.now()
        due = message.alert_id not in held_up and message.due_at and message.due_at <= now
        ours = due and unsent.filter(pk=message.pk, due_at=message.due_at).update(due_at=now + _LEASE)
        if not (ours and _deliver(message)):
            held_up.add(message.alert_id)


def _deliver(message: AlertMessage) -> bool:
    error = send(message.channel, Words(message.tone, message.title, message.body))
    if error:
        logger.warning("alert_not_sent", extra={"fields": {"channel": message.channel.name, "error": error}})
    for _ in range(_TIMEOUT // 2):  # a busy database must not make us page twice
        try:
            _record(message, error)
            break
        except (OperationalError, InterfaceError):
            connection.close()
            time.sleep(0.5)
    return not error


@transaction.atomic
def _record(message: AlertMessage, error: str) -> None:
    now = clock.now()
    again = now + timedelta(seconds=WAITS[message.tries]) if error and message.tries < len(WAITS) else None
    row = AlertMessage.objects.filter(pk=message.pk)
    row.update(tries=message.tries + 1, due_at=again, sent_at=None if error else now)
    note_try(message.channel, error)
