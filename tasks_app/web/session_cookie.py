"""The session's cookie, which all the tabs of a browser share."""

from django.conf import settings
from django.contrib.sessions import middleware
from django.http import HttpRequest, HttpResponse


class SessionMiddleware(middleware.SessionMiddleware):
    """Leaves an ended session's cookie in the browser, where it opens nothing.

    Django would delete it. By the time that its answer arrives, a login in another tab may have set a new one.
    """

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        request.COOKIES.pop(settings.SESSION_COOKIE_NAME, None)
        return super().process_response(request, response)
