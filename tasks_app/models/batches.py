"""Many inputs that were handed over as one. See the package `batches`."""

import secrets
from typing import Self

from django.db import models

from tasks_app.models import clock
from tasks_app.rules.roles import Actor


def new_batch_uid() -> str:
    return f"lwb_{secrets.token_hex(10)}"


class BatchQuerySet(models.QuerySet["Batch"]):
    def stored(self) -> Self:
        """Leaves out those whose rows are still being written, or never were to the end."""
        return self.filter(released__gt=0)

    def visible_to(self, actor: Actor) -> Self:
        return self.stored().filter(owner_id=actor.client_id) if actor.client_id else self.stored()

    def with_unreleased_rows(self) -> Self:
        return self.stored().filter(released__lt=models.F("total"), discarded_at=None)

    def being_made(self) -> Self:
        return self.filter(made__lt=models.F("released"))


class Batch(models.Model):
    """Once it is stored, it changes only under its provider's lock."""

    uid = models.CharField(max_length=32, unique=True, default=new_batch_uid)  # the id that people see
    name = models.CharField(max_length=255, blank=True)
    provider = models.ForeignKey("Provider", models.CASCADE, related_name="batches")
    owner = models.ForeignKey("Token", models.PROTECT, null=True, related_name="batches")  # a client's token
    created_by = models.CharField(max_length=200)
    created_at = models.DateTimeField(default=clock.now)
    columns = models.JSONField(default=list)  # of the table that it came from, each as [name, type]

    # What each of its tasks gets.
    workload = models.CharField(max_length=255, blank=True)
    profile = models.CharField(max_length=255, blank=True)
    tags = models.JSONField(default=list)
    priority = models.SmallIntegerField(default=0)
    expires_in = models.FloatField(null=True)  # seconds, from `released_at`
    key_seed = models.UUIDField()  # see `tasks.attempt_keys`
    payer = models.CharField(max_length=200, blank=True)  # of the rows that were released last

    # Rows go in order, so three numbers say where each is: made <= released <= total.
    total = models.PositiveIntegerField()
    released = models.PositiveIntegerField(default=0)  # those that are to be sent
    made = models.PositiveIntegerField(default=0)  # those that have got their tasks
    released_at = models.DateTimeField(null=True)
    advanced_at = models.DateTimeField(null=True)  # when tasks were last made
    unseen_since = models.DateTimeField(null=True)  # the age of a restored backup in which some had no task yet
    discarded_at = models.DateTimeField(null=True)  # the rows after the released ones will never be sent
    discarded_because = models.TextField(blank=True)
    finished_at = models.DateTimeField(null=True)  # when it was first through

    objects = BatchQuerySet.as_manager()

    def __str__(self) -> str:
        return self.uid

    @property
    def caller_name(self) -> str:
        return self.created_by

    @property
    def unreleased(self) -> int:
        """The rows that wait for somebody to release or discard them."""
        return 0 if self.discarded_at else self.total - self.released

    @property
    def discarded(self) -> int:
        return self.total - self.released if self.discarded_at else 0

    @property
    def kept(self) -> int:
        """The rows that are not discarded. They are its first."""
        return self.total - self.discarded

    @property
    def has_all_its_tasks(self) -> bool:
        return self.made == self.released and not self.unreleased


class BatchRow(models.Model):
    """One input of a batch. It is deleted with its task, or once it is discarded."""

    batch = models.ForeignKey(Batch, models.CASCADE, related_name="rows", db_index=False)
    number = models.PositiveIntegerField()  # from 0
    line = models.PositiveIntegerField(null=True)  # in its file
    cells = models.JSONField(null=True)  # as they were written; null if it came from no table, or is erased
    reference = models.CharField(max_length=255, blank=True)
    task = models.OneToOneField("Task", models.CASCADE, null=True, related_name="+")  # its first

    # What its task is made from.
    input = models.TextField(blank=True)  # JSON, until the task has it
    input_size = models.PositiveIntegerField()
    has_input_files = models.BooleanField(default=False)
    model = models.TextField(blank=True)
    estimate = models.BigIntegerField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["batch", "number"], name="one_row_a_number")]


class BatchUpload(models.Model):
    """Keeps an upload that a batch's rows name, until they all have their tasks."""

    batch = models.ForeignKey(Batch, models.CASCADE, related_name="uploads")
    upload = models.ForeignKey("Upload", models.CASCADE, related_name="batch_uses")
