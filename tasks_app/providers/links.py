"""The links in a result: what each seems to be, and when it stops working."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any
from urllib.parse import unquote

import httpx

from tasks_app.common import mediatypes
from tasks_app.common.addresses import BadAddress, parse_url
from tasks_app.providers.definition import Links

MOST_LINKS = 24
_WEB_ADDRESS = re.compile(r"https?://[^\s/\\][^\s\\]{0,8000}", re.IGNORECASE)
_TYPE_KEYS = ("content_type", "contentType", "mime_type", "mimeType", "type")
_MILLISECONDS_FROM = 1e11  # as seconds, that would be the year 5138
_EARLIEST = datetime(2001, 1, 1, tzinfo=UTC)  # 0 and the like stand for "never"


@dataclass(frozen=True)
class Link:
    url: str
    host: str
    name: str
    kind: str  # "image", "video", "audio", or empty
    expires_at: datetime | None
    estimated: bool  # counted from when we got the link, so it may be sooner


def links_in(result: Any, rules: Links, received_at: datetime | None) -> list[Link]:
    """Finds the http and https links in a result, each once, up to MOST_LINKS."""
    return list(islice(all_links_in(result, rules, received_at), MOST_LINKS))


def all_links_in(result: Any, rules: Links, received_at: datetime | None) -> Iterator[Link]:
    seen = set()
    for text, key, around in _addresses(result, "", {}):
        if text not in seen:
            seen.add(text)
            with contextlib.suppress(BadAddress):
                yield link_to(parse_url(text), rules, received_at, key, around)


def whole_link(text: str) -> httpx.URL | None:
    """Parses a text that is one link and nothing more."""
    with contextlib.suppress(BadAddress):
        return parse_url(text) if _WEB_ADDRESS.fullmatch(text) else None
    return None


def link_to(
    url: httpx.URL, rules: Links, received_at: datetime | None, key: str = "", around: dict[str, Any] | None = None
) -> Link:
    """Describes one link. `key` and `around` say where it stands in its result."""
    around = around or {}
    name = url.params.get("filename") or _name_in_path(url)
    given = moment_in(around.get(rules.expires_key or "")) or _signed_until(url)
    estimate = received_at + timedelta(seconds=rules.lifetime) if rules.lifetime and received_at else None
    return Link(str(url), url.host, name, _kind(name, key, around), given or estimate, given is None)


def _name_in_path(url: httpx.URL) -> str:
    """The path's last part, or the one before it in the likes of /files/ID/content."""
    before, _, last = url.raw_path.decode().partition("?")[0].rpartition("/")
    return unquote((last in ("content", "download") and before.rpartition("/")[2]) or last)


def _addresses(value: Any, key: str, around: dict[str, Any]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Yields each web address in a value, with the dotted keys that lead to it and the values around it."""
    if isinstance(value, str):
        if _WEB_ADDRESS.fullmatch(value) and value.isprintable():
            yield value, key, around
    elif isinstance(value, list):
        for child in value:
            yield from _addresses(child, key, around)
    elif isinstance(value, dict):
        inherited = {name: it for name, it in around.items() if name not in _TYPE_KEYS}
        inside = inherited | value
        for name, child in value.items():
            yield from _addresses(child, f"{key}.{name}", inside)


def _kind(name: str, key: str, around: dict[str, Any]) -> str:
    """Guesses "image", "video" or "audio". The file's name counts most: a video's table often holds its cover too."""
    if by_name := mediatypes.of_name(name):
        hints = [by_name]
    else:
        *outer, own = key.lower().split(".")
        declared = [str(around[each])[:50].lower() for each in _TYPE_KEYS if each in around]
        hints = [own, *declared, *outer[-1:]]
    return next((kind for hint in hints for kind in mediatypes.KINDS if kind in hint), "")


def moment_in(value: Any) -> datetime | None:
    """Reads Unix seconds, Unix milliseconds or an ISO date."""
    with contextlib.suppress(ValueError, TypeError, OverflowError, OSError):
        if isinstance(value, str) and not value.strip().replace(".", "", 1).isdecimal():
            moment = datetime.fromisoformat(value.strip())
            moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        else:
            number = float(value)
            seconds = number / 1000 if number > _MILLISECONDS_FROM else number
            moment = datetime.fromtimestamp(seconds, UTC)
        return moment if moment > _EARLIEST else None
    return None


def _signed_until(url: httpx.URL) -> datetime | None:
    """The expiry that a signed address carries: S3's and its imitators', Azure's, or CloudFront's."""
    query = {name.lower(): value for name, value in url.params.items()}
    for name, seconds in query.items():
        vendor = re.fullmatch(r"(x-\w+)-expires", name)
        signed = moment_in(query.get(f"{vendor[1]}-date")) if vendor else None
        if signed:
            with contextlib.suppress(ValueError, OverflowError):
                return signed + timedelta(seconds=int(seconds))
    if "sig" in query:  # Azure
        return moment_in(query.get("se"))
    if "signature" in query:  # CloudFront
        return moment_in(query.get("expires"))
    return None
