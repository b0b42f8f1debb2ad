"""Records logins, logouts and failed logins in the audit log."""

from typing import Any

from django.conf import settings
from django.contrib.auth.signals import user_logged_in, user_logged_out, user_login_failed
from django.http import HttpRequest

from tasks_app.models import AuditEntry, User, clock
from tasks_app.rules.roles import Actor, Role

ANONYMOUS = Actor("not logged in", Role.CLIENT)
_SIGN_ON_REFUSALS = {
    "no_groups": "The identity provider sent no groups.",
    "no_role": "None of their groups has a role.",
    "deactivated": "The account is deactivated.",
}


def start_recording() -> None:
    """Connects to Django's login signals. The app calls this once it is ready."""
    user_logged_in.connect(_logged_in)
    user_logged_out.connect(_logged_out)
    user_login_failed.connect(_failed)  # after django-axes's own receiver, which decides on the lock-out


def _logged_in(request: HttpRequest, user: User, **_: Any) -> None:
    how = " Through single sign-on." if user.sso_issuer else ""
    AuditEntry.record(user.actor, "login.succeeded", user.username, f"{_from_address(request)}{how}".strip())


def _logged_out(request: HttpRequest, user: User | None, **_: Any) -> None:
    if user:
        AuditEntry.record(user.actor, "login.ended", user.username)


def _failed(credentials: dict[str, Any], request: HttpRequest | None = None, **_: Any) -> None:
    """Records a failed login to an account that exists.

    Any other name is left out, since it may be a password typed in the wrong field.
    """
    name = User.normalize_username(credentials.get("username", ""))
    if request is None or not User.objects.filter(username=name).exists():
        return
    actor = request.user.actor if isinstance(request.user, User) else ANONYMOUS
    locked_out = getattr(request, "axes_locked_out", False)
    entry = {
        "action": "login.locked_out" if locked_out else "login.failed",
        "subject": name,
        "detail": _from_address(request),
    }
    recent = AuditEntry.objects.filter(**entry, at__gt=clock.now() - settings.AXES_COOLOFF_TIME)
    if not (locked_out and recent.exists()):  # or each try during a lock-out would add a row
        AuditEntry.record(actor, **entry)


def record_refused_sign_on(request: HttpRequest, name: str, code: str) -> None:
    detail = f"{_from_address(request)} Through single sign-on. {_SIGN_ON_REFUSALS[code]}"
    AuditEntry.record(ANONYMOUS, "login.failed", name, detail.strip())


def _from_address(request: HttpRequest) -> str:
    address = request.META.get("REMOTE_ADDR")
    return f"From {address}." if address else ""
