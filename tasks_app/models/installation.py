"""What an installation is, apart from its machines and its secret key."""

from typing import Self

from django.conf import settings
from django.db import models
from django.utils.crypto import salted_hmac


def first_uid(key: str) -> str:
    """Derives an installation's uid from its first key, so that a backup from before it had one comes to the same."""
    return salted_hmac("longwatch.installation", "", key, algorithm="sha256").hexdigest()


class Installation(models.Model):
    """One row. It lasts through rotations of the secret key, and through a restore without that key."""

    uid = models.CharField(max_length=64)
    retired_keys = models.JSONField(default=list)  # the fingerprints of the secret keys that rotations have replaced
    storage_claim = models.CharField(max_length=32, blank=True)  # see storage/ownership.py

    @classmethod
    def current(cls) -> Self:
        return cls.objects.first() or cls(uid=first_uid(settings.SECRET_KEY))
