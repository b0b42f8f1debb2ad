"""Where events are pushed to, and what came of each push."""

from typing import Self

from django.db import models
from django.db.models import Q

from tasks_app.models import clock


class Webhook(models.Model):
    """A URL that events are pushed to. Workers lock this row before they queue or claim its deliveries."""

    name = models.CharField(max_length=64, unique=True)
    url = models.TextField()
    types = models.JSONField(default=list)  # empty for all
    token = models.ForeignKey("Token", models.CASCADE, null=True, related_name="webhooks")  # only this client's tasks
    paused = models.BooleanField(default=False)
    stopped_at = models.DateTimeField(null=True)  # when a 410 from its receiver paused it
    omit_large = models.BooleanField(default=False)  # large results and errors too, as well as inputs
    encrypted_secret = models.TextField()
    encrypted_old_secret = models.TextField(blank=True)
    rotated_at = models.DateTimeField(null=True)

    cursor = models.PositiveBigIntegerField()  # every event up to this one has its delivery, if it is to have one
    delivered_at = models.DateTimeField(null=True)
    failing_since = models.DateTimeField(null=True)
    # These only grow, unlike the log.
    delivered = models.PositiveBigIntegerField(default=0)
    failed_tries = models.PositiveBigIntegerField(default=0)
    given_up = models.PositiveBigIntegerField(default=0)

    def __str__(self) -> str:
        return self.name

    @property
    def suspended(self) -> bool:
        """Whether its token is revoked or has expired. It then gets nothing, like the token itself."""
        return self.token is not None and not self.token.usable

    @property
    def is_sending(self) -> bool:
        return not self.paused and not self.suspended

    @classmethod
    def sending(cls, **conditions: object) -> list[Self]:
        return [webhook for webhook in cls.objects.select_related("token").filter(**conditions) if webhook.is_sending]


class Delivery(models.Model):
    """One event for one webhook."""

    class State(models.TextChoices):
        PENDING = "pending"
        DELIVERED = "delivered"
        GIVEN_UP = "given_up"

    webhook = models.ForeignKey(Webhook, models.CASCADE, related_name="deliveries")
    event = models.ForeignKey("Event", models.CASCADE, related_name="deliveries")
    state = models.CharField(max_length=12, choices=State, default=State.PENDING)
    queued_at = models.DateTimeField(default=clock.now)  # or replayed
    tries = models.PositiveSmallIntegerField(default=0)  # since then
    due_at = models.DateTimeField(null=True)
    lease_until = models.DateTimeField(null=True)  # a call is in flight; the exact value identifies it
    log = models.JSONField(default=list)  # the latest tries, oldest first: at, seconds, http_status, error

    class Meta:
        indexes = [
            models.Index(fields=["webhook", "due_at", "id"], condition=Q(due_at__isnull=False), name="delivery_due"),
            models.Index(
                fields=["webhook", "lease_until"], condition=Q(lease_until__isnull=False), name="delivery_lease"
            ),
            models.Index(fields=["webhook", "state", "id"], name="delivery_state"),
            models.Index(fields=["queued_at"], name="delivery_age"),
        ]
