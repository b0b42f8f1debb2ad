"""A request to the gateway, as a call to the provider: who makes it, and what it asks for."""

import base64
import binascii
import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlsplit

import httpx
from django.conf import settings
from django.db.models import QuerySet
from django.http import HttpRequest

from tasks_app.common.errors import NotFound, Problem
from tasks_app.db.prepared import Prepared
from tasks_app.gateway.visits import Visit
from tasks_app.models import Provider, Token
from tasks_app.models.tasks import Task
from tasks_app.providers.account import Account, account_of
from tasks_app.providers.definition import Definition
from tasks_app.rules.roles import Actor

TOKEN = re.compile(r"lwt_[\w-]{43}", re.ASCII)


class Unauthorized(Problem):
    http_status = 401

    def __init__(self) -> None:
        super().__init__("unauthorized", "Give the SDK a valid Longwatch token in place of the vendor's key.")


def no_such_call() -> NotFound:
    """The one answer to an unknown call and to another caller's task, so that neither gives the other away."""
    return NotFound("Longwatch's gateway does not pass this call on, or it is not about a task of this token's.")


def token_in(request: HttpRequest) -> Token:
    """Finds the token in whichever header the SDK has put its key."""
    for secret in secrets_in(request):
        if token := Token.authenticate(secret):
            return token
    raise Unauthorized


def secrets_in(request: HttpRequest) -> Iterator[str]:
    """All that looks like a token in the request's headers."""
    for value in request.headers.values():
        scheme, _, encoded = value.partition(" ")
        if scheme.lower() == "basic":
            with contextlib.suppress(binascii.Error, ValueError):
                value = base64.b64decode(encoded).decode("latin-1")
        if found := TOKEN.search(value):
            yield found[0]


@dataclass
class GatewayCall:
    request: HttpRequest
    visit: Visit
    actor: Actor
    provider: Provider

    @cached_property
    def account(self) -> Account:
        return account_of(self.provider)

    @property
    def definition(self) -> Definition:
        return self.account.definition

    @property
    def method(self) -> str:
        return self.request.method or ""

    @cached_property
    def path(self) -> str:
        """What follows the provider's name, still encoded. It is the whole path at the vendor."""
        return "/" + "".join(self.visit.raw_path.split("/", 3)[3:])

    @cached_property
    def query(self) -> httpx.QueryParams:
        return httpx.QueryParams(self.request.META.get("QUERY_STRING", ""))

    @property
    def address(self) -> str:
        """The provider's gateway, as this caller reaches it. Behind a proxy, only the public URL tells the scheme."""
        host = self.request.get_host()
        is_public = settings.PUBLIC_URL and urlsplit(settings.PUBLIC_URL).netloc.lower() == host.lower()
        site = settings.PUBLIC_URL if is_public else f"{self.request.scheme}://{host}"
        return f"{site}/gateway/{self.provider.name}"

    def own_tasks_among(self, ids: list[int]) -> dict[int, Task]:
        """A token of any role has only those that it asked for."""
        return {task.pk: task for task in _tasks(ids=ids, provider_id=self.provider.pk, caller=self.actor.name)}


@Prepared
def _tasks(*, ids: list[int], provider_id: int, caller: str) -> QuerySet[Task]:
    return Task.objects.with_context().filter(pk__in=ids, provider_id=provider_id, caller=caller)
