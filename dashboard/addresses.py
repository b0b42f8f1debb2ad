"""The settings that hold addresses, in the exact forms that Django and uvicorn compare."""

import ipaddress
from collections.abc import Iterable
from contextlib import suppress

from django.core.exceptions import ImproperlyConfigured
from yarl import URL


def origin_of(url: str) -> str:
    """A URL's origin as a browser sends it: in lower case, and without the scheme's own port."""
    with suppress(ValueError):
        parsed = URL(url)
        if parsed.scheme in ("http", "https") and parsed.host:
            return str(parsed.origin())
    raise ImproperlyConfigured(f"LONGWATCH_PUBLIC_URL must be like https://longwatch.example.com, but is {url!r}.")


def host_names(entries: Iterable[str]) -> list[str]:
    """Strips each entry to its host name. Django compares names alone, so a scheme or a port would never match."""
    names = []
    for entry in filter(None, map(str.strip, entries)):
        url = entry if "://" in entry else f"//{in_url(entry)}"
        try:
            names.append(URL(url).host_subcomponent or entry)
        except ValueError:
            raise ImproperlyConfigured(f"LONGWATCH_ALLOWED_HOSTS has {entry!r}, which is no host name.") from None
    return names


def networks(entries: Iterable[str]) -> list[str]:
    try:
        return [str(ipaddress.ip_network(entry, strict=False)) for entry in map(str.strip, entries) if entry]
    except ValueError as error:
        raise ImproperlyConfigured(f"LONGWATCH_TRUSTED_PROXIES takes addresses and networks: {error}.") from None


def in_url(host: str) -> str:
    """A host as it is written in a URL, where an IPv6 address goes in brackets."""
    return f"[{host}]" if host.count(":") > 1 and "[" not in host else host
