"""The websocket. A frame names what changed, and carries nothing that any staff role may not see."""

import asyncio
import contextlib
import json
import re
from urllib.parse import urlsplit

from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.http.request import split_domain_port, validate_host
from django.urls import path
from pydantic import BaseModel, Field, ValidationError

from tasks_app.accounts.sso.config import configured
from tasks_app.models import DATABASE_TROUBLE
from tasks_app.rules.roles import Actor, Role
from tasks_app.web.guard import requires
from tasks_app.web.live.changes import Login
from tasks_app.web.live.tail import Subscriber, tail

LOGIN_ENDED = 4401
BAD_MESSAGE = 4400
_LOOKS_PER_RECHECK = 10
_UID = re.compile(r"\w{1,32}", re.ASCII)


class Subscription(BaseModel):
    """All that a browser ever sends: the tasks that its page shows in full, and those that it lists."""

    tasks: set[str] = Field(default=set(), max_length=100)
    rows: set[str] = Field(default=set(), max_length=500)


def own_origin(origin: str, host: str) -> bool:
    """Returns whether the page that opens a socket is ours.

    Channels' validator ignores the port, but a site on another port is sent our cookies too.
    """
    if origin in settings.CSRF_TRUSTED_ORIGINS:
        return True
    with contextlib.suppress(ValueError):
        return urlsplit(origin).netloc == host and validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)
    return False


async def _keep_rechecking(user_id: int) -> None:
    """Keeps asking after the groups of someone whose page makes no requests. The tail acts on what is stored."""
    from tasks_app.accounts.sso.people import rechecked  # which needs the extra

    while True:
        await asyncio.sleep(configured().recheck.total_seconds() / _LOOKS_PER_RECHECK)
        with contextlib.suppress(*DATABASE_TROUBLE):
            await database_sync_to_async(rechecked, thread_sensitive=False)(user_id)


class LiveConsumer(AsyncWebsocketConsumer):
    subscriber: Subscriber | None = None
    rechecking: asyncio.Task[None] | None = None

    async def connect(self) -> None:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in self.scope["headers"]}
        user = self.scope["user"]
        allowed = user.is_authenticated and user.actor.at_least(Role.SUPPORT)
        if not allowed or not own_origin(headers.get("origin", ""), headers.get("host", "")):
            await self.close()
            return
        await self.accept()
        self.subscriber = Subscriber(Login.of(self.scope["session"].session_key, user))
        self.sending = asyncio.create_task(self._send_frames(self.subscriber))
        tail.add(self.subscriber)
        if user.sso_issuer:
            self.rechecking = asyncio.create_task(_keep_rechecking(user.pk))

    async def _send_frames(self, subscriber: Subscriber) -> None:
        with contextlib.suppress(OSError):  # the browser has gone, and `disconnect` follows
            while frame := await subscriber.next_frame():
                await self.send(json.dumps(frame))  # uvicorn waits here while the socket's buffer is full
            await self.close(LOGIN_ENDED)

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        try:
            wanted = Subscription.model_validate_json(text_data or "")
        except ValidationError:
            self.sending.cancel()
            await self.close(BAD_MESSAGE)
            return
        if self.subscriber:
            self.subscriber.open_tasks = set(filter(_UID.fullmatch, wanted.tasks))
            self.subscriber.listed = set(filter(_UID.fullmatch, wanted.rows))

    async def disconnect(self, code: int) -> None:
        if self.rechecking:
            self.rechecking.cancel()
        if self.subscriber:
            tail.subscribers.discard(self.subscriber)
            self.sending.cancel()


class NoSuchSocket(AsyncWebsocketConsumer):
    async def connect(self) -> None:
        await self.close()


@requires(Role.SUPPORT)
def session_check(request: HttpRequest, actor: Actor) -> HttpResponse:
    """Answers 204 while the login lasts. A browser is not told why a socket was refused, so it asks here."""
    return HttpResponse(status=204)


urlpatterns = [path("live/session/", session_check, name="live_session")]
