"""What each kind of auth takes as its secret, and the request that trades a secret for a token."""

import base64
import json
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import quote_plus, urlencode

from tasks_app.common import addresses
from tasks_app.common.jsontext import parse_typed
from tasks_app.common.masking import DISTINCTIVE_LENGTH, Mask, mask_of
from tasks_app.providers.definition import Auth, Definition
from tasks_app.providers.fields import header_value
from tasks_app.providers.requests import Request

if TYPE_CHECKING:
    from google.oauth2.service_account import Credentials

_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_GOOGLE_AUDIENCE = "https://oauth2.googleapis.com/token"  # whichever address the assertion is sent to
_ASSERTION_SECONDS = 3600


def stored_form(secret: str, definition: Definition) -> str:
    """Checks a pasted secret against its kind of auth, and returns it as it is stored.

    Raises ValueError with the cause, which never quotes the secret.
    """
    if not secret:
        return secret
    auth = definition.auth
    if definition.headers_with_secret and not auth.uses_tokens:
        header_value(secret)
    if auth.kind == "header":
        header_value(secret)
        if auth.prefix.endswith(" ") and secret.lower().startswith(auth.prefix.lower()):
            return secret[len(auth.prefix) :].lstrip()  # pasted with its "Bearer "
    if auth.kind == "basic" and ":" not in secret:
        raise ValueError("must be user:password for basic auth")
    if auth.kind == "google":
        _service_account(secret)
        # One spelling, so that pasting the same file again is no change of key.
        return json.dumps(_key_file(secret), sort_keys=True)
    return secret


def mask_for(auth: Auth, secret: str) -> Mask:
    """Masks the secret, and under basic auth also its password, which a provider may echo by itself."""
    password = secret.partition(":")[2] if auth.kind == "basic" else ""
    return mask_of(secret, password if len(password) >= DISTINCTIVE_LENGTH else "")


def token_request(auth: Auth, secret: str, now: datetime, *, as_basic: bool = False) -> tuple[Request, list[str]]:
    """Builds the request that trades a secret for a token. Also returns its secret parts, for masking.

    With `as_basic`, an OAuth2 client's id and secret go as HTTP Basic, and else in the form.
    """
    headers = {"accept": "application/json", "content-type": "application/x-www-form-urlencoded"}
    if auth.kind == "google":
        from google.auth import jwt

        account, issued = _service_account(secret), int(now.timestamp())
        claims = {"iss": account.service_account_email, "aud": _GOOGLE_AUDIENCE, "scope": auth.scope or _GOOGLE_SCOPE}
        proof = jwt.encode(account.signer, claims | {"iat": issued, "exp": issued + _ASSERTION_SECONDS}).decode()
        url = auth.token_url or _key_file(secret)["token_uri"]
        form, proofs = {"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer", "assertion": proof}, [proof]
    else:
        url, client_id = auth.token_url, auth.client_id or ""
        pair = base64.b64encode(f"{quote_plus(client_id)}:{quote_plus(secret)}".encode()).decode()
        form, proofs = {"grant_type": "client_credentials"}, [secret, pair]
        if as_basic:
            headers["authorization"] = f"Basic {pair}"
        else:
            form |= {"client_id": client_id, "client_secret": secret}
        form |= {name: value for name, value in (("scope", auth.scope), ("audience", auth.audience)) if value}
    return Request("POST", addresses.parse_url(url or ""), headers, urlencode(form).encode()), proofs


def _key_file(secret: str) -> dict[str, Any]:
    """Parses and checks the key file of a Google service account."""
    try:
        info = parse_typed(secret)
    except ValueError as error:
        raise ValueError(f"must be the whole of a service account's key file, but {error}") from None
    if not isinstance(info, dict) or info.get("type", "service_account") != "service_account":
        raise ValueError('must be the key file of a service account, which has "type": "service_account"')
    for name in ("client_email", "private_key", "token_uri"):
        if not (isinstance(info.get(name), str) and info[name]):
            raise ValueError(f"is a key file with no {name}")
    try:
        addresses.parse_allowed_url(info["token_uri"])
    except addresses.BadAddress as error:
        raise ValueError(f"is a key file whose token_uri {error}") from None
    return info


@lru_cache(maxsize=64)  # checking an RSA key takes tens of milliseconds
def _service_account(secret: str) -> "Credentials":
    # Imported here, since it is slow to load and most installations never need it.
    from cryptography.exceptions import UnsupportedAlgorithm
    from google.oauth2.service_account import Credentials

    info = _key_file(secret)
    try:
        account = Credentials.from_service_account_info(info)
        account.sign_bytes(b"")  # a key that is not RSA loads, and fails only here
    except (ValueError, TypeError, AttributeError, UnsupportedAlgorithm):
        raise ValueError("is a key file whose private_key is damaged, or is not an RSA key") from None
    return account
