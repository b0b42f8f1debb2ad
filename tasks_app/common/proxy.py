"""What LONGWATCH_PROXY_URL and LONGWATCH_PROXY_EXEMPT say, and which connections go through the proxy.

No message here quotes the URL, since it may hold a password.
"""

import base64
import ipaddress
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from tasks_app.common.addresses import is_forbidden, is_forbidden_literal, is_public

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")  # at the proxy, these would be the proxy's own
_NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")


class NoRoute(OSError):
    """A connection that was not made, so nothing was sent. The message says why, in our own words."""


@dataclass(frozen=True)
class Proxy:
    host: str
    port: int
    authorization: str = field(repr=False)  # the value of Proxy-Authorization, if any
    exempt_names: tuple[str, ...]
    exempt_networks: tuple[Network, ...]

    def exempts(self, host: str) -> bool:
        """Whether a name or an IP address is called directly. A name in the list stands for those under it too."""
        try:
            address = ipaddress.ip_address(host.strip("[]"))
        except ValueError:
            name = f".{host.lower().rstrip('.')}"
            return name.endswith(tuple(f".{exempt}" for exempt in self.exempt_names))
        return any(address in network for network in self.exempt_networks)

    def is_passed_by(self, host: str) -> bool:
        """Whether a host is kept from the proxy, whatever it resolves to.

        A link-local address would mean one on the proxy's link. On the direct way, the address guard refuses it.
        """
        return self.exempts(host) or is_forbidden_literal(host)

    def targets(self, host: str, addresses: Sequence[str], *, is_tls: bool, public_only: bool = False) -> list[str]:
        """Returns what to ask the proxy for, in the order to try, or nothing if the host is to be called directly.

        `addresses` are the host's, as this machine finds them. The proxy could find others for the same name. With
        TLS it is given the name, which its rules need, since only that name's server can show the certificate.
        Without TLS it is given the addresses that were judged here. Raises NoRoute for a host that the guard refuses.
        """
        if not _NAME.fullmatch(host.lower().rstrip(".")) and host not in addresses:
            raise NoRoute("the host is not a valid name or address")
        if any(map(is_forbidden, addresses)):
            raise NoRoute("it has a link-local or metadata address, which is never called")
        if addresses and all(map(self.exempts, addresses)):
            return []
        if public_only and not (addresses and all(map(is_public, addresses))):
            fault = "its address is private" if addresses else "its name cannot be looked up on this machine"
            raise NoRoute(f"{fault}, and its origin is not one of files.origins")
        if is_tls:
            return [host]
        if not addresses:
            raise NoRoute("its name cannot be looked up on this machine, which a call without TLS needs")
        return sorted(set(addresses), key=lambda address: (":" in address, address))  # many proxies lack IPv6


def proxy_in(url: str, exempt: Iterable[str]) -> Proxy | None:
    """Reads the two settings. Raises ValueError, with a message that names the one at fault."""
    if not (url := url.strip()):
        return None
    # Not `urlsplit` alone: people paste a password as it is, with its slashes and hashes.
    scheme, login, place = _split(url)
    try:
        parts = urlsplit(f"//{place.rstrip('/')}")
        host, port = parts.hostname, parts.port or 80
    except ValueError:
        host = None
    if scheme != "http" or not host or parts.path or parts.query or not re.fullmatch(r"[\w.:-]+", host):
        raise ValueError("LONGWATCH_PROXY_URL must be like http://HOST:PORT or http://USER:PASSWORD@HOST:PORT.")
    user, _, password = map(unquote, login.partition(":"))
    authorization = f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}" if login else ""
    entries = [_exemption(entry) for text in (*_THIS_MACHINE, *exempt) for entry in text.split()]
    names = tuple(entry for entry in entries if isinstance(entry, str))
    return Proxy(host, port, authorization, names, tuple(entry for entry in entries if not isinstance(entry, str)))


def _split(url: str) -> tuple[str, str, str]:
    """Returns the scheme, the user and password, and the rest."""
    scheme = re.match(r"(\w+)://", url)
    login, _, place = url[scheme.end() if scheme else 0 :].rpartition("@")
    return scheme[1].lower() if scheme else "http", login, place


def _exemption(entry: str) -> str | Network:
    try:
        return ipaddress.ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        name = entry.lower().removeprefix("*.").strip(".")
    if not _NAME.fullmatch(name) or name.replace(".", "").isdigit():
        raise ValueError(
            f"LONGWATCH_PROXY_EXEMPT takes names and networks, as in corp.example.com,10.0.0.0/8, but has {entry!r}."
        )
    return name
