"""People's accounts. Pages and commands both come here, and each change is in the audit log."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from axes.utils import reset as clear_lockout
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import Q

from tasks_app.accounts import first_password
from tasks_app.common.errors import Invalid, NotFound, Refused
from tasks_app.common.stamps import require_unchanged, stamp_of
from tasks_app.common.text import storable, typed
from tasks_app.models import AuditEntry, User, clock
from tasks_app.rules.roles import AUTOMATIC, COMMAND_LINE, STAFF_ROLES, Actor, Role

_LONGEST_NAME = 150
_LONGEST_PASSWORD = 1000
# Only those with a password count, since one of them is the way in while the identity provider is down.
_ACTIVE_ADMIN = Q(role=Role.ADMIN, is_active=True, sso_issuer="")


def user_named(name: str) -> User:
    try:
        return User.objects.get_by_natural_key(name)
    except User.DoesNotExist:
        raise NotFound(f"There is no user named {name!r}.") from None


def create_user(actor: Actor, name: str, role: str, password: str) -> User:
    actor.require(Role.ADMIN)
    user = User(username=_new_name(name), role=_staff_role(role))
    _hash_password(user, password)
    try:
        with transaction.atomic():
            user.save()
            AuditEntry.record(actor, "user.created", user.username, f"As {user.role}.")
    except IntegrityError:
        raise Invalid({"name": f"there is already a user named {user.username}"}) from None
    return user


def create_first_admin() -> str:
    """Adds the user "admin" and returns its password. If there are users already, it returns ""."""
    if User.objects.exists():
        return ""
    password = secrets.token_urlsafe(12)
    try:
        with transaction.atomic():  # so that no admin is left whose password was not kept
            create_user(COMMAND_LINE, first_password.ADMIN, Role.ADMIN, password)
            first_password.keep(password)
    except Invalid:  # another web server on this database was first
        return ""
    return password


def stamp(user: User) -> str:
    """Sums up what the person may do."""
    return stamp_of(user.role, user.is_active, user.deactivated_at)


def set_role(actor: Actor, user: User, role: str, shown: str | None = None) -> None:
    role = _staff_role(role)
    if user.sso_issuer:
        raise Refused("single_sign_on", f"The role of {user.username} follows their groups at the identity provider.")
    with _keeping_an_admin(actor, user):
        if user.role != role:
            require_unchanged(shown, stamp(user), "The account")
            AuditEntry.record(actor, "user.role_changed", user.username, f"From {user.role} to {role}.")
            User.objects.filter(pk=user.pk).update(role=role)


def set_active(actor: Actor, user: User, active: bool, shown: str | None = None) -> None:
    with _keeping_an_admin(actor, user):
        if user.is_active != active:
            if active:  # shutting someone out is as right whatever else has changed
                require_unchanged(shown, stamp(user), "The account")
            AuditEntry.record(actor, "user.reactivated" if active else "user.deactivated", user.username)
            since = user.deactivated_at if active else clock.now()
            User.objects.filter(pk=user.pk).update(is_active=active, deactivated_at=since)


def set_password(actor: Actor, user: User, password: str) -> None:
    """Sets a password, which ends the user's sessions and any lock-out. Anyone may set their own."""
    own = actor.name == user.username
    if not own:
        actor.require(Role.ADMIN)
    require_a_password_account(user)
    _hash_password(user, password)
    with transaction.atomic():
        user.save(update_fields=["password"])
        clear_lockout(username=user.username)
        AuditEntry.record(actor, "user.password_changed" if own else "user.password_reset", user.username)
    if user.username == first_password.ADMIN:
        first_password.forget()


def require_a_password_account(user: User) -> None:
    """A password would let someone in whom the identity provider has shut out."""
    if user.sso_issuer:
        raise Refused("single_sign_on", f"{user.username} logs in with single sign-on, and has no password here.")


def is_last_admin(user: User) -> bool:
    return list(User.objects.filter(_ACTIVE_ADMIN).values_list("pk", flat=True)[:2]) == [user.pk]


def last_admin_refusal(user: User) -> Refused:
    which = " with a password" if User.objects.exclude(sso_issuer="").exists() else ""
    return Refused("last_admin", f"{user.username} is the only admin{which}. Make someone else an admin{which} first.")


@contextmanager
def _keeping_an_admin(actor: Actor, user: User) -> Iterator[None]:
    """Runs a change to a user in a transaction, and refuses it if no active admin would be left.

    It locks every admin's row, so that of two admins who demote each other at once, the second sees the first.
    """
    actor.require(Role.ADMIN)
    with transaction.atomic():
        list(User.objects.select_for_update().filter(_ACTIVE_ADMIN | Q(pk=user.pk)).order_by("pk"))
        user.refresh_from_db()
        was_admin = User.objects.filter(_ACTIVE_ADMIN, pk=user.pk).exists()
        yield
        if was_admin and not User.objects.filter(_ACTIVE_ADMIN).exists():
            raise last_admin_refusal(user)
    user.refresh_from_db()


def _new_name(name: str) -> str:
    name = typed("name", User.normalize_username(name), _LONGEST_NAME)
    try:
        User.username_validator(name)
    except ValidationError:
        raise Invalid({"name": "must be letters, digits and any of @ . + - _, with no spaces"}) from None
    if name == AUTOMATIC.name:
        raise Invalid({"name": "is how the record names Longwatch's own decisions"})
    return name


def _staff_role(role: str) -> Role:
    if role not in STAFF_ROLES:
        raise Invalid({"role": f"must be one of {', '.join(STAFF_ROLES)}"})
    return Role(role)


def _hash_password(user: User, password: str) -> None:
    """Checks a password and sets its hash, without saving. Hashing is slow, so call it outside a transaction."""
    if len(password) > _LONGEST_PASSWORD:
        raise Invalid({"password": f"is longer than {_LONGEST_PASSWORD} characters"})
    if password != storable(password):
        raise Invalid({"password": "has a character that cannot be typed at the login"})
    try:
        validate_password(password, user)
    except ValidationError as error:
        raise Invalid({"password": " ".join(error.messages)}) from None
    user.set_password(password)
