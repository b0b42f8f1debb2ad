"""Reading pages in tests that need no browser."""

import html
import re

from asgiref.sync import async_to_sync

HTMX = {"HX-Request": "true"}


def words(response):
    """The text of a page, with single spaces."""
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", response.text)).split())


@async_to_sync
async def downloaded(response):
    return b"".join([chunk async for chunk in response.streaming_content]).decode()
