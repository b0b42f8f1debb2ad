"""A file that is sent as it is written, so that its length costs no memory."""

from collections.abc import AsyncIterator, Iterator

from asgiref.sync import sync_to_async
from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header


def streamed_file(chunks: Iterator[str], name: str, content_type: str) -> StreamingHttpResponse:
    headers = {"Content-Disposition": content_disposition_header(True, name) or ""}
    return StreamingHttpResponse(_one_at_a_time(chunks), content_type=content_type, headers=headers)


async def _one_at_a_time(chunks: Iterator[str]) -> AsyncIterator[str]:
    """Makes an iterator asynchronous. Django's ASGI handler would read all of a plain one before sending any."""
    following = sync_to_async(lambda: next(chunks, None))
    while (chunk := await following()) is not None:
        yield chunk
