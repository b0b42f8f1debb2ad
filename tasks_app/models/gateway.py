"""What the gateway remembers of its callers."""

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
        indexes = [models.Index(fields=["digest", "seen_at"], name="gateway_repeat")]


class ForwardedUpload(models.Model):
    """An upload that the gateway has passed on, with what stands for it at the provider."""

    upload = models.OneToOneField("Upload", models.CASCADE, primary_key=True, related_name="+")
    provider = models.ForeignKey("Provider", models.CASCADE, related_name="+")
    value = models.TextField()

    class Meta:
        indexes = [LongTextIndex(fields=["value"], name="forwarded_value")]
