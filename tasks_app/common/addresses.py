"""Where a call may go, and how a value takes its place in a URL."""

import contextlib
import ipaddress
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

import httpx

ONE_LINK = re.compile(r"https?://\S+", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"\{(\+?)(\w+)\}")
# Cloud metadata services that sit outside the link-local ranges.
_METADATA = {
    ipaddress.ip_address(address) for address in ("fd00:ec2::254", "fd20:ce::254", "100.100.100.200", "168.63.129.16")
}
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class BadAddress(ValueError):
    """A URL that cannot be called. The message follows its name, as in "base_url is not a valid URL"."""


class HoldsCredentials(BadAddress):
    """A URL with a user name or a password in it."""


class BadPlaceholder(BadAddress):
    """A URL template's `{name}` has no value, or one that cannot go there."""

    def __init__(self, message: str, name: str) -> None:
        super().__init__(message)
        self.name = name


def parse_url(text: str) -> httpx.URL:
    """Parses an http or https URL that names a host and holds no credentials."""
    try:
        url = httpx.URL(text)
        host, port = url.host, url.port
        url.raw_host.decode().encode("idna")  # the resolver would raise on an empty or over-long label
    except (httpx.InvalidURL, ValueError):
        raise BadAddress("is not a valid URL") from None
    if url.scheme not in ("http", "https") or not host:
        raise BadAddress("must start with http:// or https:// and name a host")
    if "%" in host or (port is not None and not 0 < port < 65536):
        raise BadAddress("has a host or a port that is not valid")
    if url.userinfo:
        raise HoldsCredentials("must not hold a user name or password: give those as the secret")
    return url


def parse_allowed_url(text: str) -> httpx.URL:
    """Parses a URL, and refuses at once a forbidden IP address. A name is checked later, as the socket opens."""
    url = parse_url(text)
    if is_forbidden_literal(url.host):
        raise BadAddress("is a link-local or metadata address, which is never called")
    return url


def origin_of(url: httpx.URL) -> str:
    # httpx drops a default port only after a lower-case scheme.
    host = url.netloc.decode().removesuffix(":443" if url.scheme == "https" else ":80")
    return f"{url.scheme}://{host}"


def is_forbidden(address: str) -> bool:
    """Whether an IP address must never be called. Raises ValueError for a name.

    Link-local addresses hand out a cloud machine's own credentials. Private ones are allowed, since many providers are
    on a private network.
    """
    ip = _as_reached(address)
    return ip.is_link_local or ip.is_multicast or ip in _METADATA


def is_public(address: str) -> bool:
    """Whether an IP address is one of the internet's, and so of no network of ours. Raises ValueError for a name."""
    ip = _as_reached(address)
    is_site_local = isinstance(ip, ipaddress.IPv6Address) and ip.is_site_local
    return ip.is_global and not (ip.is_reserved or is_site_local or is_forbidden(address))


def may_be_public(host: str) -> bool:
    """Whether a host is a public IP address, or a name that could lead to one."""
    try:
        return is_public(host.strip("[]"))
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] != "localhost"


def _as_reached(address: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    """Parses an IP address. One that only wraps an IPv4 address gives that."""
    ip = ipaddress.ip_address(address.partition("%")[0])
    if isinstance(ip, ipaddress.IPv4Address):
        return ip
    return ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour or ip


def is_forbidden_literal(host: str) -> bool:
    """Whether a host is a forbidden IP address, written out. False for any name."""
    try:
        return is_forbidden(host.strip("[]"))
    except ValueError:
        return False


def placeholders(template: str) -> set[str]:
    """The names that a URL template has in braces."""
    if re.search(r"[{}]", _PLACEHOLDER.sub("", template)):
        raise BadAddress("has a brace that is not part of a {name}")
    return {name for _, name in _PLACEHOLDER.findall(template)}


def parts_of(template: str) -> list[tuple[str, str, bool]]:
    """Splits a template into each run of text, the name that follows it, and whether that keeps its slashes."""
    pieces = [*_PLACEHOLDER.split(template), "", ""]
    return [(pieces[at], pieces[at + 2], bool(pieces[at + 1])) for at in range(0, len(pieces), 3)]


def climbs(path: str) -> bool:
    """Whether a path has a `.` or `..` segment.

    Encoding it is not enough: some servers decode before they resolve dots.
    """
    return bool({".", ".."} & set(re.split(r"[/\\]", path)))


def fill(template: str, values: Mapping[str, str | None]) -> str:
    """Puts values into a URL template, percent-encoded. `{+name}` keeps its value's slashes."""

    def encoded(match: re.Match[str]) -> str:
        keeps_slashes, name = match.groups()
        if not (value := values.get(name)):
            raise BadPlaceholder(f"needs {name}, which this task does not have", name)
        if climbs(value) or (keeps_slashes and re.search(r"[?#]|//", value)):
            raise BadPlaceholder(f"cannot take this {name}, which would lead to another address", name)
        return quote(value, safe="/:" if keeps_slashes else "", errors="backslashreplace")

    return _PLACEHOLDER.sub(encoded, template)


def resolved(url: str, base_url: str) -> str:
    """Resolves a relative URL against `base_url`. A whole one is left letter for letter, since it may be signed."""
    return url if urlsplit(url).scheme else urljoin(f"{base_url}/", url)


def with_whole_urls(value: Any, base_url: str, key: str = "") -> Any:
    """Resolves each relative `url` in a result against `base_url`, which the caller does not know."""
    if isinstance(value, dict):
        return {name: with_whole_urls(child, base_url, name) for name, child in value.items()}
    if isinstance(value, list):
        return [with_whole_urls(child, base_url, key) for child in value]
    if isinstance(value, str) and value and re.search(r"(^|_)urls?$", key):
        with contextlib.suppress(ValueError):
            return resolved(value, base_url)
    return value
