"""An HTTP response as Longwatch holds it. `replies` says what it means."""

from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any, Self

from tasks_app.common import mediatypes
from tasks_app.common.charsets import decoded
from tasks_app.common.jsontext import compact, parse_or, parse_reply
from tasks_app.common.limits import MAX_REPLY_BYTES
from tasks_app.rules.schedule import LONGEST_RETRY_AFTER

_TELLING_BYTES = 1024
_REPLACEMENT = "\N{REPLACEMENT CHARACTER}"


@dataclass(eq=False)
class Reply:
    """An HTTP response, read whole."""

    code: int
    headers: dict[str, str]  # lower-case names
    text: str
    is_garbled: bool = False  # some of its bytes are not text in its charset
    is_file: bool = False  # it is no text, or too large to hold, so `text` is left empty
    lacks_headers: bool = False

    @classmethod
    def from_storage(cls, code: int | None, text: str) -> Self:
        """A reply as it was stored: without its headers, or the bytes that would show that its text is whole."""
        return cls(code or 200, {}, text, is_garbled=_REPLACEMENT in text, lacks_headers=True)

    def decode(self, content: bytes | bytearray, *, may_be_a_file: bool = False) -> None:
        """Sets the text from the reply's bytes, which are in the charset that it declares, or else UTF-8."""
        if may_be_a_file and self.looks_like_a_file(content):
            self.is_file = True
            return
        self.text = decoded(content, self.content_type)
        # A model's own text may hold that character too.
        self.is_garbled = _REPLACEMENT in self.text and decoded(content, self.content_type, "ignore") != self.text
        cannot_be_stored = may_be_a_file and (self.is_garbled or "\0" in self.text)
        if cannot_be_stored and self.body is self.text and not self.is_broken_json:
            self.text, self.is_file = "", True  # as a file, at least its bytes are whole
            del self.body

    def looks_like_a_file(self, start: bytes | bytearray) -> bool:
        """Whether its headers, or the bytes so far, show that it is no text or is too large to hold."""
        length = self.headers.get("content-length", "")
        if max(len(start), int(length) if length.isdecimal() else 0) > MAX_REPLY_BYTES:
            return True
        is_media = mediatypes.kind_of(mediatypes.of_header(self.content_type)) is not None
        return bool(start) and (is_media or "\0" in decoded(start[:_TELLING_BYTES], self.content_type))

    def garbles(self, value: Any) -> bool:
        """Whether a value that was taken from the reply has some of the bytes that were not text."""
        return self.is_garbled and _REPLACEMENT in compact(value)

    @property
    def content_type(self) -> str:
        return self.headers.get("content-type", "")

    @property
    def is_broken_json(self) -> bool:
        """Whether it is declared as JSON and starts as JSON, but is neither that nor JSON Lines."""
        text = self.text.strip()
        if not (isinstance(self.body, str) and "json" in self.content_type.lower() and text[:1] in ("{", "[")):
            return False
        return parse_or(text.rpartition("\n")[2], None) is None or parse_or(text.partition("\n")[0], None) is None

    @cached_property
    def body(self) -> Any:
        return parse_reply(self.text)

    def retry_after(self, now: datetime, longest: float = LONGEST_RETRY_AFTER) -> float | None:
        """The seconds that Retry-After asks us to wait, whether it is a number or a date, or in milliseconds."""
        for name, milliseconds in self.headers.items():
            if name.endswith("retry-after-ms") and _is_decimal(milliseconds.strip()):
                return min(float(milliseconds) / 1000, longest)
        value = self.headers.get("retry-after", "").strip()
        if not value:
            return None
        if _is_decimal(value):
            return min(float(value), longest)
        if (until := _http_date(value)) is None:
            return None
        # Counted on the provider's own clock where it tells us that, since ours may differ.
        sent = _http_date(self.headers.get("date", "")) or now
        return min(max((until - sent).total_seconds(), 0), longest)


def _is_decimal(text: str) -> bool:
    return text.replace(".", "", 1).isdecimal()


def _http_date(text: str) -> datetime | None:
    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
