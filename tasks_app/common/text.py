"""Text from users and providers, made fit to store, compare and show."""

import re
import unicodedata
from collections.abc import Iterable
from fnmatch import fnmatchcase

from tasks_app.common.errors import Invalid
from tasks_app.common.limits import MAX_ID_LENGTH

_NAME = re.compile(r"[a-z0-9][a-z0-9_.-]{0,63}")
# Invisible characters that come along when text is copied from a chat, a PDF or a spreadsheet.
_INVISIBLE = "\ufeff\u200b\u200e\u200f\u2060"
_OUTER_SPACE = re.compile(rf"^[\s{_INVISIBLE}]+|(?<![\s{_INVISIBLE}])[\s{_INVISIBLE}]+$")


def storable(text: str) -> str:
    """Spells out NUL and lone surrogates, which PostgreSQL and UTF-8 refuse."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\u0000")


def trimmed(text: str) -> str:
    return _OUTER_SPACE.sub("", text)


def folded(text: str) -> str:
    """The form in which ids and references are compared. SQLite folds case for ASCII only."""
    return unicodedata.normalize("NFKC", trimmed(text)).casefold()


def folded_names(texts: Iterable[str]) -> list[str]:
    """The names in texts that separate them by commas."""
    return [name for text in texts for part in text.split(",") if (name := folded(part))]


def typed(key: str, text: str, limit: int) -> str:
    """A person's or a caller's text, trimmed, or an error that names its key."""
    text = storable(trimmed(text))
    if len(text) > limit:
        raise Invalid({key: f"is longer than {limit} characters"})
    return text


def typed_id(text: str) -> str:
    text = storable(trimmed(text))
    if (size := len(text.encode())) > MAX_ID_LENGTH:
        raise Invalid({"provider_task_id": f"has {size:,} bytes, and an id can have {MAX_ID_LENGTH:,} at most"})
    return text


def plain_name(name: str) -> str:
    """The stored form of a provider's or a profile's name."""
    name = folded(name)
    if not _NAME.fullmatch(name):
        raise Invalid({"name": "must be 1 to 64 letters, digits, dots, dashes or underscores"})
    return name


def matches_any(patterns: Iterable[str], text: str) -> bool:
    """Whether the text matches one of the patterns, in which `*` is the only wildcard."""
    return any(fnmatchcase(text, re.sub(r"[?\[]", r"[\g<0>]", pattern)) for pattern in patterns)
