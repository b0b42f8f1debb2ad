"""Who is locked out by wrong passwords, as django-axes has counted them."""

from dataclasses import dataclass
from datetime import datetime

from axes.models import AccessAttempt
from axes.utils import reset
from django.conf import settings
from django.db import transaction
from django.db.models import Max, Sum

from tasks_app.common.stamps import require_unchanged, stamp_of
from tasks_app.models import AuditEntry, User, clock
from tasks_app.rules.roles import Actor, Role


@dataclass(frozen=True)
class Lockout:
    name: str | None
    address: str
    until: datetime


def in_force() -> list[Lockout]:
    recent = AccessAttempt.objects.filter(attempt_time__gte=clock.now() - settings.AXES_COOLOFF_TIME)
    pairs = recent.values("username", "ip_address").annotate(wrong=Sum("failures_since_start"), at=Max("attempt_time"))
    return [
        Lockout(pair["username"], pair["ip_address"] or "an unknown address", pair["at"] + settings.AXES_COOLOFF_TIME)
        for pair in pairs.filter(wrong__gte=settings.AXES_FAILURE_LIMIT).order_by("at")
    ]


def of(user: User) -> list[Lockout]:
    return [lockout for lockout in in_force() if lockout.name == user.username]


def stamp(lockouts: list[Lockout]) -> str:
    return stamp_of(sorted(lockout.address for lockout in lockouts))


@transaction.atomic
def lift(actor: Actor, user: User, shown: str | None = None) -> bool:
    """Lets the person try again at once. Returns False if they were not locked out.

    `shown` keeps an address that the admin has not seen, which may be a guesser's, from being let in too.
    """
    actor.require(Role.ADMIN)
    if not (lockouts := of(user)):
        return False
    require_unchanged(shown, stamp(lockouts), "The lock-out")
    reset(username=user.username)
    addresses = ", ".join(lockout.address for lockout in lockouts)
    AuditEntry.record(actor, "user.lockout_lifted", user.username, f"From {addresses}.")
    return True
