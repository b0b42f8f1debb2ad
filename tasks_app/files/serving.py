"""A kept file as an HTTP response, which no browser runs as one of Longwatch's pages."""

import re
from collections.abc import AsyncIterator, Iterator

from csp.constants import HEADER as POLICY_HEADER
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.utils.cache import get_conditional_response
from django.utils.http import content_disposition_header

from tasks_app.common import mediatypes
from tasks_app.common.errors import Unavailable
from tasks_app.common.streams import in_a_thread
from tasks_app.db import release_connection
from tasks_app.files import sharing
from tasks_app.models import Blob, ResultFile
from tasks_app.storage import backend, blobs

PENDING = "longwatch.file_is_pending"  # in a scope: put the request through again, rather than answer it yet

# Any other type could be a page, a script or a style, and is served as plain bytes.
_SHOWN = re.compile(r"image/(png|jpeg|gif|webp|avif|bmp)|(video|audio)/[\w.-]+")
_HARMLESS = re.compile(
    r"text/(plain|csv)|application/(json|jsonl|x-jsonl|x-ndjson|pdf|zip|gzip)|image/(tiff|heic)|model/[\w.-]+"
)
# With no script, the sandbox may keep the origin, without which a browser's own player cannot load the file.
# The styles are those with which it centres a picture, and the downloads are for its Save.
_POLICY = (
    "default-src 'none'; img-src 'self'; media-src 'self'; style-src 'unsafe-inline'; frame-ancestors 'none';"
    " sandbox allow-same-origin allow-downloads"
)
_RANGE = re.compile(r"bytes=([0-9]{0,18})-([0-9]{0,18})", re.IGNORECASE)


def is_shown_in_a_browser(content_type: str) -> bool:
    return bool(_SHOWN.fullmatch(content_type))


def result_file_response(request: HttpRequest, file: ResultFile, *, as_download: bool = False) -> HttpResponseBase:
    """Answers with a result's file. For one that is pending, the server holds the refusal back and asks again."""
    sharing.require_not_lost(file)
    if file.blob is None:
        getattr(request, "scope", {})[PENDING] = True
        cause = f" So far, {file.problem}." if file.problem else ""
        raise Unavailable("file_pending", f"Longwatch is still downloading the file.{cause} Try again in a moment.")
    return file_response(request, file.blob, file.name, file.content_type, as_download=as_download)


def file_response(
    request: HttpRequest, blob: Blob, name: str, content_type: str, *, as_download: bool = False
) -> HttpResponseBase:
    """Answers with a stored file, or with the one range of it that is asked for."""
    etag, is_shown = f'"{blob.sha256}"', is_shown_in_a_browser(content_type)
    response = get_conditional_response(request, etag=etag) or _bytes_of(request, blob, etag)
    response["Content-Type"] = content_type if is_shown or _HARMLESS.fullmatch(content_type) else mediatypes.UNKNOWN
    response["Content-Disposition"] = content_disposition_header(as_download or not is_shown, name) or "attachment"
    response[POLICY_HEADER] = _POLICY
    response["Cache-Control"] = "private, no-cache"  # so that a revoked link or an erased file stops at once
    response["Accept-Ranges"], response["ETag"] = "bytes", etag
    response["X-Accel-Buffering"] = "no"  # or nginx would copy it to its own disk for a slow caller
    response["Referrer-Policy"], response["X-Robots-Tag"] = "no-referrer", "noindex"
    return response


def _bytes_of(request: HttpRequest, blob: Blob, etag: str) -> HttpResponseBase:
    asked = _range_in(request, blob.size) if request.headers.get("If-Range", etag) == etag else None
    part = range(blob.size) if asked is None else asked
    if not part:
        return HttpResponse(status=416, headers={"Content-Range": f"bytes */{blob.size}"})
    response: HttpResponseBase = HttpResponse()
    if request.method != "HEAD":
        response = StreamingHttpResponse(_content(request, blob, part))
    response["Content-Length"] = len(part)
    if asked is not None:
        response.status_code, response["Content-Range"] = 206, f"bytes {part[0]}-{part[-1]}/{blob.size}"
    return response


def _range_in(request: HttpRequest, size: int) -> range | None:
    """The bytes that the Range header asks for. None stands for the whole, as it does for several ranges."""
    match = _RANGE.fullmatch(request.headers.get("Range", "").replace(" ", ""))
    if not match or not any(match.groups()):
        return None
    first, last = match.groups()
    if not first:
        return range(max(size - int(last), 0), size)
    if last and int(last) < int(first):
        return None
    return range(int(first), min(int(last) + 1, size) if last else size)


def _content(request: HttpRequest, blob: Blob, part: range) -> Iterator[bytes] | AsyncIterator[bytes]:
    reader = blobs.reader_of(blob, part.stop)
    reader.seek(part.start)
    try:
        first = reader.read(1)  # now, while an error can still be the answer
    except backend.TROUBLE as error:
        blobs.log_trouble(error)
        raise Unavailable(
            "storage_unavailable", "The file storage cannot give this file, as the log describes."
        ) from None

    def chunks() -> Iterator[bytes]:
        with reader:
            yield first
            while (left := part.stop - reader.tell()) > 0:
                yield reader.read(min(left, blobs.CHUNK))

    release_connection()  # Django would hold it until the last byte had gone
    return in_a_thread(chunks()) if hasattr(request, "scope") else chunks()
