"""Reading pages in tests that need no browser."""

import html
import re

from asgiref.sync import async_to_sync

HTMX = {"HX-Request": "true"}


def words(response):
    """The text of a page, with single spaces."""
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", response.text)).split())


def hidden_fields(response):
    """What the hidden fields of a page's forms would send."""
    found = re.findall(r'<input type="hidden" name="(\w+)"(?: value="([^"]*)")?', response.text)
    return {name: html.unescape(value) for name, value in found}


def confirm(client, url, fields=None, **options):
    """Opens an action's dialog, and posts its form."""
    return client.post(url, hidden_fields(client.get(url, headers=HTMX)) | (fields or {}), **options)


@async_to_sync
async def downloaded(response):
    return b"".join([chunk async for chunk in response.streaming_content]).decode()
