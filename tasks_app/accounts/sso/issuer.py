"""Calls to the identity provider, which OpenID Connect calls the issuer, and the checks on what it says.

mozilla-django-oidc's own backend is not used. It checks neither a token's audience nor its issuer, and its calls would
pass by the address guard and obey the environment's proxy variables.
"""

import base64
import time
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import quote_plus, urlencode

import jwt
from pydantic import BaseModel, ValidationError

from tasks_app.accounts.sso.config import CLIENT_ID, CLIENT_SECRET, DISCOVERY_PATH, ISSUER, configured, is_protected
from tasks_app.common.addresses import BadAddress, parse_url
from tasks_app.common.errors import Unavailable
from tasks_app.common.text import storable
from tasks_app.net.client import NoReply, send_now
from tasks_app.providers.requests import Request
from tasks_app.providers.responses import Reply

_TIMEOUT = 5
_REDISCOVER_EVERY = 600
_CLOCK_SKEW = 120
_LONGEST_SUBJECT = 255
_LONGEST_QUOTE = 200
_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]


class IssuerFault(Unavailable):
    """The issuer gave no usable answer. That says nothing about the person."""

    def __init__(self, message: str) -> None:
        super().__init__("sso_unavailable", storable(message))


class GrantEnded(IssuerFault):
    """The issuer no longer honours the code or the token that we hold, or it takes a new login to learn more."""


class Metadata(BaseModel):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    userinfo_endpoint: str | None = None
    scopes_supported: list[str] = []
    token_endpoint_auth_methods_supported: list[str] = []


class Tokens(BaseModel):
    access_token: str
    refresh_token: str | None = None
    id_token: str | None = None


@dataclass(frozen=True)
class Person:
    subject: str
    name: str
    groups: list[str] | None  # None if the claim is missing


def metadata() -> Metadata:
    return _discovered(configured().issuer, time.monotonic() // _REDISCOVER_EVERY)


@lru_cache(1)
def _discovered(issuer: str, period: float) -> Metadata:
    reply = _call(issuer + DISCOVERY_PATH)
    try:
        found = Metadata.model_validate(reply.body)
    except ValidationError:
        raise IssuerFault(
            f"{issuer}{DISCOVERY_PATH} answered {reply.code}, with no OpenID configuration. Check {ISSUER}."
        ) from None
    if found.issuer.rstrip("/") != issuer:
        raise IssuerFault(f"The identity provider calls itself {quoted(found.issuer)}. Set {ISSUER} to that.")
    for url in (found.authorization_endpoint, found.token_endpoint, found.jwks_uri, found.userinfo_endpoint):
        if url is not None and not is_protected(url):
            raise IssuerFault(f"The identity provider names an address without TLS: {quoted(url)}.")
    return found


def scopes() -> str:
    """What to ask for. Some issuers give groups or a refresh token only if asked, and others refuse the question."""
    offered = [scope for scope in ("groups", "offline_access") if scope in metadata().scopes_supported]
    return " ".join(dict.fromkeys(["openid", *(configured().scopes or ["profile", "email", *offered])]))


def redeem(code: str, code_verifier: str, redirect_uri: str) -> Tokens:
    return _tokens(grant_type="authorization_code", code=code, code_verifier=code_verifier, redirect_uri=redirect_uri)


def refreshed(tokens: Tokens) -> Tokens:
    """New tokens, or the same ones if the issuer gave no means to get any."""
    if not tokens.refresh_token:
        return tokens
    new = _tokens(grant_type="refresh_token", refresh_token=tokens.refresh_token)
    new.refresh_token = new.refresh_token or tokens.refresh_token
    return new


def person_logging_in(tokens: Tokens, nonce: str) -> Person:
    claims = _verified(tokens.id_token or "")
    if claims.get("nonce") != nonce:
        raise IssuerFault("The identity provider's ID token was made for another login.")
    if _groups_in(claims) is None or not _name_in(claims):  # some issuers keep the token small
        claims = _user_info(tokens, claims["sub"]) | claims
    return Person(claims["sub"], _name_in(claims), _groups_in(claims))


def groups_now(tokens: Tokens, subject: str) -> list[str]:
    claims = _verified(tokens.id_token) if tokens.id_token else {}
    if claims and claims["sub"] != subject:
        raise IssuerFault("The identity provider's new ID token is about another person.")
    if _groups_in(claims) is None:
        claims = _user_info(tokens, subject)
    if _groups_in(claims) is None and not tokens.id_token:  # which may be the only place where it names them
        raise GrantEnded("The identity provider names this person's groups only at a login.")
    return _groups_in(claims) or []


def quoted(value: object) -> str:
    """Something that the issuer said, fit for a sentence of ours."""
    return repr(str(value)[:_LONGEST_QUOTE])


def _tokens(**form: str) -> Tokens:
    config, headers = configured(), {"content-type": "application/x-www-form-urlencoded"}
    offered = metadata().token_endpoint_auth_methods_supported
    # Basic is what a client is registered for by default, and a strict issuer then refuses any other way.
    if "client_secret_post" in offered and "client_secret_basic" not in offered:
        form |= {"client_id": config.client_id, "client_secret": config.client_secret}
    else:
        pair = f"{quote_plus(config.client_id)}:{quote_plus(config.client_secret)}"
        headers["authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    reply = _call(metadata().token_endpoint, headers, urlencode(form).encode())
    error = reply.body.get("error") if isinstance(reply.body, dict) else None
    if error == "invalid_grant":
        raise GrantEnded("The identity provider no longer accepts this login. Try again.")
    if error in ("invalid_client", "unauthorized_client") or reply.code == 401:
        raise IssuerFault(f"The identity provider does not accept Longwatch. Check {CLIENT_ID} and {CLIENT_SECRET}.")
    try:
        return Tokens.model_validate(reply.body)
    except ValidationError:
        said = f" and {quoted(error)}" if error else ""
        raise IssuerFault(f"The identity provider answered {reply.code}{said}, with no tokens.") from None


def _verified(id_token: str) -> dict[str, Any]:
    """The claims of an ID token that the issuer has signed for Longwatch, and that has not expired."""
    client_id = configured().client_id
    try:
        header = jwt.get_unverified_header(id_token)
        if header.get("alg") not in _ALGORITHMS:
            raise jwt.InvalidAlgorithmError(f"It must be signed with one of {', '.join(_ALGORITHMS)}")
        claims = jwt.decode(
            id_token,
            _signing_key(header),
            algorithms=_ALGORITHMS,
            audience=client_id,
            issuer=metadata().issuer,
            leeway=_CLOCK_SKEW,
            options={"require": ["exp", "sub"]},
        )
    except jwt.PyJWTError as error:
        raise IssuerFault(f"The identity provider's ID token is not valid: {error}.") from None
    if claims.get("azp", client_id) != client_id:
        raise IssuerFault("The identity provider's ID token was made for another application.")
    if not (0 < len(claims["sub"]) <= _LONGEST_SUBJECT and claims["sub"].isprintable()):
        raise IssuerFault("The identity provider's ID token has no usable subject.")
    return claims


def _signing_key(header: dict[str, Any]) -> jwt.PyJWK:
    """It is fetched each time, so a key that the issuer has rotated or withdrawn counts at once."""
    published = _call(metadata().jwks_uri).body
    keys = published.get("keys") if isinstance(published, dict) else None
    for key in keys if isinstance(keys, list) else []:
        is_for_signing = isinstance(key, dict) and key.get("use", "sig") == "sig"
        if is_for_signing and header.get("kid") in (None, key.get("kid")):
            return jwt.PyJWK(key, key.get("alg", header["alg"]))
    raise IssuerFault("The identity provider does not publish the key that signed its ID token.")


def _user_info(tokens: Tokens, subject: str) -> dict[str, Any]:
    if not (url := metadata().userinfo_endpoint):
        return {}
    reply = _call(url, {"authorization": f"Bearer {tokens.access_token}"})
    if reply.code in (400, 401, 403):
        raise GrantEnded(f"The identity provider refused to describe this person, with {reply.code}.")
    if reply.code != 200 or not isinstance(reply.body, dict) or reply.body.get("sub") != subject:
        raise IssuerFault(f"The identity provider answered {reply.code}, with no description of this person.")
    return reply.body


def _name_in(claims: dict[str, Any]) -> str:
    names = (claims.get(claim) for claim in ("preferred_username", "email", "name"))
    return next((name for name in names if name and isinstance(name, str)), "")


def _groups_in(claims: dict[str, Any]) -> list[str] | None:
    """The claim's name may have dots in it, as a URL does, or be a path such as realm_access.roles."""
    name = configured().groups_claim
    value: Any = claims
    for step in [name] if name in claims else name.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    if isinstance(value, str):
        return [value]
    return [group for group in value if isinstance(group, str)] if isinstance(value, list) else None


def _call(url: str, headers: dict[str, str] | None = None, form: bytes = b"") -> Reply:
    try:
        headers = {"accept": "application/json", **(headers or {})}
        return send_now(Request("POST" if form else "GET", parse_url(url), headers, form), _TIMEOUT)
    except BadAddress as error:
        raise IssuerFault(f"The identity provider's address {quoted(url)} {error}.") from None
    except NoReply as error:
        raise IssuerFault(f"The identity provider cannot be reached: {error.problem}.") from None
