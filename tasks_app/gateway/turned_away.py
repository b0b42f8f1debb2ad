"""Notes the calls that the gateway refuses without a task, which would otherwise leave nothing to look at."""

import contextlib
from datetime import timedelta

from django.http import HttpRequest

from tasks_app.common.errors import NotFound
from tasks_app.common.masking import without_own_secrets
from tasks_app.common.text import storable
from tasks_app.models import DATABASE_TROUBLE, GatewayRefusal, clock
from tasks_app.providers.names import provider_named

_AT_MOST_EVERY = timedelta(seconds=5)  # so that a caller in a loop causes few writes
_LONGEST_TEXT = 300


def note(request: HttpRequest, provider_name: str, status: int, code: str, message: str) -> None:
    """Keeps the refusal in place of the last one with its code. Nothing that a stranger wrote is kept."""
    with contextlib.suppress(NotFound, *DATABASE_TROUBLE):  # the caller is still to hear the refusal
        provider, now = provider_named(provider_name), clock.now()
        if provider.gateway_refusals.filter(code=code, at__gt=now - _AT_MOST_EVERY).exists():
            return
        refusal = GatewayRefusal(provider=provider, code=code, status=status, message=_kept(message), at=now)
        if actor := getattr(request, "auth", None):
            refusal.caller, refusal.call = actor.name, _kept(f"{request.method} {request.path}")
        GatewayRefusal.objects.bulk_create(
            [refusal],
            update_conflicts=True,
            unique_fields=["provider", "code"],
            update_fields=["status", "message", "caller", "call", "at"],
        )


def _kept(text: str) -> str:
    return storable(without_own_secrets(text))[:_LONGEST_TEXT]
