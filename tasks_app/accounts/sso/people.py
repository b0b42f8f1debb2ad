"""The accounts of those who come through single sign-on. Each is found by issuer and subject, and never by name."""

import itertools
import logging
import re
import time
from datetime import timedelta

from django.contrib.auth.hashers import make_password
from django.db import IntegrityError, transaction

from tasks_app.accounts.sso import issuer
from tasks_app.accounts.sso.config import GROUPS_CLAIM, SCOPES, configured
from tasks_app.accounts.sso.issuer import GrantEnded, IssuerFault, Person, Tokens
from tasks_app.common.encryption import CannotDecrypt, decrypt, encrypt
from tasks_app.common.errors import Forbidden
from tasks_app.models import AuditEntry, User, clock
from tasks_app.rules.roles import AUTOMATIC, Role

logger = logging.getLogger("longwatch")

_LONGEST_NAME = 140  # which leaves room for a number
_NOT_IN_A_NAME = re.compile(r"[^\w.@+-]+")
_ASK_AGAIN_AFTER = timedelta(seconds=30)  # longer than one asking can take
_WAIT_FOR_ANOTHER = timedelta(seconds=5)


def admit(person: Person, tokens: Tokens) -> User:
    """Returns the account of someone whom the issuer vouches for, with the role of their groups, or refuses them."""
    role = configured().role_for(person.groups or [])
    user = account_of(person)
    if role is None:
        if user:
            _end_sessions(user, lacks_group=True)
        if person.groups is None:
            raise Forbidden(
                "no_groups",
                f"The identity provider sent no {configured().groups_claim!r} claim for you. Either you are in no "
                f"group, or an admin has to check {GROUPS_CLAIM} and {SCOPES}.",
            )
        raise Forbidden("no_role", "None of your groups has a role in Longwatch. Ask an admin to add you to one.")
    user = user or _create(person, role)
    if not user.is_active:
        raise Forbidden("deactivated", "Your account in Longwatch is deactivated. An admin can reactivate it.")
    User.objects.filter(pk=user.pk).update(encrypted_sso_tokens=_to_keep(tokens))
    _confirm(user, role)
    user.refresh_from_db()
    return user


def account_of(person: Person) -> User | None:
    return User.objects.filter(sso_issuer=configured().issuer, sso_subject=person.subject).first()


def name_for(person: Person) -> str:
    """The issuer's name for someone, in our letters. With a colon or a space it could pass for a token or a command."""
    name = _NOT_IN_A_NAME.sub("-", User.normalize_username(person.name or person.subject))
    return str(User.normalize_username(name))[:_LONGEST_NAME].strip("-") or "user"


def rechecked(user_id: int) -> User | None:
    """Returns the user if they may still be here. It asks the issuer if its last word is too old."""
    user = User.objects.filter(pk=user_id, is_active=True, sso_issuer=configured().issuer).first()
    if user is None or user.sso_confirmed_at is None:
        return None
    if clock.now() - user.sso_confirmed_at >= configured().recheck:
        if _claim_the_asking(user):
            _ask(user)
        else:
            _wait_for_another_asker(user)
        user.refresh_from_db()
    return user if user.is_active and user.is_vouched_for else None


def _create(person: Person, role: Role) -> User:
    wanted = name_for(person)
    names = itertools.chain([wanted], (f"{wanted}-{number}" for number in itertools.count(2)))
    while not (user := account_of(person)):  # another tab may be adding the same person
        name = next(names)
        if name == AUTOMATIC.name or User.objects.filter(username=name).exists():
            continue
        try:
            with transaction.atomic():
                User.objects.create_user(name, role=role, sso_issuer=configured().issuer, sso_subject=person.subject)
                AuditEntry.record(AUTOMATIC, "user.created", name, f"As {role}, through single sign-on.")
        except IntegrityError:
            continue
    return user


def _claim_the_asking(user: User) -> bool:
    """Only one request asks, since an issuer may take a refresh token that is used twice for a stolen one."""
    now = clock.now()
    asked_at, confirmed_at = user.sso_asked_at, user.sso_confirmed_at
    if asked_at and confirmed_at and asked_at > confirmed_at and now - asked_at < _ASK_AGAIN_AFTER:
        return False  # that question is still open, or has just failed
    as_read = User.objects.filter(pk=user.pk, sso_asked_at=asked_at, sso_confirmed_at=confirmed_at)
    return bool(as_read.update(sso_asked_at=now))


def _wait_for_another_asker(user: User) -> None:
    """After a night away, a browser opens several tabs at once, and all but one would be sent to the login."""
    user.refresh_from_db()
    while (
        user.sso_confirmed_at
        and not user.is_vouched_for
        and user.sso_asked_at
        and clock.now() - user.sso_asked_at < _WAIT_FOR_ANOTHER
    ):
        time.sleep(0.1)
        user.refresh_from_db()


def _ask(user: User) -> None:
    try:
        if not (stored := decrypt(user.encrypted_sso_tokens)):
            raise CannotDecrypt
        tokens = issuer.refreshed(Tokens.model_validate_json(stored))
        # Stored at once, since the old refresh token may be spent.
        as_read = User.objects.filter(pk=user.pk, encrypted_sso_tokens=user.encrypted_sso_tokens)
        if not as_read.update(encrypted_sso_tokens=_to_keep(tokens)):
            return  # a login has brought newer tokens and groups meanwhile
        role = configured().role_for(issuer.groups_now(tokens, user.sso_subject))
    except (GrantEnded, CannotDecrypt):
        _end_sessions(user, lacks_group=False)
    except IssuerFault as fault:
        logger.warning("sso_recheck_failed", extra={"fields": {"user": user.username, "because": fault.message}})
    else:
        if role:
            _confirm(user, role)
        else:
            _end_sessions(user, lacks_group=True)


def _to_keep(tokens: Tokens) -> str:
    """What the next recheck needs, encrypted. Not the ID token, whose groups would be out of date by then."""
    return encrypt(tokens.model_dump_json(exclude={"id_token"}))


@transaction.atomic
def _confirm(user: User, role: Role) -> None:
    before = User.objects.select_for_update().get(pk=user.pk)
    if before.role != role or before.sso_lacks_group:
        was = "no role" if before.sso_lacks_group else before.role
        AuditEntry.record(AUTOMATIC, "user.role_changed", user.username, f"From {was} to {role}, by their groups.")
    User.objects.filter(pk=user.pk).update(role=role, sso_lacks_group=False, sso_confirmed_at=clock.now())


@transaction.atomic
def _end_sessions(user: User, *, lacks_group: bool) -> None:
    """Sessions are tied to the password, so another unusable one keeps them from coming back with the next login."""
    before = User.objects.select_for_update().get(pk=user.pk)
    if not lacks_group:
        if before.sso_confirmed_at != user.sso_confirmed_at:  # they have logged in anew while we asked
            return
        AuditEntry.record(AUTOMATIC, "login.ended", user.username, "The identity provider no longer confirms it.")
    elif not before.sso_lacks_group:
        detail = f"From {before.role} to no role, by their groups."
        AuditEntry.record(AUTOMATIC, "user.role_changed", user.username, detail)
    User.objects.filter(pk=user.pk).update(
        password=make_password(None), encrypted_sso_tokens="", sso_confirmed_at=None, sso_lacks_group=lacks_group
    )
