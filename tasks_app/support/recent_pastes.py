"""Keeps what someone has pasted for a short while, so that its page has an address, and Back returns to it.

The text may be a customer's e-mail. So the address holds only a random key, which works for nobody else.
"""

from contextlib import suppress

from django.core.exceptions import ValidationError

from tasks_app.common.encryption import CannotDecrypt, decrypt, encrypt
from tasks_app.models import Paste, User, clock


def keep(user: User, text: str) -> str:
    """Stores the text, and returns its key. Housekeeping deletes it once it has expired."""
    return Paste.objects.create(user=user, encrypted_text=encrypt(text), expires_at=clock.now() + Paste.LASTS).pk.hex


def recall(user: User, key: str) -> str | None:
    """Returns the text, or None if it has expired or is someone else's."""
    with suppress(Paste.DoesNotExist, ValidationError, CannotDecrypt):
        return decrypt(Paste.objects.get(pk=key, user=user, expires_at__gt=clock.now()).encrypted_text)
    return None
