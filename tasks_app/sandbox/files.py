"""The files that the sandbox's jobs make, and the signed links to them, which soon expire."""

import hashlib
import json
from collections.abc import Mapping

from tasks_app.sandbox.picture import landscape
from tasks_app.sandbox.sound import tune

LINKS_LAST = 60  # seconds
CONTENT_TYPES = {"png": "image/png", "wav": "audio/wav", "jsonl": "application/jsonl"}
CALL = (
    ("agent", "Thank you for calling. How can I help?"),
    ("customer", "I would like to know where my parcel is."),
    ("agent", "It left our warehouse this morning."),
    ("customer", "That is good to hear. Thank you."),
)


def link(base_url: str, name: str, signed_at: float) -> str:
    expires = str(int(signed_at) + LINKS_LAST)
    return f"{base_url}/files/{name}?Expires={expires}&Signature={_signature(name, expires)}"


def is_valid(name: str, query: Mapping[str, str], now: float) -> bool:
    expires = query.get("Expires", "")
    return query.get("Signature") == _signature(name, expires) and now < int(expires)


def _signature(name: str, expires: str) -> str:
    """It needs no secret, since it guards nothing of worth."""
    return hashlib.sha256(f"{name} {expires}".encode(errors="replace")).hexdigest()[:24]


def content(job_id: str, extension: str, scene: str) -> bytes:
    if extension == "png":
        return landscape(job_id, scene)
    if extension == "wav":
        return tune(job_id)
    lines = ({"start": 3 * turn, "speaker": speaker, "text": text} for turn, (speaker, text) in enumerate(CALL))
    return "".join(json.dumps(line) + "\n" for line in lines).encode()
