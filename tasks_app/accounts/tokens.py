"""Tokens for the API. A token's row is a client's identity, so it outlives each of its secrets."""

from collections.abc import Iterable
from datetime import timedelta

from django.db import IntegrityError, transaction

from tasks_app.common import typed_money
from tasks_app.common.errors import Invalid, NotFound
from tasks_app.common.money import Budget
from tasks_app.common.stamps import require_unchanged, stamp_of
from tasks_app.common.text import folded, folded_names, storable, trimmed, typed
from tasks_app.models import AuditEntry, Token, User, clock
from tasks_app.providers.names import provider_named
from tasks_app.rules.roles import Actor, Role

LONGEST_LIFE = 3650  # days
_LONGEST_NAME = 100


def token_named(name: str) -> Token:
    if token := Token.objects.filter(folded_name=storable(folded(name))).first():
        return token
    raise NotFound(f"There is no token named {name!r}.")


def seen_by(user: User) -> list[Token]:
    """The working tokens whose present secret was shown to this person, who may have kept it."""
    replacements = AuditEntry.objects.filter(action="token.secret_replaced").order_by("at", "pk")
    last_replaced_by = dict(replacements.values_list("subject", "actor"))
    return [
        token
        for token in Token.objects.order_by("folded_name")
        if token.usable and last_replaced_by.get(token.name, token.created_by) == user.username
    ]


def create_token(
    actor: Actor, name: str, role: str, days: int = 0, *, providers: Iterable[str] = (), budget: str = ""
) -> tuple[Token, str]:
    """Adds a token, and returns it with its secret, which is not stored. With 0 `days` it never expires."""
    actor.require(Role.ADMIN)
    name = " ".join(typed("name", name, _LONGEST_NAME).split())
    if not name or not name.isprintable():
        raise Invalid({"name": "must say, in one line, what will use the token"})
    if role not in list(Role):
        raise Invalid({"role": f"must be one of {', '.join(Role)}"})
    token = Token(name=name, role=role, created_by=actor.name)
    _set_limits(token, providers, budget)
    secret = _issue(token, days)
    try:
        with transaction.atomic():
            token.save()
            AuditEntry.record(actor, "token.created", name, f"As {role}. {_expiry(token)} {limits_in_words(token)}")
    except IntegrityError:
        raise Invalid({"name": "another token has that name. To renew that one, replace its secret"}) from None
    return token, secret


def stamp(token: Token) -> str:
    """Sums up which secret the token has, and whether that is revoked."""
    return stamp_of(token.digest, token.revoked_at)


@transaction.atomic
def replace_secret(actor: Actor, token: Token, days: int | None = None, *, shown: str | None = None) -> str:
    """Gives a token a new secret and returns it, even if the token is revoked or has expired.

    With no `days`, the new secret lasts as long as the last did. With the stamp that was `shown`, a form sent twice
    replaces it once, and an old page does not undo a revocation.
    """
    _lock(actor, token)
    require_unchanged(shown, stamp(token), "The token")
    secret = _issue(token, token.lifetime_days if days is None else days)
    token.save()
    AuditEntry.record(actor, "token.secret_replaced", token.name, _expiry(token))
    return secret


@transaction.atomic
def revoke(actor: Actor, token: Token, shown: str | None = None) -> None:
    _lock(actor, token)
    if not token.revoked_at:
        require_unchanged(shown, stamp(token), "The token")
        token.revoked_at = clock.now()
        token.save(update_fields=["revoked_at"])
        AuditEntry.record(actor, "token.revoked", token.name)


def limits_stamp(token: Token) -> str:
    return stamp_of(token.providers, token.budget)


@transaction.atomic
def change_limits(actor: Actor, token: Token, providers: Iterable[str], budget: str, shown: str | None = None) -> None:
    """Sets the providers that a token may use, and its budget. With neither, it has no limit."""
    _lock(actor, token)
    before = limits_stamp(token)
    require_unchanged(shown, before, "What the token may spend")
    _set_limits(token, providers, budget)
    if limits_stamp(token) != before:
        token.refused_at = None
        token.save(update_fields=["providers", "budget", "refused_at"])
        AuditEntry.record(actor, "token.limits_changed", token.name, limits_in_words(token))


def _set_limits(token: Token, providers: Iterable[str], budget: str) -> None:
    try:
        names = {name if name in token.providers else provider_named(name).name for name in folded_names(providers)}
        token.providers, token.budget = sorted(names), str(typed_money.budget(budget)) if trimmed(budget) else ""
    except NotFound as error:
        raise Invalid({"providers": error.message}) from None
    except ValueError as error:
        raise Invalid({"budget": str(error)}) from None


def limits_in_words(token: Token) -> str:
    only = f"Only at {', '.join(token.providers)}." if token.providers else ""
    budget = f"At most {Budget.parse(token.budget).in_words}." if token.budget else ""
    return f"{only} {budget}".strip() or "Any provider, and no budget."


def _lock(actor: Actor, token: Token) -> None:
    actor.require(Role.ADMIN)
    token.refresh_from_db(from_queryset=Token.objects.select_for_update())


def _issue(token: Token, days: int) -> str:
    """Gives the token a new secret and lifetime, without saving it. Returns the secret."""
    if not 0 <= days <= LONGEST_LIFE:
        raise Invalid({"days": f"must be from 1 to {LONGEST_LIFE}, or 0 for no expiry"})
    token.issued_at = clock.now()
    token.revoked_at = None
    token.last_used_at = None
    token.expires_at = token.issued_at + timedelta(days=days) if days else None
    return token.new_secret()


def _expiry(token: Token) -> str:
    return f"Expires on {token.expires_at:%Y-%m-%d}." if token.expires_at else "Never expires."
