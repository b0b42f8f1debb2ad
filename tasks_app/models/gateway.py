"""What the gateway remembers of its callers."""

from datetime import timedelta

from django.db import models

from tasks_app.db.indexes import LongTextIndex
from tasks_app.models import clock


class GatewaySubmit(models.Model):
    """A submit that came through the gateway, and whether its caller has heard what came of it.

    Change it only under its provider's lock, or while its caller is connected to this process.
    """

    class Answer(models.TextChoices):
        NONE = ""  # or one that left it in doubt
        GIVEN = "given"
        TAKEN_BACK = "taken_back"

    task = models.OneToOneField("Task", models.CASCADE, primary_key=True, related_name="+")
    provider = models.ForeignKey("Provider", models.CASCADE, related_name="gateway_submits")
    digest = models.CharField(max_length=64)  # of the token, the path and the body; blank once nothing can repeat it
    answer = models.CharField(max_length=12, choices=Answer, blank=True)
    process = models.CharField(max_length=16, blank=True)  # the web process that its caller is connected to
    seen_at = models.DateTimeField(default=clock.now)  # when its caller was last known to be there

    class Meta:
        indexes = [
            models.Index(fields=["digest", "seen_at"], name="gateway_repeat"),
            models.Index(fields=["provider", "task"], name="gateway_latest"),
        ]


class GatewayRefusal(models.Model):
    """The latest call that a provider's gateway refused with this code, and that no task tells of."""

    KEPT_FOR = timedelta(days=1)

    provider = models.ForeignKey("Provider", models.CASCADE, related_name="gateway_refusals", db_index=False)
    code = models.CharField(max_length=64)
    status = models.PositiveSmallIntegerField()
    message = models.TextField()
    caller = models.TextField(blank=True)  # blank if it had no valid token
    call = models.TextField(blank=True)  # the method and the path, likewise
    at = models.DateTimeField(default=clock.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["provider", "code"], name="one_gateway_refusal_a_code")]


class ForwardedUpload(models.Model):
    """An upload that the gateway has passed on, with what stands for it at the provider."""

    upload = models.OneToOneField("Upload", models.CASCADE, primary_key=True, related_name="+")
    provider = models.ForeignKey("Provider", models.CASCADE, related_name="+")
    value = models.TextField()

    class Meta:
        indexes = [LongTextIndex(fields=["value"], name="forwarded_value")]
