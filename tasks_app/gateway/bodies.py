"""Reads a request's body, whether it came whole or is still arriving."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.core.exceptions import SuspiciousOperation
from django.core.files.uploadedfile import UploadedFile
from django.core.files.uploadhandler import TemporaryFileUploadHandler
from django.http import QueryDict
from django.http.multipartparser import MultiPartParser, MultiPartParserError
from django.utils.datastructures import MultiValueDict

from tasks_app.api.file_transfers import body_chunks, declared_size, whole_content_type
from tasks_app.common.errors import Invalid, TooLarge
from tasks_app.common.jsontext import parse_typed
from tasks_app.common.limits import MAX_REQUEST_BYTES
from tasks_app.gateway.calls import GatewayCall
from tasks_app.models.payloads import make_room
from tasks_app.storage import blobs

MULTIPART = "multipart/form-data"
_FORM = "application/x-www-form-urlencoded"


def value_of(call: GatewayCall) -> Any:
    """Parses a body of JSON, or a form's fields where the provider takes those."""
    if declared_size(call.request) > MAX_REQUEST_BYTES:
        raise TooLarge.request()
    make_room(declared_size(call.request))
    content = bytearray()
    for chunk in body_chunks(call.request):
        content += chunk
        if len(content) > MAX_REQUEST_BYTES:
            raise TooLarge.request()
    submit = call.definition.submit
    try:
        text = content.decode()
        if call.request.content_type == _FORM and submit and submit.encoding != "json":
            return fields_of(QueryDict(text))
        return parse_typed(text) if text else {}
    except UnicodeDecodeError:
        raise Invalid({"": "The body is not UTF-8."}) from None
    except ValueError as error:
        raise Invalid({"": f"The body {error}."}) from None


def fields_of(form: QueryDict) -> dict[str, Any]:
    if repeated := [name for name, values in form.lists() if len(values) > 1]:
        raise Invalid({repeated[0]: "is given more than once, and only one value of a field can be passed on"})
    return form.dict()


@contextmanager
def parts_of(call: GatewayCall) -> Iterator[tuple[dict[str, Any], "MultiValueDict[str, UploadedFile]"]]:
    """Gives a multipart body's fields, and its files, which are on disk until the block ends."""
    length = declared_size(call.request) or 1  # the parser reads on to the end, but takes 0 for no body
    about = {"CONTENT_TYPE": whole_content_type(call.request), "CONTENT_LENGTH": length}
    try:
        parser = MultiPartParser(about, _Stream(body_chunks(call.request)), [TemporaryFileUploadHandler()], "utf-8")
        fields, files = parser.parse()
    except (MultiPartParserError, SuspiciousOperation) as error:
        raise Invalid({"": f"The multipart body cannot be read: {error}"}) from None
    try:
        yield fields_of(fields), files
    finally:
        for _, of_a_field in files.lists():
            for file in of_a_field:
                file.close()


class _Stream(io.BytesIO):
    """Gives the parser each chunk as it comes, whatever size it asks for."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._size = chunks, 0

    def read(self, size: int | None = -1) -> bytes:
        chunk = next(self._chunks, b"")
        self._size += len(chunk)
        blobs.require_within_limit(self._size)
        return chunk
