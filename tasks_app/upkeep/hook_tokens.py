"""Keeping the secret part of each callback address out of a backup.

It is in its provider's row, and in every reply that echoes the address. In the backup, a stand-in has its place in
all of them, and the manifest has the token itself, encrypted.
"""

from collections.abc import Iterable
from typing import Self

from tasks_app.common.encryption import CannotDecrypt, decrypt, encrypt
from tasks_app.models import Provider
from tasks_app.models.providers import new_hook_token


class StandIns:
    def __init__(self, tokens: dict[str, str]) -> None:
        self._tokens = tokens  # by their stand-ins

    @classmethod
    def for_tokens(cls, tokens: Iterable[str]) -> Self:
        return cls({new_hook_token(): token for token in tokens})

    @classmethod
    def opened(cls, encrypted: dict[str, str]) -> Self:
        try:
            return cls({stand_in: decrypt(token) for stand_in, token in encrypted.items()})
        except CannotDecrypt:  # the stand-ins will not do, since whoever has the backup knows them
            return cls({stand_in: new_hook_token() for stand_in in encrypted})

    def encrypted(self) -> dict[str, str]:
        return {stand_in: encrypt(token) for stand_in, token in self._tokens.items()}

    def hide(self, table: str, line: bytes) -> bytes:
        return _replaced(table, line, zip(self._tokens.values(), self._tokens, strict=True))

    def reveal(self, table: str, line: bytes) -> bytes:
        return _replaced(table, line, self._tokens.items())


def _replaced(table: str, line: bytes, pairs: Iterable[tuple[str, str]]) -> bytes:
    if table == Provider._meta.db_table or b"hooks" in line:  # however the address's slashes are escaped
        for old, new in pairs:
            line = line.replace(old.encode(), new.encode())
    return line
