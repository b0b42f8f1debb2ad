"""One signed POST, and what came of it."""

import base64
import json
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from urllib.parse import urlsplit

import httpx
import standardwebhooks
from django.core.serializers.json import DjangoJSONEncoder
from pydantic import BaseModel, Field

from tasks_app.common.encryption import CannotDecrypt, decrypt
from tasks_app.common.masking import DISTINCTIVE_LENGTH, Mask
from tasks_app.common.text import storable
from tasks_app.models import Webhook, clock
from tasks_app.net.client import HttpClient, NoReply
from tasks_app.providers.requests import Request
from tasks_app.rules.statuses import Outcome

TIMEOUT = 15
OLD_SECRET_LASTS = timedelta(days=1)
_EXCERPT = 200


class Try(BaseModel):
    at: datetime
    seconds: float
    http_status: int | None = None
    error: str | None = None
    reduced: bool = Field(False, description="The whole event was refused, and this try left out its large values.")
    dropped: bool = Field(False, description="The receiver ended the connection without an answer.")


@dataclass(frozen=True)
class Answer:
    tried: Try
    retry_after: float = 0
    refused_whole: Try | None = None  # the try before a `reduced` one


def new_secret() -> str:
    return f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"


def message_id(task_uid: str, event_id: int) -> str:
    """Returns the `webhook-id`: the same for every try and replay, and never that of another installation's event."""
    return f"msg_{task_uid}_{event_id}"


def encoded(body: object) -> bytes:
    return json.dumps(body, cls=DjangoJSONEncoder, separators=(",", ":")).encode()


def old_secret_until(webhook: Webhook) -> datetime | None:
    """Returns until when deliveries are also signed with the previous secret, or None if they are not."""
    until = webhook.rotated_at and webhook.rotated_at + OLD_SECRET_LASTS
    return until if until and until > clock.now() else None


async def post(client: HttpClient, webhook: Webhook, identifier: str, body: bytes, limit: float = TIMEOUT) -> Answer:
    """Signs and sends one body, within `limit` seconds. A failure is returned, not raised."""
    began = clock.now()

    def tried(http_status: int | None, error: str | None) -> Try:
        seconds = round((clock.now() - began).total_seconds(), 3)
        return Try(at=began, seconds=seconds, http_status=http_status, error=error and storable(error))

    try:
        keys = _secrets(webhook)
        reply = await client.send(_signed(webhook.url, keys, identifier, body, began), limit)
    except (NoReply, CannotDecrypt) as error:
        dropped = isinstance(error, NoReply) and error.outcome is Outcome.DROPPED
        return Answer(tried(None, str(error)).model_copy(update={"dropped": dropped}))
    if 200 <= reply.code < 300:
        return Answer(tried(reply.code, None))
    reason = "redirects are not followed" if 300 <= reply.code < 400 else _excerpt(reply.text, keys, webhook.url)
    summary = f"HTTP {reply.code}: {reason}".removesuffix(": ")
    return Answer(tried(reply.code, summary), reply.retry_after(began) or 0)


def _excerpt(text: str, keys: list[str], url: str) -> str:
    """Returns the start of a receiver's reply on one line, without the secrets, or the URL's parts that may be one."""
    parts = urlsplit(url)
    private = [part for part in (parts.path, parts.query) if len(part) >= DISTINCTIVE_LENGTH]
    masked = Mask(*keys, *private).text(text[: 10 * _EXCERPT])
    return " ".join(masked.split())[:_EXCERPT]


def _secrets(webhook: Webhook) -> list[str]:
    old = [webhook.encrypted_old_secret] if old_secret_until(webhook) else []
    return [decrypt(encrypted) for encrypted in (webhook.encrypted_secret, *old) if encrypted]


def _signed(url: str, keys: list[str], identifier: str, body: bytes, now: datetime) -> Request:
    text = body.decode()
    headers = {
        "content-type": "application/json",
        "webhook-id": identifier,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(standardwebhooks.Webhook(key).sign(identifier, now, text) for key in keys),
    }
    return Request("POST", httpx.URL(url), headers, body)
