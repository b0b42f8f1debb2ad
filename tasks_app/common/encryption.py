"""Secrets at rest, under a key derived from the installation's own."""

import base64

from cryptography.fernet import Fernet, InvalidToken
from django.utils.crypto import salted_hmac


class CannotDecrypt(Exception):
    def __init__(self) -> None:
        super().__init__("the stored secret was encrypted under another secret key: enter it again")


def _fernet() -> Fernet:
    return Fernet(base64.urlsafe_b64encode(salted_hmac("longwatch.sealing", "", algorithm="sha256").digest()))


def encrypt(secret: str) -> str:
    return _fernet().encrypt(secret.encode()).decode() if secret else ""


def decrypt(encrypted: str) -> str:
    try:
        return _fernet().decrypt(encrypted).decode() if encrypted else ""
    except InvalidToken:
        raise CannotDecrypt from None
