"""A request's body, in each encoding that a definition can name. The same value always gives the same bytes."""

import base64
import hashlib
import io
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import urlencode

import httpx

from tasks_app.common.jsontext import compact
from tasks_app.common.limits import MAX_INPUT_BYTES, MIB
from tasks_app.common.text import storable

FILE_KEY = "$file"


@dataclass(frozen=True)
class Attachment:
    """A file of an input."""

    name: str
    content_type: str
    size: int
    sha256: str
    open: Callable[[], io.RawIOBase]
    value: Any = None  # what the provider's `upload` call gave for it

    @property
    def size_as_text(self) -> int:
        return (self.size + 2) // 3 * 4

    def check(self) -> None:
        """Reads its last byte, if it is to be sent, so that a file which is gone is known before the request leaves."""
        if self.value is None and self.size:
            with self.open() as file:
                file.seek(self.size - 1)
                file.read(1)


@dataclass(frozen=True)
class Streamed:
    """A body that is read from the file storage as it is sent."""

    size: int
    chunks: Iterator[bytes]


def file_id(value: Any) -> str | None:
    """The id in `{"$file": ID}`, or None for any other value."""
    is_reference = isinstance(value, dict) and len(value) == 1 and isinstance(value.get(FILE_KEY), str)
    return value[FILE_KEY] if is_reference else None


def file_ids_in(value: Any) -> list[str]:
    """The id of each `$file` in a value, as often as it is there."""
    if (found := file_id(value)) is not None:
        return [found]
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [found for child in children if isinstance(child, dict | list) for found in file_ids_in(child)]


def with_files(value: Any, attachments: Mapping[str, Attachment], *, leave_for_parts: bool = False) -> Any:
    """Replaces each `$file` with what its upload gave, or else with a data: URI. Raises ValueError past the limit."""
    named = [attachments[uid] for uid in file_ids_in(value) if uid in attachments]
    inline_size = 0 if leave_for_parts else sum(file.size_as_text for file in named if file.value is None)
    if inline_size and inline_size + len(compact(value).encode()) > MAX_INPUT_BYTES:
        raise ValueError(
            "this provider takes files only as text inside the input, and with them that is over"
            f" {MAX_INPUT_BYTES // MIB} MiB. Give the provider a link to the file instead"
        )

    def replaced(node: Any) -> Any:
        if file := attachments.get(file_id(node) or ""):
            if file.value is not None:
                return file.value
            return node if leave_for_parts else _data_uri(file)
        if isinstance(node, dict):
            return {key: replaced(child) for key, child in node.items()}
        return [replaced(child) for child in node] if isinstance(node, list) else node

    return replaced(value)


def _data_uri(attachment: Attachment) -> str:
    with attachment.open() as file:
        return f"data:{attachment.content_type};base64,{base64.b64encode(file.read() or b'').decode()}"


def encode(value: Any, encoding: str, attachments: Mapping[str, Attachment]) -> tuple[bytes | Streamed, str]:
    """Returns the body and its Content-Type, or raises ValueError."""
    if encoding == "json":
        return compact(value).encode(), "application/json"
    if not isinstance(value, dict):
        raise ValueError(f"a body that is sent as {encoding} must be an object, whose keys are the fields")
    fields = {storable(name): child for name, child in value.items() if child is not None}
    if encoding == "form":
        form = urlencode([(name, _field(child)) for name, child in fields.items()])
        return form.encode(), "application/x-www-form-urlencoded"

    files = {name: found for name, child in fields.items() if (found := _files_of_field(child, attachments))}
    others = {name: child for name, child in fields.items() if name not in files}
    others = with_files(others, attachments) if attachments else others  # a file deeper in a field cannot be a part
    return _multipart(others, files, compact(value))


def of_upload(file: Attachment, *, field: str | None, form: Mapping[str, str]) -> tuple[bytes | Streamed, str]:
    if field:
        return _multipart(form, {field: [file]}, file.name)
    return Streamed(file.size, iter(partial(file.open().read, MIB), b"")), file.content_type


def _files_of_field(value: Any, attachments: Mapping[str, Attachment]) -> list[Attachment]:
    """The files of a field that is a `$file`, or a list of nothing else."""
    ids = [file_id(item) or "" for item in (value if isinstance(value, list) else [value])]
    return [attachments[uid] for uid in ids] if all(uid in attachments for uid in ids) else []


def _multipart(
    fields: Mapping[str, Any], files: Mapping[str, list[Attachment]], text: str
) -> tuple[bytes | Streamed, str]:
    """Builds a multipart body. Its boundary is a digest of all that it holds, so no part can contain it."""
    digests = [file.sha256 for of_a_field in files.values() for file in of_a_field]
    boundary = hashlib.sha256(" ".join([text, *digests]).encode()).hexdigest()[:32]
    content_type = f"multipart/form-data; boundary={boundary}"
    parts: list[tuple[str, Any]] = [(name, (None, _field(value))) for name, value in fields.items()]
    parts += [(name, (it.name, it.open(), it.content_type)) for name, found in files.items() for it in found]
    if not parts:
        return f"--{boundary}--\r\n".encode(), content_type
    request = httpx.Request("POST", "", headers={"content-type": content_type}, files=parts)
    if not files:
        return request.read(), content_type
    assert isinstance(request.stream, httpx.SyncByteStream)
    return Streamed(int(request.headers["content-length"]), iter(request.stream)), content_type


def _field(value: Any) -> bytes:
    """Text goes as it is, and anything else as its JSON."""
    return (value if isinstance(value, str) else compact(value)).encode(errors="backslashreplace")
