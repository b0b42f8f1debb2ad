"""The links in a result: what each seems to be, and when it stops working."""

import contextlib
import mimetypes
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any
from urllib.parse import unquote

import httpx

from tasks_app.common.addresses import BadAddress, parse_url
from tasks_app.providers.definition import Links

MOST_LINKS = 24
_WEB_ADDRESS = re.compile(r"https?://[^\s/\\][^\s\\]{0,8000}", re.IGNORECASE)
_KINDS = ("image", "video", "audio")
_TYPE_KEYS = ("content_type", "contentType", "mime_type", "mimeType", "type")
# Python's own table, which is the same on every machine, and what some of its versions lack.
_TYPES = mimetypes.MimeTypes().types_map[True] | {".webp": "image", ".m4v": "video", ".mkv": "video"}
_TYPES |= dict.fromkeys((".m4a", ".ogg", ".flac"), "audio")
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
    """Only http and https ever become links."""
    found: dict[str, Link] = {}
    for text, key, around in islice(_addresses(result, "", {}), 10 * MOST_LINKS):
        with contextlib.suppress(BadAddress):
            url = parse_url(text)
            name = url.params.get("filename") or unquote(url.raw_path.decode().partition("?")[0].rpartition("/")[2])
            given = _moment(around.get(rules.expires_key or "")) or _signed_until(url)
            estimate = received_at + timedelta(seconds=rules.lifetime) if rules.lifetime and received_at else None
            link = Link(str(url), url.host, name, _kind(name, key, around), given or estimate, given is None)
            found.setdefault(link.url, link)
    return list(found.values())[:MOST_LINKS]


def _addresses(value: Any, key: str, around: dict[str, Any]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each with the keys that lead to it, and the values of the tables that hold it."""
    if isinstance(value, str):
        if _WEB_ADDRESS.fullmatch(value) and value.isprintable():
            yield value, key, around
    elif isinstance(value, list):
        for child in value:
            yield from _addresses(child, key, around)
    elif isinstance(value, dict):
        inside = {name: it for name, it in around.items() if name not in _TYPE_KEYS} | value if around else value
        for name, child in value.items():
            yield from _addresses(child, f"{key}.{name}", inside)


def _kind(name: str, key: str, around: dict[str, Any]) -> str:
    """The file's own name says most: a video's table often holds its cover image too."""
    if by_name := _TYPES.get(f".{name.rpartition('.')[2].lower()}"):
        hints = [by_name]
    else:
        *outer, own = key.lower().split(".")
        hints = [own, *(str(around[each])[:50].lower() for each in _TYPE_KEYS if each in around), *outer[-1:]]
    return next((kind for hint in hints for kind in _KINDS if kind in hint), "")


def _moment(value: Any) -> datetime | None:
    """Unix seconds or milliseconds, or an ISO date."""
    with contextlib.suppress(ValueError, TypeError, OverflowError, OSError):
        if isinstance(value, str) and not value.strip().replace(".", "", 1).isdecimal():
            moment = datetime.fromisoformat(value.strip())
            moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        else:
            moment = datetime.fromtimestamp(
                number / 1000 if (number := float(value)) > _MILLISECONDS_FROM else number, UTC
            )
        return moment if moment > _EARLIEST else None
    return None


def _signed_until(url: httpx.URL) -> datetime | None:
    """Signed addresses carry their own expiry: S3's and its imitators', Azure's, and CloudFront's."""
    query = {name.lower(): value for name, value in url.params.items()}
    for name, seconds in query.items():
        if (vendor := re.fullmatch(r"(x-\w+)-expires", name)) and (signed := _moment(query.get(f"{vendor[1]}-date"))):
            with contextlib.suppress(ValueError, OverflowError):
                return signed + timedelta(seconds=int(seconds))
    return _moment(query.get("se") if "sig" in query else query.get("expires") if "signature" in query else None)
