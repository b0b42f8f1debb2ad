"""Django reads a request's Content-Type outside its own error handling, so a bad one has to be refused in front."""

import codecs

from django.utils.http import parse_header_parameters

from tasks_app.api.bodylimit import Application, Message, Receive, Send, refuse
from tasks_app.common.errors import Problem

_UNREADABLE = Problem("bad_request", "The Content-Type header has a charset or another parameter that cannot be read.")


def with_readable_content_type(application: Application) -> Application:
    """Wraps an ASGI application, and answers 400 to a request on whose Content-Type Django would fail."""

    async def checked(scope: Message, receive: Receive, send: Send) -> None:
        header = b",".join(value for name, value in scope["headers"] if name == b"content-type")  # as Django joins them
        if _is_readable(header.decode("latin-1")):
            await application(scope, receive, send)
        else:
            await refuse(send, _UNREADABLE)

    return checked


def _is_readable(content_type: str) -> bool:
    try:
        charset = parse_header_parameters(content_type)[1].get("charset")
        if charset and _is_a_codec(charset):  # Django ignores any other name
            b"\xff".decode(charset, "replace")  # some codecs, such as hex, are not for text
    except (LookupError, TypeError, ValueError):
        return False
    return True


def _is_a_codec(name: str) -> bool:
    try:
        codecs.lookup(name)
    except LookupError:
        return False
    return True
