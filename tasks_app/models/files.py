"""Files: those that callers upload, those of results, and the bytes of both."""

import secrets
from datetime import timedelta
from enum import StrEnum, auto
from typing import Self

from django.db import models
from django.db.models import Q

from tasks_app.db.indexes import LongTextIndex
from tasks_app.models import clock


class Blob(models.Model):
    """One object in the file storage.

    Its row is made before its bytes and deleted after them, so no object is ever unaccounted for. To delete a file,
    drop the reference to its blob: `storage.blobs.sweep` does the rest.
    """

    path = models.CharField(max_length=100, unique=True)  # see `storage.names`
    place = models.TextField(blank=True, default="")  # the storage that it is in; "" is the data folder
    task_uid = models.CharField(max_length=32, blank=True, default="", db_index=True)  # of a result's file
    size = models.PositiveBigIntegerField()
    sha256 = models.CharField(max_length=64)
    created_at = models.DateTimeField(default=clock.now)
    is_settled = models.BooleanField(default=False)  # its writer has given it its reference, or never will
    is_missing = models.BooleanField(default=False)  # an upload's bytes were not found, as after a restore
    is_erased = models.BooleanField(default=False)  # an erasure waits for it to go
    spared_until = models.DateTimeField(null=True)  # of a stray: see `tasks.stocktaking`


class MachineQuerySet(models.QuerySet["Machine"]):
    def alive(self) -> Self:
        return self.filter(seen_at__gt=clock.now() - timedelta(seconds=150))  # a hung storage makes a report slow


class Machine(models.Model):
    """What a running machine last found of its file storage. See `storage.machines`."""

    key = models.CharField(max_length=32, primary_key=True)
    host = models.CharField(max_length=255)
    place = models.TextField()
    seen_at = models.DateTimeField()
    trouble = models.TextField(blank=True)
    lacks_disk = models.BooleanField(default=False)
    apart_from = models.JSONField(default=list)  # the keys of the machines whose markers are not in its storage

    objects = MachineQuerySet.as_manager()


def new_upload_uid() -> str:
    return f"lwf_{secrets.token_hex(12)}"


class Upload(models.Model):
    """A file that a caller has uploaded, to name in inputs as `{"$file": uid}`."""

    uid = models.CharField(max_length=32, unique=True, default=new_upload_uid)
    owner = models.CharField(max_length=200)  # the name of the actor, who alone may use it
    name = models.CharField(max_length=255)
    content_type = models.CharField(max_length=255)
    blob = models.OneToOneField(Blob, models.PROTECT, related_name="upload")
    created_at = models.DateTimeField(default=clock.now)


class InputFile(models.Model):
    """An upload that a task's input names, with what the provider's `upload` call gave for it."""

    task = models.ForeignKey("Task", models.CASCADE, related_name="input_files")
    upload = models.ForeignKey(Upload, models.CASCADE, related_name="uses")
    value = models.TextField(blank=True)  # JSON
    value_is_for = models.CharField(max_length=100, blank=True)  # see `tasks.uploading`
    uploaded_at = models.DateTimeField(null=True)


class FileState(StrEnum):
    PENDING = auto()
    KEPT = auto()
    FAILED = auto()
    DELETED = auto()


class ResultFileQuerySet(models.QuerySet["ResultFile"]):
    def of_attempt(self, task_id: int, attempt: int) -> Self:
        return self.filter(task_id=task_id, attempt=attempt).order_by("number")

    def waiting_for_room(self) -> Self:
        return self.filter(due_at__isnull=False).exclude(shortage="")

    def due(self) -> Self:
        """Those whose download may start, or whose lease has run out."""
        return self.filter(due_at__lte=clock.now()).exclude(state=FileState.DELETED)


class ResultFile(models.Model):
    """One file of an attempt's result. Change its state only inside a `TaskTransaction`, since a flag follows it."""

    task = models.ForeignKey("Task", models.CASCADE, related_name="files", db_index=False)
    provider = models.ForeignKey("Provider", models.CASCADE, related_name="+", db_index=False)  # the task's
    attempt = models.PositiveIntegerField()
    number = models.PositiveIntegerField()  # from 0
    created_at = models.DateTimeField(default=clock.now)

    source = models.CharField(max_length=8)  # a `providers.files.Source`
    url = models.TextField(blank=True)  # a `FoundFile.address`
    position = models.PositiveIntegerField(default=0)  # among the links that the result had
    uses_key = models.BooleanField(default=False)
    link_expires_at = models.DateTimeField(null=True)

    state = models.CharField(max_length=8, default=FileState.PENDING.value)
    name = models.CharField(max_length=255)
    content_type = models.CharField(max_length=255, blank=True)
    size = models.PositiveBigIntegerField(null=True)
    sha256 = models.CharField(max_length=64, blank=True)
    blob = models.OneToOneField(Blob, models.PROTECT, null=True, related_name="result_file")
    kept_at = models.DateTimeField(null=True)

    due_at = models.DateTimeField(null=True)  # the next try, or during one the end of its lease
    lease = models.CharField(max_length=16, blank=True)
    tries = models.PositiveIntegerField(default=0)
    problem = models.TextField(blank=True)  # why the last try failed, in our words; never a whole link
    shortage = models.CharField(max_length=8, blank=True)  # a `Shortage`, while it waits for room

    objects = ResultFileQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["task", "attempt", "number"], name="one_file_a_number")]
        indexes = [
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="file_due"),
            models.Index(fields=["provider", "created_at"], condition=Q(due_at__isnull=False), name="file_backlog"),
            LongTextIndex(fields=["url"], name="file_url"),
            models.Index(fields=["kept_at"], condition=Q(blob__isnull=False), name="file_kept"),
        ]

    @property
    def lacks_room(self) -> bool:
        return bool(self.shortage)


class FileLink(models.Model):
    """An address at which a result's file can be had with no token. Only a digest of its secret part is stored."""

    file = models.ForeignKey(ResultFile, models.CASCADE, related_name="links")
    digest = models.CharField(max_length=64, unique=True)
    created_by = models.CharField(max_length=200)
    token = models.ForeignKey("Token", models.CASCADE, null=True, related_name="+")  # whose revocation ends it too
    created_at = models.DateTimeField(default=clock.now)
    expires_at = models.DateTimeField(db_index=True)
