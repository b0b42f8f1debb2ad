from functools import lru_cache

from django.db import models

from tasks_app.common.errors import NotFound
from tasks_app.db.prepared import Prepared
from tasks_app.models import clock
from tasks_app.rules.profile import Profile

_parsed = lru_cache(maxsize=512)(Profile.model_validate_json)


class PollingProfile(models.Model):
    name = models.CharField(max_length=64, unique=True)
    managed_by = models.CharField(max_length=32, blank=True)  # as for a provider

    def __str__(self) -> str:
        return self.name

    def current(self) -> "ProfileVersion":
        if (version := _newest_version.first(profile_id=self.pk)) is None:
            raise NotFound(f"The profile {self.name} has been removed.")
        version.profile = self
        return version


class ProfileVersion(models.Model):
    """A profile's values at one time. It never changes, since a task keeps the version that it started with."""

    profile = models.ForeignKey(PollingProfile, models.CASCADE, related_name="versions")
    number = models.PositiveIntegerField()
    document = models.TextField()  # JSON, with every field, so that a later default cannot change its meaning
    author = models.CharField(max_length=200)
    note = models.TextField(blank=True)
    created_at = models.DateTimeField(default=clock.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["profile", "number"], name="one_profile_version_a_number")]

    @property
    def values(self) -> Profile:
        return _parsed(self.document)


@Prepared
def _newest_version(*, profile_id: int) -> models.QuerySet[ProfileVersion]:
    return ProfileVersion.objects.filter(profile_id=profile_id).order_by("-number")[:1]
