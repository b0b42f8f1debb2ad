"""The headers that prove who we are, and what to mask because of them."""

import base64
from dataclasses import dataclass, field

from tasks_app.engine.outbound import NoReply, Outbound
from tasks_app.providers.account import Account
from tasks_app.providers.masking import DISTINCTIVE_LENGTH, Mask, mask_of
from tasks_app.providers.sealing import CannotUnseal
from tasks_app.rules.statuses import Outcome


@dataclass(frozen=True)
class Credentials:
    headers: dict[str, str] = field(repr=False)
    mask: Mask


async def credentials_for(account: Account, outbound: Outbound) -> Credentials:
    """Raises NoReply with KEY_REJECTED or NO_CONNECTION, since the call that needed them has not been sent."""
    auth = account.definition.auth
    try:
        secret = account.secret
    except CannotUnseal as error:
        raise NoReply(Outcome.KEY_REJECTED, str(error)) from None
    if auth.kind == "none" or not secret:
        return Credentials({}, mask_of(secret))
    if auth.kind == "basic":
        password = secret.partition(":")[2]
        mask = mask_of(secret, password if len(password) >= DISTINCTIVE_LENGTH else "")
        return Credentials({"authorization": f"Basic {base64.b64encode(secret.encode()).decode()}"}, mask)
    return Credentials({auth.name.lower(): auth.prefix + secret}, mask_of(secret))
