"""Bringing every stored secret under the secret key, after that has changed. Longwatch must be stopped."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.db import transaction

from tasks_app.common import encryption
from tasks_app.common.encryption import CannotDecrypt
from tasks_app.models import AuditEntry, Channel, Installation, Paste, Provider, User, Webhook
from tasks_app.rules.roles import COMMAND_LINE
from tasks_app.upkeep.stand_ins import LOST_URL_ENDING

ENCRYPTED_COLUMNS: dict[Any, tuple[str, ...]] = {
    Provider: ("encrypted_secret",),
    Webhook: ("encrypted_secret", "encrypted_old_secret"),
    Channel: ("encrypted_url",),
    User: ("encrypted_sso_tokens",),
    Paste: ("encrypted_text",),
}


@transaction.atomic
def finish() -> int:
    """Encrypts the secrets again, retires the old keys, and returns how many secrets that changed."""
    count = encrypt_again()
    installation, current = Installation.current(), encryption.fingerprint(settings.SECRET_KEY)
    old = {encryption.fingerprint(key) for key in settings.OLD_SECRET_KEYS}
    installation.retired_keys = sorted(old.union(installation.retired_keys) - {current})
    installation.save()
    AuditEntry.record(COMMAND_LINE, "key.rotated", "the secret key", f"Its fingerprint is now {current}.")
    return count


def encrypt_again() -> int:
    """Brings each secret that only an old key opens under the secret key, and returns their number."""
    found = list(_under_old_keys())
    for row, column, secret in found:
        setattr(row, column, encryption.encrypt(secret))
        row.save(update_fields=[column])
    return len(found)


def is_unfinished() -> bool:
    return any(_under_old_keys())


def has_a_key_to_retire() -> bool:
    old = set(map(encryption.fingerprint, settings.OLD_SECRET_KEYS))
    return bool(old.difference(Installation.current().retired_keys)) or is_unfinished()


def opens_none() -> bool:
    """Whether there are providers' keys, and the keys here open none of them."""
    stored = Provider.objects.filter(managed_by="").exclude(encrypted_secret="")
    return stored.exists() and not any(map(opens, stored.values_list("encrypted_secret", flat=True)))


def key_is_retired() -> bool:
    return encryption.fingerprint(settings.SECRET_KEY) in Installation.current().retired_keys


def _under_old_keys() -> Iterator[tuple[Any, str, str]]:
    for model, columns in ENCRYPTED_COLUMNS.items():
        for row in model.objects.all():
            for column in columns:
                if (encrypted := getattr(row, column)) and not encryption.is_under_the_secret_key(encrypted):
                    with suppress(CannotDecrypt):
                        yield row, column, encryption.decrypt(encrypted)


def to_enter_again() -> list[str]:
    """Says, for each secret that no key here opens, what an admin has to do."""
    providers = Provider.objects.filter(managed_by="", archived_at=None)
    without_a_url = Webhook.objects.filter(url__endswith=LOST_URL_ENDING).order_by("name")
    remedies = [
        (providers, "encrypted_secret", "The key of the provider {0}. Run `longwatch provider set-secret {0}`."),
        (
            Webhook.objects.exclude(pk__in=without_a_url),
            "encrypted_secret",
            "The secret of the webhook {0}. Rotate it on its page, and give its receiver the new one.",
        ),
        (Channel.objects.all(), "encrypted_url", "The URL of the alert channel {0}. Enter it at /alerts/channels/."),
    ]
    return [
        remedy.format(name)
        for rows, column, remedy in remedies
        for name, encrypted in rows.order_by("name").values_list("name", column)
        if not opens(encrypted)
    ] + [
        f"The URL of the webhook {name}. Enter it on its page, then rotate its secret and give its receiver that."
        for name in without_a_url.values_list("name", flat=True)
    ]


def opens(encrypted: str) -> bool:
    try:
        encryption.decrypt(encrypted)
    except CannotDecrypt:
        return False
    return True
