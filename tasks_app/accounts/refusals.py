"""Records in the audit log what a role did not allow. A client in a loop adds only a few entries."""

import contextlib
from datetime import timedelta

from django.http import HttpRequest

from tasks_app.common.errors import Forbidden
from tasks_app.common.masking import without_own_secrets
from tasks_app.common.text import storable
from tasks_app.models import DATABASE_TROUBLE, AuditEntry, clock
from tasks_app.rules.roles import Actor

ACTION = "access.refused"
MOST_AN_HOUR = 20  # for one person or token
_LONGEST_SUBJECT = 255


def record(actor: Actor, request: HttpRequest, refusal: Forbidden) -> None:
    """Records the refusal, unless the last hour has the same one, or too many of this actor's."""
    subject = storable(without_own_secrets(f"{request.method} {request.path}"))[:_LONGEST_SUBJECT]
    recent = AuditEntry.objects.filter(actor=actor.name, action=ACTION, at__gt=clock.now() - timedelta(hours=1))
    with contextlib.suppress(*DATABASE_TROUBLE):  # the caller is still to hear the refusal
        listed = list(recent.values_list("subject", flat=True))
        if subject in listed or len(listed) >= MOST_AN_HOUR:
            return
        detail = f"As {actor.role}. {storable(refusal.message)}"
        if len(listed) == MOST_AN_HOUR - 1:
            detail += f" That makes {MOST_AN_HOUR} refusals within an hour, and no more than that are listed."
        AuditEntry.record(actor, ACTION, subject, detail)
