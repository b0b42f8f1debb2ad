"""A request's body, in each encoding that a definition can name. The same value always gives the same bytes."""

import hashlib
from typing import Any
from urllib.parse import urlencode

import httpx

from tasks_app.common.jsontext import compact
from tasks_app.common.text import storable


def encode(value: Any, encoding: str) -> tuple[bytes, str]:
    """Returns the bytes and their Content-Type, or raises ValueError."""
    if encoding == "json":
        return compact(value).encode(), "application/json"
    if not isinstance(value, dict):
        raise ValueError(f"a body that is sent as {encoding} must be an object, whose keys are the fields")
    fields = [(storable(name), _field(child)) for name, child in value.items() if child is not None]
    if encoding == "form":
        return urlencode(fields).encode(), "application/x-www-form-urlencoded"
    # No text holds its own digest, so this boundary is safe without being random.
    boundary = hashlib.sha256(compact(value).encode()).hexdigest()[:32]
    content_type = f"multipart/form-data; boundary={boundary}"
    if not fields:
        return f"--{boundary}--\r\n".encode(), content_type
    parts = [(name, (None, content)) for name, content in fields]
    return httpx.Request("POST", "", headers={"content-type": content_type}, files=parts).read(), content_type


def _field(value: Any) -> bytes:
    """Text goes as it is, and anything else as its JSON."""
    return (value if isinstance(value, str) else compact(value)).encode(errors="backslashreplace")
