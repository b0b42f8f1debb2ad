"""Sending through Apprise, which is imported only when first needed: it takes about 20 MB."""

import logging
import re
from typing import TYPE_CHECKING
from urllib.parse import unquote

from django.conf import settings

from tasks_app.common.addresses import is_forbidden_literal
from tasks_app.common.encryption import CannotDecrypt, decrypt
from tasks_app.common.errors import Invalid
from tasks_app.common.masking import MASK
from tasks_app.common.text import storable
from tasks_app.models import Channel, clock
from tasks_app.net import socket_guard
from tasks_app.notify.alerts.wording import Notification

if TYPE_CHECKING:
    import apprise

TIMEOUT = 30
_FORBIDDEN = "leads to a link-local or metadata address, which is never called"
# Apprise gives the cause only in its debug lines, which are full of secrets. So only these phrases are taken from them.
_CAUSES = {
    "Connection refused": "The connection was refused.",
    "Name or service not known": "The host's name is not known.",
    "failure in name resolution": "The host's name could not be looked up.",
    "timed out": "It did not answer in time.",
    "CERTIFICATE_VERIFY_FAILED": "Its certificate is not trusted.",
    "Exception: (535,": "The mail server refused the user name or the password.",
}


def service_for(url: str) -> "apprise.NotifyBase":
    """Returns Apprise's service for a URL, or raises Invalid."""
    import apprise

    for library in (apprise.LOGGER_NAME, "urllib3"):  # their own lines can quote the URL
        logging.getLogger(library).propagate = False
    logging.getLogger(apprise.LOGGER_NAME).setLevel(logging.DEBUG)  # or `send` would not be given the cause
    asset = apprise.AppriseAsset(app_id="Longwatch", app_desc="Longwatch", http_redirects=False, async_mode=False)
    asset.app_url = settings.SITE_URL
    asset.image_url_mask = ""
    asset.image_url_logo = ""
    if (service := apprise.Apprise.instantiate(url, asset=asset)) is None:
        hint = ". For a receiver of your own, start it with jsons://" if url.lower().startswith("http") else ""
        raise Invalid({"url": f"is not one that Apprise knows, or lacks a part that the service needs{hint}"})
    if is_forbidden_literal(str(service.host or "")):
        raise Invalid({"url": _FORBIDDEN})
    # XMPP connects from a thread of its own, which the guard does not follow.
    if url.lower().startswith("xmpp") and settings.PROXY and not settings.PROXY.exempts(str(service.host)):
        raise Invalid({"url": f"cannot be used: {socket_guard.NOT_FOR_A_PROXY}"})
    return service


def send(channel: Channel, notification: Notification) -> str:
    """Sends a notification now. Returns what went wrong, or "" if the channel took it."""
    import apprise

    try:
        url = decrypt(channel.encrypted_url)
        sender = apprise.Apprise(service_for(url))
    except (CannotDecrypt, Invalid) as error:
        return str(error)
    with socket_guard.guarding() as dialling:
        result = sender.notify(
            notification.body,
            notification.title,
            notification.tone,
            apprise.NotifyFormat.TEXT,
            timeout=TIMEOUT,
            log_level=logging.DEBUG,
        )
    if result:
        return ""
    if dialling.was_forbidden:
        return f"The URL {_FORBIDDEN}."
    if dialling.no_route:
        return f"No connection was made: {dialling.no_route}."
    lines = list(result.logs())
    exceptions = " ".join(line.message for line in lines if "Exception: " in line.message[:40])
    causes = [cause for phrase, cause in _CAUSES.items() if phrase in exceptions]
    warnings = dict.fromkeys(line.message for line in lines if line.level in ("WARNING", "ERROR"))
    said = " ".join(causes) or without_secrets(" ".join(warnings), url)
    return storable(said)[:300] or f"{channel.service} did not take the message."


def without_secrets(text: str, url: str) -> str:
    """Masks each part of the URL in the text, since any part can be the secret, even its host."""
    parts = re.split(r"[?&][^=&]*=|[/:@,#]", url.partition("://")[2])
    spellings = {spelling for part in parts if len(part) > 3 for spelling in (part, unquote(part))}
    if not spellings:
        return text
    longest_first = sorted(spellings, key=len, reverse=True)
    return re.sub("|".join(map(re.escape, longest_first)), MASK, text, flags=re.IGNORECASE)


def record_try(channel: Channel, error: str) -> None:
    Channel.objects.filter(pk=channel.pk).update(tried_at=clock.now(), error=error)
