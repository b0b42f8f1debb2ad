"""What needs someone's attention, who is told, and what they were told."""

from typing import Self

from django.db import models
from django.db.models import Q

from tasks_app.models import clock

TOKEN_KEY = "token:"  # starts the key of an alert about a token


class Level(models.IntegerChoices):
    NOTICE = 1, "Notice"
    PERSON = 2, "Needs a person"
    URGENT = 3, "Urgent"


class AlertQuerySet(models.QuerySet["Alert"]):
    def open(self) -> Self:
        return self.filter(resolved_at=None)


class Alert(models.Model):
    """One spell of one condition, however many tasks it touches."""

    key = models.CharField(max_length=100)  # the same for every spell of this condition
    kind = models.CharField(max_length=32)  # see notify.alerts.kinds
    variant = models.CharField(max_length=32, blank=True)  # of a kind that has several wordings
    level = models.PositiveSmallIntegerField(choices=Level)
    provider = models.ForeignKey("Provider", models.CASCADE, null=True, related_name="alerts")
    subject = models.CharField(max_length=64, blank=True)  # the name of the provider, the webhook or the background job
    page = models.TextField(blank=True)  # the path to link to, where the kind and the subject do not give one
    detail = models.TextField(blank=True)
    tasks = models.PositiveIntegerField(default=0)
    most_tasks = models.PositiveIntegerField(default=0)
    revision = models.PositiveIntegerField(default=0)  # of two processes that see the same change, one makes it

    opened_at = models.DateTimeField()
    clear_since = models.DateTimeField(null=True)
    resolved_at = models.DateTimeField(null=True, db_index=True)
    flapping = models.BooleanField(default=False)
    during_outage = models.BooleanField(default=False)  # the outage's own messages speak for it

    told_at = models.DateTimeField(null=True)
    told_tasks = models.PositiveIntegerField(default=0)  # more than this is news
    told_before_as = models.JSONField(default=list)  # the variants or kinds that it was, before it became this one
    acknowledged_at = models.DateTimeField(null=True)
    acknowledged_by = models.CharField(max_length=200, blank=True)

    objects = AlertQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["key"], condition=Q(resolved_at=None), name="one_open_alert")]

    @property
    def is_of_a_token(self) -> bool:
        return self.key.startswith(TOKEN_KEY)

    @property
    def is_muted(self) -> bool:
        return bool(self.provider and self.provider.muted)


class SilenceQuerySet(models.QuerySet["Silence"]):
    def in_force(self) -> Self:
        return self.filter(until__gt=clock.now())


class Silence(models.Model):
    kind = models.CharField(max_length=32, blank=True)  # empty for every kind
    provider = models.ForeignKey("Provider", models.CASCADE, null=True, related_name="silences")
    until = models.DateTimeField()
    reason = models.TextField(blank=True)
    author = models.CharField(max_length=200)

    objects = SilenceQuerySet.as_manager()

    def covers(self, alert: Alert) -> bool:
        return self.kind in ("", alert.kind) and self.provider_id in (None, alert.provider_id)


class Channel(models.Model):
    """Where alerts are sent: an Apprise URL, which holds a password or a token."""

    name = models.CharField(max_length=64, unique=True)
    encrypted_url = models.TextField()
    service = models.CharField(max_length=100)  # such as "Telegram"
    least_level = models.PositiveSmallIntegerField(choices=Level, default=Level.PERSON)
    tried_at = models.DateTimeField(null=True)
    error = models.TextField(blank=True)  # of the last try

    def __str__(self) -> str:
        return self.name


class AlertMessage(models.Model):
    """One message for one channel. It is stored with the change that it tells of, so that a crash loses none."""

    alert = models.ForeignKey(Alert, models.CASCADE, related_name="messages")
    channel = models.ForeignKey(Channel, models.CASCADE, related_name="messages")
    tone = models.CharField(max_length=8)  # Apprise's: info, success, warning or failure
    title = models.TextField()
    body = models.TextField()
    due_at = models.DateTimeField(null=True, db_index=True)  # null once it is sent or given up
    tries = models.PositiveSmallIntegerField(default=0)
    sent_at = models.DateTimeField(null=True)
