"""The settings of single sign-on. They are read before Django is set up."""

import ipaddress
import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from importlib.util import find_spec
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from tasks_app.common.durations import seconds_in
from tasks_app.rules.roles import Role

DISCOVERY_PATH = "/.well-known/openid-configuration"
ISSUER = "LONGWATCH_OIDC_ISSUER"
CLIENT_ID = "LONGWATCH_OIDC_CLIENT_ID"
CLIENT_SECRET = "LONGWATCH_OIDC_CLIENT_SECRET"
GROUPS_CLAIM = "LONGWATCH_OIDC_GROUPS_CLAIM"
SCOPES = "LONGWATCH_OIDC_SCOPES"
RECHECK = "LONGWATCH_OIDC_RECHECK"
GROUPS = {  # the highest role first
    Role.ADMIN: "LONGWATCH_OIDC_ADMIN_GROUPS",
    Role.OPERATOR: "LONGWATCH_OIDC_OPERATOR_GROUPS",
    Role.SUPPORT: "LONGWATCH_OIDC_SUPPORT_GROUPS",
}
_ALL = (ISSUER, CLIENT_ID, CLIENT_SECRET, GROUPS_CLAIM, SCOPES, RECHECK, *GROUPS.values())
_LONGEST_RECHECK = 86400


@dataclass(frozen=True)
class Config:
    issuer: str  # without a closing slash
    client_id: str
    client_secret: str = field(repr=False)
    groups: dict[Role, list[str]]
    groups_claim: str
    scopes: list[str]  # if there are none, they are chosen from those that the issuer offers
    recheck: timedelta

    @property
    def trusted_for(self) -> timedelta:
        """How long the issuer's last word on a person holds, so that a short outage logs nobody out."""
        return 3 * self.recheck

    def role_for(self, groups: Collection[str]) -> Role | None:
        """The highest role that any of these groups gives."""
        return next((role for role, names in self.groups.items() if any(name in groups for name in names)), None)


def configured() -> Config:
    """The settings in force, for code that runs only while single sign-on is set up."""
    if settings.SSO is None:
        raise ImproperlyConfigured("Single sign-on is not set up.")
    return settings.SSO


def config_in(environment: Mapping[str, str]) -> Config | None:
    """Returns None if single sign-on is not asked for, and raises ImproperlyConfigured if it is only half set up."""
    given = {name: environment.get(name, "").strip() for name in _ALL}
    if not any(given.values()):
        return None
    if missing := [name for name in (ISSUER, CLIENT_ID, CLIENT_SECRET) if not given[name]]:
        raise ImproperlyConfigured(f"Single sign-on also needs {' and '.join(missing)}.")
    issuer = given[ISSUER].rstrip("/").removesuffix(DISCOVERY_PATH).rstrip("/")
    if not is_protected(issuer):
        raise ImproperlyConfigured(f"{ISSUER} must be like https://login.example.com, but is {given[ISSUER]!r}.")
    groups = {role: _group_names(name, given[name]) for role, name in GROUPS.items()}
    if not any(groups.values()):
        raise ImproperlyConfigured(f"Single sign-on would let nobody in. Set one of {', '.join(GROUPS.values())}.")
    if not find_spec("mozilla_django_oidc"):
        raise ImproperlyConfigured("Single sign-on needs its library. Install Longwatch again with the [sso] extra.")
    return Config(
        issuer=issuer,
        client_id=given[CLIENT_ID],
        client_secret=given[CLIENT_SECRET],
        groups=groups,
        groups_claim=given[GROUPS_CLAIM] or "groups",
        scopes=given[SCOPES].replace(",", " ").split(),
        recheck=_interval(given[RECHECK] or "5m"),
    )


def is_protected(url: str) -> bool:
    """Whether what is sent to this address has TLS, or stays on this machine."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.hostname and parts.port != 0 and parts.username is None and parts.scheme in ("http", "https"):
            host = parts.hostname
            return parts.scheme == "https" or host == "localhost" or ipaddress.ip_address(host).is_loopback
    return False


def _group_names(setting: str, text: str) -> list[str]:
    """Reads names between commas, or a JSON list, which a name with a comma in it needs."""
    if not text.startswith("["):
        return [name for name in map(str.strip, text.split(",")) if name]
    with suppress(ValueError):
        names = json.loads(text)
        if all(isinstance(name, str) and name for name in names):
            return list(names)
    raise ImproperlyConfigured(f'{setting} must be names between commas, or a JSON list such as ["a", "b"].')


def _interval(text: str) -> timedelta:
    with suppress(ValueError):
        if 1 <= (seconds := seconds_in(text)) <= _LONGEST_RECHECK:
            return timedelta(seconds=seconds)
    raise ImproperlyConfigured(f"{RECHECK} must be a time from 1s to 24h, such as 5m, but is {text!r}.")
