"""The names and the media types of files, which come from callers and providers and so are never trusted."""

import mimetypes
import re
import unicodedata
from typing import Literal

from tasks_app.common.text import storable, trimmed

UNKNOWN = "application/octet-stream"
Kind = Literal["image", "video", "audio"]

KINDS: tuple[Kind, ...] = ("image", "video", "audio")
_MEDIA_TYPE = re.compile(r"[a-z0-9][a-z0-9.+_-]{0,100}/[a-z0-9][a-z0-9.+_-]{0,100}")
_SAYS_NOTHING = (UNKNOWN, "binary/octet-stream", "application/binary", "application/x-www-form-urlencoded")
_LONGEST_NAME = 200
_SIGNATURES = (
    (rb"\x89PNG\r\n", "image/png"),
    (rb"\xff\xd8\xff", "image/jpeg"),
    (rb"(?s)RIFF....WEBP", "image/webp"),
    (rb"(?s)RIFF....WAVE", "audio/wav"),
    (rb"(?s)....ftyp(isom|mp4[12]|avc1)", "video/mp4"),
    (rb'\{ ?"[^\n\0]*(\}\r?\n(\{|\Z)|\Z)', "application/jsonl"),  # the first line may be longer than what we have
)

# Python's own table, which is the same on every machine, and what some of its versions lack.
_TABLE = mimetypes.MimeTypes()
for _type, _extension in {
    "application/x-jsonl": ".jsonl",
    "application/x-ndjson": ".jsonl",
    "application/jsonl": ".jsonl",
    "audio/flac": ".flac",
    "audio/mp4": ".m4a",
    "audio/ogg": ".ogg",
    "audio/wav": ".wav",
    "image/webp": ".webp",
    "model/gltf-binary": ".glb",
    "video/mp4": ".m4v",
    "video/x-matroska": ".mkv",
}.items():
    _TABLE.add_type(_type, _extension)


def of_header(content_type: str) -> str:
    """The media type in a Content-Type, without its parameters."""
    media_type = content_type.partition(";")[0].strip().lower()
    return media_type if _MEDIA_TYPE.fullmatch(media_type) else UNKNOWN


def of_name(name: str) -> str:
    """The media type that a name's extension stands for, or ""."""
    return _TABLE.types_map[True].get(f".{name.rpartition('.')[2].lower()}", "") if "." in name else ""


def of_file(name: str, content_type: str) -> str:
    """The declared media type, unless that says nothing and the name says more."""
    declared = of_header(content_type)
    return (of_name(name) or UNKNOWN) if declared in _SAYS_NOTHING else declared


def of_content(start: bytes) -> str:
    """The media type that a file's first bytes show, for the kinds that providers leave unnamed."""
    return next((media_type for pattern, media_type in _SIGNATURES if re.match(pattern, start)), UNKNOWN)


def kind_of(media_type: str) -> Kind | None:
    return next((kind for kind in KINDS if media_type.startswith(f"{kind}/")), None)


def plain_name(name: str) -> str:
    """A file's name with no folders, and no character that is invisible or that turns the text round. It may be ""."""
    name = re.split(r"[/\\]", storable(name))[-1]
    name = trimmed("".join(it for it in name if unicodedata.category(it) not in ("Cc", "Cf"))).lstrip(".")
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 20]}…{name[-19:]}"


def with_extension(name: str, media_type: str) -> str:
    """Gives a name the extension of its media type, if it has no known one."""
    return name if of_name(name) or media_type == UNKNOWN else name + (_TABLE.guess_extension(media_type) or "")
