"""Which files a result has, and which addresses may be asked for one.

A caller can make a model write any link, so a link is never trusted.
"""

import binascii
import contextlib
import hashlib
import re
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, StrEnum, auto
from functools import cached_property
from itertools import islice
from typing import Any
from urllib.parse import unquote, unquote_to_bytes

import httpx

from tasks_app.common import addresses, mediatypes
from tasks_app.common.jsontext import texts_in
from tasks_app.common.limits import MAX_RESULT_FILES
from tasks_app.common.text import matches_any
from tasks_app.providers.definition import Definition
from tasks_app.providers.expressions import ExpressionFailed, evaluate
from tasks_app.providers.links import all_links_in, link_to

_DATA_URI = re.compile(r'data:([\w.+-]+/[\w.+-]+)?(; ?[\w.+=-]+("[^"]*")?)*,', re.IGNORECASE | re.ASCII)
_BARE_PATH = re.compile(r"\w[\w.%-]*(/[\w.%-]+)+(\?\S*)?")
_LINK = re.compile(r"https?://|\.?/\S", re.IGNORECASE)
_IN_A_BUCKET = re.compile(r"((?:s3|gs|oss|ftp|file)://).+", re.IGNORECASE)
_LONGEST_LINK = 16 * 1024


class Source(StrEnum):
    """Where a file's bytes are."""

    LINK = auto()
    INLINE = auto()  # a data: URI in the stored result
    FETCH = auto()  # the reply to the definition's `fetch`
    NONE = auto()  # nowhere: it stands for a fault in finding the files


@dataclass(frozen=True)
class FoundFile:
    source: Source
    text: str = ""  # the link, the data: URI, or the fault
    name: str = ""
    content_type: str = ""
    expires_at: datetime | None = None

    @cached_property
    def address(self) -> str:
        """What it is found again by: its link, or a digest of its data: URI."""
        if self.source is Source.INLINE:
            return f"sha256:{hashlib.sha256(self.text.encode(errors='replace')).hexdigest()}"
        return self.text if self.source is Source.LINK else ""


class Access(Enum):
    """How an address may be asked for a file."""

    WITH_KEY = auto()
    WITHOUT_KEY = auto()
    IF_PUBLIC = auto()  # without the key, and checked again as the socket opens


def access_to(definition: Definition, url: httpx.URL) -> Access:
    """Decides on a link, or on a redirect from one. Raises BadAddress with the cause, which follows "the link"."""
    origin = addresses.origin_of(url)
    if origin in definition.origins and _is_a_files_path(definition, url):
        return Access.WITH_KEY
    if origin in definition.files.origins:
        return Access.WITHOUT_KEY
    if origin in definition.origins:
        raise addresses.BadAddress("is on the provider's own address, but its path is not one of files.paths")
    if url.host.rstrip(".") in {httpx.URL(own).host.rstrip(".") for own in definition.origins}:
        raise addresses.BadAddress(f"is on the provider's own host, and {origin} is not one of files.origins")
    if not addresses.may_be_public(url.host):
        raise addresses.BadAddress(f"is on a private address, and {origin} is not one of files.origins")
    return Access.IF_PUBLIC


def may_fetch(definition: Definition, link: str) -> Access | None:
    with contextlib.suppress(addresses.BadAddress):
        return access_to(definition, addresses.parse_url(link))
    return None


def _is_a_files_path(definition: Definition, url: httpx.URL) -> bool:
    """Matches the path as servers may read it. Some decode it twice, or drop what follows a `;` or a `?` in it."""
    path = unquote(url.raw_path.decode().partition("?")[0])
    could_lead_elsewhere = addresses.climbs(unquote(path)) or re.search(r"[;?#\x00-\x1f]", unquote(path))
    return not could_lead_elsewhere and matches_any(definition.files.paths, path)


def files_of_result(definition: Definition, result: Any, scope: dict[str, Any], at: datetime) -> list[FoundFile]:
    """Finds the files to keep of a success. `at` is when its result came."""
    if definition.files.links:
        return _named_by("links", definition, scope | {"result": result}, result, at)
    found = []
    for link in all_links_in(result, definition.links, at):
        if link.expires_at and may_fetch(definition, link.url):
            found.append(FoundFile(Source.LINK, link.url, link.name, mediatypes.of_name(link.name), link.expires_at))
            if len(found) > MAX_RESULT_FILES:
                break
    return _within_limit([*found, *filter(None, map(inline_file, texts_in(result)))])


def files_of_error(definition: Definition, error: Any, scope: dict[str, Any], at: datetime) -> list[FoundFile]:
    """Finds the files to keep of a job that failed, was cancelled or expired."""
    if definition.files.error_links is None or error is None:
        return []
    return _named_by("error_links", definition, scope | {"error": error}, error, at)


def _named_by(key: str, definition: Definition, scope: dict[str, Any], value: Any, at: datetime) -> list[FoundFile]:
    try:
        named = evaluate(getattr(definition.files, key), scope)
    except ExpressionFailed as error:
        return [FoundFile(Source.NONE, f"files.{key} {error}")]
    # As they stand in the whole value, since a link's expiry may be beside it there.
    described = {it.url: it for it in islice(all_links_in(value, definition.links, at), MAX_RESULT_FILES)}
    texts = list(islice(dict.fromkeys(texts_in(named)), 10 * MAX_RESULT_FILES))
    if texts and all(map(_is_a_bare_path, texts)):  # beside anything else, such a text is only a file's name
        texts = [f"./{text}" for text in texts]
    found = []
    for text in texts:
        if inline := inline_file(text):
            found.append(inline)
        elif bucket := _IN_A_BUCKET.fullmatch(text := text.strip()):
            found.append(FoundFile(Source.NONE, f"the link starts with {bucket[1]}, and only HTTP can be fetched"))
        elif len(text) > _LONGEST_LINK:
            if addresses.ONE_LINK.fullmatch(text):
                found.append(FoundFile(Source.NONE, f"the link is over {_LONGEST_LINK:,} characters long"))
        elif _LINK.match(text):
            try:
                url = addresses.parse_url(addresses.resolved(text, definition.base_url))
            except ValueError:
                found.append(FoundFile(Source.NONE, "the link is not a valid URL, or holds a password"))
                continue
            link = described.get(str(url)) or link_to(url, definition.links, at)
            found.append(FoundFile(Source.LINK, link.url, link.name, mediatypes.of_name(link.name), link.expires_at))
    return _within_limit(found)


def _is_a_bare_path(text: str) -> bool:
    """Whether a text is a relative link like `outputs/kite.mp4`."""
    return bool(len(text) < _LONGEST_LINK and _BARE_PATH.fullmatch(text) and mediatypes.of_name(text.partition("?")[0]))


def _within_limit(found: list[FoundFile]) -> list[FoundFile]:
    too_many = FoundFile(Source.NONE, f"the result has more than {MAX_RESULT_FILES:,} files, and the rest are not kept")
    return found if len(found) <= MAX_RESULT_FILES else [*found[:MAX_RESULT_FILES], too_many]


def inline_bytes(text: str) -> bytes:
    """Decodes a data: URI that `inline_file` has found. Raises ValueError if its base64 is damaged."""
    start = _DATA_URI.match(text)
    assert start
    content = unquote_to_bytes(text[start.end() :])
    if start[0].lower().rpartition(";")[2].strip() != "base64,":
        return content
    # Some providers use the alphabet for URLs, break the lines, or leave out the padding.
    content = content.translate(bytes.maketrans(b"-_", b"+/"), b" \r\n=")
    return binascii.a2b_base64(content + b"=" * (-len(content) % 4), strict_mode=True)


def inline_file(text: str) -> FoundFile | None:
    start = _DATA_URI.match(text, endpos=300)
    return (
        FoundFile(Source.INLINE, text, content_type=mediatypes.of_header(start[1] or "text/plain")) if start else None
    )
