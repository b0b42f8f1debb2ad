"""Where a call may go, and how a value takes its place in a URL."""

import contextlib
import ipaddress
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urljoin

import httpx

_PLACEHOLDER = re.compile(r"\{(\+?)(\w+)\}")
# Cloud metadata services that sit outside the link-local ranges.
_METADATA = {
    ipaddress.ip_address(address) for address in ("fd00:ec2::254", "fd20:ce::254", "100.100.100.200", "168.63.129.16")
}
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class BadAddress(ValueError):
    pass


def parse_url(text: str) -> httpx.URL:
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
        raise BadAddress("must not hold a user name or password: give those as the secret")
    return url


def parse_allowed_url(text: str) -> httpx.URL:
    """Refuses early what the socket would refuse later. A name can be judged only then, by what it resolves to."""
    url = parse_url(text)
    try:
        forbidden = is_forbidden(url.host)
    except ValueError:
        return url
    if forbidden:
        raise BadAddress("is a link-local or metadata address, which is never called")
    return url


def origin_of(url: httpx.URL) -> str:
    # httpx drops a default port only after a lower-case scheme.
    host = url.netloc.decode().removesuffix(":443" if url.scheme == "https" else ":80")
    return f"{url.scheme}://{host}"


def is_forbidden(address: str) -> bool:
    """Link-local addresses hand out a cloud machine's own credentials. Private ones are allowed: many hosts are."""
    ip = ipaddress.ip_address(address.partition("%")[0])
    if isinstance(ip, ipaddress.IPv6Address):
        ip = ip.ipv4_mapped or (ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip)
    return ip.is_link_local or ip.is_multicast or ip in _METADATA


def placeholders(template: str) -> set[str]:
    if re.search(r"[{}]", _PLACEHOLDER.sub("", template)):
        raise BadAddress("has a brace that is not part of a {name}")
    return {name for _, name in _PLACEHOLDER.findall(template)}


def climbs(path: str) -> bool:
    """Some servers decode before they resolve dots, so encoding alone does not keep a value in its place."""
    return bool({".", ".."} & set(re.split(r"[/\\]", path)))


def fill(template: str, values: Mapping[str, str | None]) -> str:
    def encoded(match: re.Match[str]) -> str:
        keeps_slashes, name = match.groups()
        if not (value := values.get(name)):
            raise BadAddress(f"needs {name}, which this task does not have")
        if climbs(value) or (keeps_slashes and re.search(r"[?#]|//", value)):
            raise BadAddress(f"cannot take this {name}, which would lead to another address")
        return quote(value, safe="/:" if keeps_slashes else "", errors="backslashreplace")

    return _PLACEHOLDER.sub(encoded, template)


def with_whole_urls(value: Any, base_url: str, key: str = "") -> Any:
    """A caller does not know the provider's address, so a relative `url` in a result would be useless to it."""
    if isinstance(value, dict):
        return {name: with_whole_urls(child, base_url, name) for name, child in value.items()}
    if isinstance(value, list):
        return [with_whole_urls(child, base_url, key) for child in value]
    if isinstance(value, str) and value and re.search(r"(^|_)urls?$", key):
        with contextlib.suppress(ValueError):
            return urljoin(f"{base_url}/", value)
    return value
