"""Secrets at rest. They are encrypted under the installation's secret key, and its old keys still open them."""

import base64

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings
from django.utils.crypto import salted_hmac


class CannotDecrypt(Exception):
    def __init__(self) -> None:
        super().__init__("the stored secret was encrypted under another secret key: enter it again")


def known_keys() -> list[str]:
    """The secret key, and then the old ones. Those only decrypt: nothing that they signed is believed."""
    return [settings.SECRET_KEY, *settings.OLD_SECRET_KEYS]


def fingerprint(key: str) -> str:
    """Names a key without giving it away."""
    return salted_hmac("longwatch.fingerprint", "", key, algorithm="sha256").hexdigest()[:12]


def _fernet(key: str) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(salted_hmac("longwatch.sealing", "", key, algorithm="sha256").digest()))


def encrypt(secret: str) -> str:
    return _fernet(settings.SECRET_KEY).encrypt(secret.encode()).decode() if secret else ""


def decrypt(encrypted: str) -> str:
    try:
        return MultiFernet(map(_fernet, known_keys())).decrypt(encrypted).decode() if encrypted else ""
    except InvalidToken:
        raise CannotDecrypt from None


def is_under_the_secret_key(encrypted: str) -> bool:
    try:
        _fernet(settings.SECRET_KEY).decrypt(encrypted)
    except InvalidToken:
        return False
    return True
