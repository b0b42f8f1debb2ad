"""Keeping out of a backup the secrets that the database holds in clear.

They are the secret part of each callback address, which is also in every reply that echoes the address, and the
webhooks' URLs, which may carry a token. In the backup, a stand-in has the place of each, and the manifest has the
secret itself, encrypted.
"""

import json
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

from tasks_app.common.encryption import CannotDecrypt, decrypt, encrypt
from tasks_app.models import Provider, Webhook
from tasks_app.models.providers import new_hook_token

LOST_URL_ENDING = ".url-lost.invalid/"  # no host can have such a name

Secrets = dict[str, str]  # by their stand-ins


@dataclass(frozen=True)
class StandIns:
    hook_tokens: Secrets
    webhook_urls: Secrets

    @classmethod
    def for_the_database(cls) -> Self:
        return cls(
            {new_hook_token(): token for token in Provider.objects.values_list("hook_token", flat=True)},
            {_dead_url(): url for url in set(Webhook.objects.values_list("url", flat=True))},
        )

    @classmethod
    def opened(cls, hook_tokens: Secrets, webhook_urls: Secrets) -> Self:
        return cls(_decrypted(hook_tokens, new_hook_token), _decrypted(webhook_urls, _dead_url))

    def hide(self, table: str, line: bytes) -> bytes:
        for stand_in, secret in self._found_in(table, line):
            line = line.replace(secret.encode(), stand_in.encode())
        return line

    def reveal(self, table: str, line: bytes) -> bytes:
        for stand_in, secret in self._found_in(table, line):
            line = line.replace(stand_in.encode(), secret.encode())
        return line

    def _found_in(self, table: str, line: bytes) -> Iterable[tuple[str, str]]:
        """Gives the stand-ins and secrets that this line may hold, spelled as it would spell them."""
        if table == Webhook._meta.db_table:  # with their quotes, since one URL can be the start of another
            return [(_quoted(stand_in), _quoted(url)) for stand_in, url in self.webhook_urls.items()]
        if table == Provider._meta.db_table or b"hooks" in line:  # however the address's slashes are escaped
            return self.hook_tokens.items()
        return ()


def encrypted(plain: Secrets) -> Secrets:
    return {stand_in: encrypt(secret) for stand_in, secret in plain.items()}


def _decrypted(stored: Secrets, make_new: Callable[[], str]) -> Secrets:
    try:
        return {stand_in: decrypt(secret) for stand_in, secret in stored.items()}
    except CannotDecrypt:  # the stand-ins will not do, since whoever has the backup knows them
        return {stand_in: make_new() for stand_in in stored}


def _dead_url() -> str:
    return f"https://{secrets.token_hex(6)}{LOST_URL_ENDING}"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
