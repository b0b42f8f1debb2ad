"""The headers that prove who we are, and what to mask because of them."""

import base64
from dataclasses import dataclass, field

from tasks_app.common.encryption import CannotDecrypt
from tasks_app.common.masking import Mask, mask_of
from tasks_app.net.access_tokens import AccessToken, access_token_for
from tasks_app.net.client import HttpClient, NoReply
from tasks_app.providers.account import Account
from tasks_app.providers.auth import mask_for
from tasks_app.rules.statuses import Outcome


@dataclass(frozen=True)
class Credentials:
    headers: dict[str, str] = field(repr=False)
    mask: Mask
    shown: str = field(repr=False)  # what the provider's API knows us by: the secret, or the token got for it
    access_token: AccessToken | None = None

    @property
    def secret_to_write(self) -> str | None:
        """What `{secret}` stands for. One that only buys tokens never goes to the API itself."""
        return None if self.access_token else self.shown

    def note_answer(self, code: int | None) -> None:
        """Stops using a token that the provider has refused."""
        if self.access_token and code == 401:
            self.access_token.retire()


async def credentials_for(account: Account, client: HttpClient, seconds: float) -> Credentials:
    """Decrypts an account's secret, gets a token for it if need be, and makes the headers.

    Raises NoReply with KEY_REJECTED or NO_CONNECTION, since the call that needed them has not been sent.
    """
    auth = account.definition.auth
    try:
        secret = account.secret
    except CannotDecrypt as error:
        raise NoReply(Outcome.KEY_REJECTED, str(error)) from None
    if auth.uses_tokens:
        if not secret:
            raise NoReply(Outcome.KEY_REJECTED, "not sent: the provider has no secret to get a token with")
        access_token = await access_token_for(account.provider_id, auth, secret, client, seconds)
        headers = {auth.name.lower(): auth.prefix + access_token.token}
        return Credentials(headers, mask_of(secret, access_token.token), access_token.token, access_token)
    mask = mask_for(auth, secret)
    if auth.kind == "none" or not secret:
        return Credentials({}, mask, secret)
    if auth.kind == "basic":
        return Credentials({"authorization": f"Basic {base64.b64encode(secret.encode()).decode()}"}, mask, secret)
    return Credentials({auth.name.lower(): auth.prefix + secret}, mask, secret)
