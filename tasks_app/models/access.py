"""People, applications' tokens, and the record of what they changed."""

import hashlib
import secrets
from datetime import timedelta
from typing import Any, ClassVar

from django.conf import settings
from django.contrib.auth.models import AbstractUser, UserManager
from django.db import models
from django.utils.crypto import salted_hmac

from tasks_app.common.text import folded, storable
from tasks_app.db.prepared import Prepared
from tasks_app.models import clock
from tasks_app.rules.roles import STAFF_ROLES, TOKEN_PREFIX, Actor, Role

_LAST_USE_PRECISION = timedelta(minutes=1)  # so that a busy token is not a write for every request


class People(UserManager["User"]):
    def get_by_natural_key(self, username: str | None) -> "User":
        return self.get(username=User.normalize_username(username))


class User(AbstractUser):
    """A person who can log in.

    It is never deleted, since the record names people. A name is stored folded, so each spelling finds one account.
    """

    role = models.CharField(max_length=16, choices=[(r.value, r.value) for r in STAFF_ROLES], default="support")
    deactivated_at = models.DateTimeField(null=True, blank=True)  # the last time

    # Single sign-on. The issuer is empty for someone who logs in with a password.
    sso_issuer = models.TextField(blank=True, default="")
    sso_subject = models.CharField(max_length=255, blank=True, default="")
    sso_confirmed_at = models.DateTimeField(null=True, blank=True)  # when the issuer last named a group with a role
    sso_asked_at = models.DateTimeField(null=True, blank=True)  # when the last recheck began
    sso_lacks_group = models.BooleanField(default=False)  # and so `role` is only the last that they had
    encrypted_sso_tokens = models.TextField(blank=True, default="")

    objects: ClassVar[People] = People()

    class Meta(AbstractUser.Meta):
        constraints = [
            models.UniqueConstraint(
                fields=["sso_issuer", "sso_subject"], condition=~models.Q(sso_issuer=""), name="one_user_per_subject"
            )
        ]

    def save(self, *args: Any, **kwargs: Any) -> None:
        self.username = self.normalize_username(self.username)
        if self.pk is None and self.is_superuser:  # made by `manage.py createsuperuser`
            self.role = Role.ADMIN
        super().save(*args, **kwargs)

    @classmethod
    def normalize_username(cls, username: Any) -> Any:
        return storable(folded(username)) if isinstance(username, str) else username

    def get_session_auth_hash(self) -> str:
        """Sessions end with a new password, and those from before a deactivation do not come back after it."""
        since = self.deactivated_at and self.deactivated_at.timestamp()
        return salted_hmac("longwatch.session", f"{self.password} {since}", algorithm="sha256").hexdigest()

    @property
    def actor(self) -> Actor:
        return Actor(self.username, Role(self.role))

    @property
    def is_vouched_for(self) -> bool:
        """Whether the identity provider's last word on this person still holds, if they need one."""
        if not self.sso_issuer:
            return True
        if not settings.SSO or self.sso_confirmed_at is None:
            return False
        return clock.now() - self.sso_confirmed_at < settings.SSO.trusted_for


class Token(models.Model):
    """An API token. Only a digest is stored, and since the secret is random and long, a fast hash is enough."""

    name = models.CharField(max_length=100)
    folded_name = models.TextField(unique=True)
    role = models.CharField(max_length=16, choices=[(role.value, role.value) for role in Role])
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(default=clock.now)
    created_by = models.CharField(max_length=200, blank=True)
    issued_at = models.DateTimeField(default=clock.now)  # of the current secret
    last_used_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True)
    providers = models.JSONField(default=list, blank=True)  # the names of those that it may use; empty for all
    budget = models.CharField(max_length=32, blank=True)  # as `money.Budget` spells it
    refused_at = models.DateTimeField(null=True)  # when that budget last had no room for a task

    def __str__(self) -> str:
        return self.name

    def save(self, *args: Any, **kwargs: Any) -> None:
        self.folded_name = folded(self.name)
        super().save(*args, **kwargs)

    @property
    def lifetime_days(self) -> int:
        """0 if it never expires."""
        return max(round((self.expires_at - self.issued_at) / timedelta(days=1)), 1) if self.expires_at else 0

    @property
    def actor(self) -> Actor:
        return Actor(f"{TOKEN_PREFIX}{self.name}", Role(self.role), token_id=self.pk, providers=tuple(self.providers))

    @property
    def usable(self) -> bool:
        return not self.revoked_at and (not self.expires_at or self.expires_at > clock.now())

    def new_secret(self) -> str:
        secret = f"lwt_{secrets.token_urlsafe(32)}"
        self.digest = _digest(secret)
        return secret

    @classmethod
    def authenticate(cls, secret: str) -> "Token | None":
        token = _token_with.first(digest=_digest(secret.strip()))
        if token is None or not token.usable:
            return None
        now = clock.now()
        if not token.last_used_at or now - token.last_used_at > _LAST_USE_PRECISION:
            cls.objects.filter(digest=token.digest).update(last_used_at=now)
        return token


@Prepared
def _token_with(*, digest: str) -> models.QuerySet[Token]:
    return Token.objects.filter(digest=digest)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class AuditEntry(models.Model):
    """A change to anything but a task; what is done to a task is a Decision."""

    at = models.DateTimeField(default=clock.now, db_index=True)
    actor = models.CharField(max_length=200)
    action = models.CharField(max_length=64)  # such as "provider.saved"
    subject = models.CharField(max_length=255)
    detail = models.TextField(blank=True)

    class Meta:
        indexes = [
            models.Index(fields=["actor", "at"], name="audit_actor"),
            models.Index(fields=["action", "at"], name="audit_action"),
        ]

    @classmethod
    def record(cls, actor: Actor, action: str, subject: str, detail: str = "") -> None:
        cls.objects.create(actor=actor.name, action=action, subject=subject, detail=detail)
