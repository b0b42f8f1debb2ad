from django.db import models

from tasks_app.models import clock


class StoredSample(models.Model):
    """A `providers.samples.Sample`. It belongs to no version, so that a rollback must pass it too."""

    provider = models.ForeignKey("Provider", models.CASCADE, related_name="samples", db_index=False)
    name = models.CharField(max_length=64)
    document = models.TextField()  # JSON
    author = models.CharField(max_length=200)
    saved_at = models.DateTimeField(default=clock.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["provider", "name"], name="one_sample_a_name")]
