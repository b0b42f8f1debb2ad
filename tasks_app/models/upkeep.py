"""How long data is kept, and requests to erase it. See `tasks_app.upkeep`."""

from typing import Self

from django.db import models

from tasks_app.models import clock


class Retention(models.Model):
    """How long tasks are kept, in one row at most. Days are counted from a task's end, and null means for ever."""

    routine_days = models.PositiveIntegerField(null=True, default=30)
    succeeded_days = models.PositiveIntegerField(null=True)
    unsuccessful_days = models.PositiveIntegerField(null=True)
    file_days = models.PositiveIntegerField(null=True)
    file_cap = models.PositiveBigIntegerField(null=True)  # bytes, of all stored files

    @classmethod
    def current(cls) -> Self:
        return cls.objects.first() or cls()


class Sweep(models.Model):
    """How far deleting has come among the tasks of one kind, so that those it had to keep are not met again."""

    kind = models.CharField(max_length=12, primary_key=True)  # succeeded or unsuccessful
    begun_at = models.DateTimeField(default=clock.now)
    ended_at = models.DateTimeField()  # of the last task that was looked at
    task_id = models.BigIntegerField()


class Erasure(models.Model):
    """A request to erase some tasks' data. It is a preview until it is started."""

    class By(models.TextChoices):
        REFERENCE = "reference"
        TAG = "tag"
        TOKEN = "token"
        ID = "id"

    by = models.CharField(max_length=12, choices=By)
    values = models.JSONField()
    with_notes = models.BooleanField(default=False)
    reason = models.TextField(blank=True)
    through = models.BigIntegerField()  # the newest task that the preview saw
    created_by = models.CharField(max_length=200)
    created_at = models.DateTimeField(default=clock.now)

    started_by = models.CharField(max_length=200, blank=True)
    started_at = models.DateTimeField(null=True)
    task_ids = models.TextField(blank=True)  # a JSON array: those that the preview showed when it was started
    followed = models.PositiveIntegerField(default=0)  # further tasks, which resubmits made of those afterwards
    listed_through = models.BigIntegerField(default=0)  # the tasks up to this one have had their ErasureItem
    erased = models.PositiveIntegerField(default=0)
    # How many had been erased when the database's log was last emptied, and its file last rewritten.
    scrubbed = models.PositiveIntegerField(default=0)
    rewritten = models.PositiveIntegerField(default=0)
    ended_at = models.DateTimeField(null=True)


class ErasureItem(models.Model):
    """A task that is yet to be erased."""

    erasure = models.ForeignKey(Erasure, models.CASCADE, related_name="items", db_index=False)
    task = models.ForeignKey("Task", models.CASCADE, related_name="erasure_items")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["erasure", "task"], name="one_erasure_item_a_task")]
