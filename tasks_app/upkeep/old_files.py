"""Deletes the files of old results, where an admin has chosen that, and the uploads that no task has used."""

from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from tasks_app.background import jobs
from tasks_app.files import sharing
from tasks_app.models import FileState, ResultFile, Retention, Task, Upload, clock
from tasks_app.storage import blobs
from tasks_app.tasks import input_files
from tasks_app.tasks.transaction import open_transaction
from tasks_app.upkeep import deleting, portions

UNUSED_UPLOADS_LAST = timedelta(days=7)


def past_their_time(days: int | None) -> QuerySet[ResultFile]:
    """Finds the files that were kept, and whose task has ended, more than this long ago."""
    if days is None:
        return ResultFile.objects.none()
    then = clock.now() - timedelta(days=days)
    return ResultFile.objects.filter(blob__isnull=False, kept_at__lt=then, task__ended_at__lt=then)


def due(days: int | None) -> QuerySet[ResultFile]:
    """Finds those to delete. What holds a task holds its files, and so does a link that has been handed out."""
    old = past_their_time(days).filter(Exists(deleting.unheld(Task.objects.filter(pk=OuterRef("task_id")))))
    return old.exclude(pk__in=sharing.links_in_force().values("file_id"))


def delete_some() -> bool:
    """Deletes a portion of old files, and leaves their rows. Returns whether there may be more."""
    seen = due(Retention.current().file_days).order_by("kept_at")
    if not (providers := dict(seen.values_list("pk", "provider_id")[: portions.TASKS])):
        return False
    with open_transaction(set(providers.values())):
        due(Retention.current().file_days).filter(pk__in=providers).update(state=FileState.DELETED, blob=None)
        jobs.enqueue(blobs.sweep)
    return True


def delete_some_uploads() -> bool:
    """Deletes a portion of the uploads that no task has named in time. Returns whether there may be more."""
    unused = Upload.objects.filter(uses=None, batch_uses=None, created_at__lt=clock.now() - UNUSED_UPLOADS_LAST)
    if not (ids := list(unused.values_list("pk", flat=True)[: portions.TASKS])):
        return False
    with transaction.atomic():
        input_files.delete_unused(ids)
        jobs.enqueue(blobs.sweep)
    return True
