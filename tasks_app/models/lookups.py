"""The rows by which tasks are found: their parameters, tags, search keys and Idempotency-Keys."""

from django.db import models
from django.db.models.functions import Lower, Trim

from tasks_app.models.tasks import Task


class Parameters(models.Model):
    """What `rules.parameters` takes from an input. These are part of the input, so support does not see them."""

    task = models.OneToOneField(Task, models.CASCADE, primary_key=True, related_name="parameters")
    values = models.JSONField()


class Tag(models.Model):
    task = models.ForeignKey(Task, models.CASCADE, related_name="tags", db_index=False)
    name = models.CharField(max_length=100, db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["task", "name"], name="one_tag_a_name")]
        indexes = [models.Index(Lower(Trim("name")), "task", name="tag_any_case")]


class SearchKey(models.Model):
    """Our id, an attempt's provider id or the reference, folded."""

    task = models.ForeignKey(Task, models.CASCADE, related_name="search_keys")
    text = models.TextField()


class IdempotencyKey(models.Model):
    """An Idempotency-Key given to us. Each caller has its own."""

    caller = models.CharField(max_length=200)
    key = models.CharField(max_length=255)
    request_digest = models.CharField(max_length=64)
    # Retention leaves the key behind with no task, so that a late repeat is not taken for a new request.
    task = models.ForeignKey(Task, models.CASCADE, null=True, related_name="+")
    batch = models.ForeignKey("Batch", models.SET_NULL, null=True, related_name="+")  # in place of a task

    class Meta:
        constraints = [models.UniqueConstraint(fields=["caller", "key"], name="one_task_an_intake_key")]
