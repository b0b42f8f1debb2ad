"""Has a request with a large body wait for room in memory before anything reads that body."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponseBase

from tasks_app.common.errors import Busy
from tasks_app.common.memory import current_share
from tasks_app.web.problems import busy

View = Callable[[HttpRequest], HttpResponseBase]


def room_middleware(get_response: View) -> View:
    def answer(request: HttpRequest) -> HttpResponseBase:
        if (share := current_share.get()) is None:
            return get_response(request)
        try:
            share.grow(share.body_size)
        except Busy as problem:
            return busy(request, problem)
        share.may_be_refused = request.method in ("GET", "HEAD")  # a refusal says that nothing was done
        response = get_response(request)
        share.may_be_refused, share.is_streamed = False, response.streaming
        return response

    def middleware(request: HttpRequest) -> HttpResponseBase:
        response = answer(request)
        if response.status_code == Busy.http_status:
            response.setdefault("Retry-After", str(Busy.RETRY_AFTER))
        return response

    return middleware
