"""What an admin does with webhooks."""

import asyncio
import contextlib
import secrets
from collections.abc import Sequence
from typing import Any

from django.db import transaction
from django.db.models import Count, QuerySet

from tasks_app.common import addresses
from tasks_app.common.encryption import CannotDecrypt, decrypt, encrypt
from tasks_app.common.errors import Invalid, NotFound, Refused
from tasks_app.common.limits import MAX_ADDRESS_LENGTH
from tasks_app.common.stamps import require_unchanged, stamp_of
from tasks_app.common.text import folded, plain_name, storable, typed
from tasks_app.models import AuditEntry, Delivery, Token, Webhook, clock
from tasks_app.net.client import HttpClient
from tasks_app.notify import events
from tasks_app.notify.webhooks import message
from tasks_app.rules.roles import Actor, Role


def named(actor: Actor, name: str) -> Webhook:
    actor.require(Role.ADMIN)
    if webhook := Webhook.objects.filter(name=storable(folded(name))).first():
        return webhook
    raise NotFound(f"There is no webhook named {name!r}.")


def _locked(actor: Actor, name: str) -> Webhook:
    """The webhook as it is under its lock, which keeps workers from queueing more meanwhile."""
    list(Webhook.objects.select_for_update().filter(pk=named(actor, name).pk))
    return named(actor, name)


def settings_stamp(webhook: Webhook) -> str:
    settings = (webhook.url, webhook.types, webhook.token_id, webhook.paused, webhook.omit_large)
    return stamp_of(webhook.pk, *settings, webhook.stopped_at)


def secret_stamp(webhook: Webhook) -> str:
    return stamp_of(webhook.pk, webhook.rotated_at)


@transaction.atomic
def save(
    actor: Actor,
    name: str,
    url: str,
    types: Sequence[str],
    token: str | None,
    *,
    paused: bool = False,
    omit_large: bool = False,
    only_new: bool = False,
    shown: str | None = None,
) -> tuple[Webhook, bool]:
    """Adds or changes a webhook, and says whether it is new.

    A new webhook starts with the next event. An old one keeps its secret and its cursor. If `token` is None it keeps
    its token too, so that a change of address never hands one client everyone's tasks.
    """
    actor.require(Role.ADMIN)
    name = plain_name(name)
    values: dict[str, Any] = {
        "url": _url(url),
        "types": events.known_types("types", types),
        "paused": paused,
        "omit_large": omit_large,
    }
    if token is not None:
        values["token"] = _client(token)
    first = values | {"encrypted_secret": encrypt(message.new_secret()), "cursor": events.newest_id()}
    webhook, created = Webhook.objects.select_for_update().get_or_create(name=name, defaults=first)
    if only_new and not created:
        raise Invalid({"name": "is taken"})
    require_unchanged(shown, settings_stamp(webhook), "The webhook")
    if not _secret_can_be_read(webhook):
        values |= {"encrypted_secret": first["encrypted_secret"], "encrypted_old_secret": "", "rotated_at": None}
    if webhook.paused and not paused:  # its receiver starts afresh, or the backlog would be given up as stale
        values |= {"stopped_at": None, "failing_since": None}
    changed = {key: value for key, value in values.items() if getattr(webhook, key) != value}
    for key, value in changed.items():
        setattr(webhook, key, value)
    webhook.save(update_fields=list(changed))
    if "token" in changed and webhook.token:  # the receiver may now be another team's
        webhook.deliveries.exclude(event__task__owner=webhook.token).delete()
    if "url" in changed:
        webhook.deliveries.filter(due_at__gt=clock.now(), lease_until=None).update(due_at=clock.now())
    if created or changed:
        AuditEntry.record(actor, "webhook.saved", name, _described(webhook))
    return webhook, created


@transaction.atomic
def resume(actor: Actor, name: str, shown: str | None = None) -> None:
    """Lets a paused or stopped webhook send what has waited."""
    webhook = _locked(actor, name)
    if webhook.paused:
        save(actor, name, webhook.url, webhook.types, None, omit_large=webhook.omit_large, shown=shown)


def _url(text: str) -> str:
    try:
        return str(addresses.parse_allowed_url(typed("url", text, MAX_ADDRESS_LENGTH)))
    except addresses.HoldsCredentials:  # the usual advice, to give them as the secret, is for providers
        raise Invalid({"url": "must not hold a user name or password"}) from None
    except addresses.BadAddress as error:
        raise Invalid({"url": str(error)}) from None


def _client(name: str) -> Token | None:
    if not (name := storable(folded(name))):
        return None
    if token := Token.objects.filter(role=Role.CLIENT, folded_name=name).first():
        return token
    raise Invalid({"token": "must be the name of a client token"})


def _secret_can_be_read(webhook: Webhook) -> bool:
    with contextlib.suppress(CannotDecrypt):
        return bool(decrypt(webhook.encrypted_secret))
    return False


def origin(webhook: Webhook) -> str:
    """Returns the part of the webhook's address that may be shown. The rest may hold a token."""
    return addresses.origin_of(addresses.parse_url(webhook.url))


def _described(webhook: Webhook) -> str:
    whose = f" of token {webhook.token.name}" if webhook.token else ""
    types = ", ".join(webhook.types) or "All events"
    paused = " Paused." if webhook.paused else ""
    omits = " Large results are left out." if webhook.omit_large else ""
    return f"{types}{whose}, to {origin(webhook)}.{omits}{paused}"


@transaction.atomic
def delete(actor: Actor, name: str, shown: str | None = None) -> None:
    webhook = _locked(actor, name)
    require_unchanged(shown, settings_stamp(webhook), "The webhook")
    AuditEntry.record(actor, "webhook.deleted", webhook.name)
    webhook.delete()


@transaction.atomic
def rotate_secret(actor: Actor, name: str, shown: str | None = None) -> Webhook:
    """Gives the webhook a new secret.

    Deliveries are signed with both for a day, so that the receiver can change over without a gap.
    """
    webhook = _locked(actor, name)
    require_unchanged(shown, secret_stamp(webhook), "The secret")
    webhook.encrypted_old_secret = webhook.encrypted_secret if _secret_can_be_read(webhook) else ""
    webhook.encrypted_secret = encrypt(message.new_secret())
    webhook.rotated_at = clock.now()
    webhook.save(update_fields=["encrypted_secret", "encrypted_old_secret", "rotated_at"])
    AuditEntry.record(actor, "webhook.secret_rotated", webhook.name)
    return webhook


@transaction.atomic
def replay(actor: Actor, name: str, delivery_id: int | None = None) -> int:
    """Sends one delivery again, or else all that have not arrived. Returns how many, less those now in flight."""
    webhook, now = _locked(actor, name), clock.now()
    if webhook.suspended:
        raise Refused("suspended", f"The token {webhook.token} is revoked or has expired, so its webhook gets nothing.")
    if delivery_id is None:
        chosen = webhook.deliveries.filter(state__in=[Delivery.State.PENDING, Delivery.State.GIVEN_UP])
    else:
        chosen = webhook.deliveries.filter(pk=delivery_id)
        if not chosen.exists():
            raise NotFound("There is no such delivery.")
    afresh = {"state": Delivery.State.PENDING, "tries": 0, "queued_at": now, "due_at": now, "lease_until": None}
    count = chosen.exclude(lease_until__gt=now).update(**afresh)
    if count:
        AuditEntry.record(actor, "webhook.replayed", webhook.name, f"Deliveries: {count}.")
    return count


def send_test(actor: Actor, name: str) -> message.Try:
    webhook = named(actor, name)
    body = message.encoded({"type": "webhook.test", "at": clock.now(), "task": None})

    async def post() -> message.Answer:
        async with HttpClient() as client:
            return await message.post(client, webhook, f"msg_test_{secrets.token_hex(8)}", body)

    return asyncio.run(post()).tried


def log_of(webhook: Webhook, state: str = "") -> QuerySet[Delivery]:
    deliveries = webhook.deliveries.select_related("event__task")
    return deliveries.filter(state=state) if state else deliveries


def undelivered(webhook: Webhook) -> dict[str, int]:
    """Counts the webhook's pending and given-up deliveries."""
    states = [Delivery.State.PENDING.value, Delivery.State.GIVEN_UP.value]
    counts = webhook.deliveries.filter(state__in=states).values_list("state").annotate(n=Count("*"))
    return dict.fromkeys(states, 0) | dict(counts)
