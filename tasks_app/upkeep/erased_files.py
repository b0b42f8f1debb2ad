"""The files' part in an erasure. Their rows are cleared with the task's, and their bytes go afterwards.

A download in flight keeps its lease until it has stopped, and what it has stored by then is found by its task's id.
"""

from collections.abc import Collection, Sequence

from django.db import transaction
from django.db.models import Q, QuerySet

from tasks_app.models import Blob, FileLink, FileState, InputFile, ResultFile, Task, Upload, clock
from tasks_app.storage import blobs
from tasks_app.tasks import input_files
from tasks_app.upkeep import portions

_CLEARED = {
    "state": FileState.DELETED,
    "name": "erased",
    "url": "",
    "link_expires_at": None,
    "content_type": "",
    "size": None,
    "sha256": "",
    "blob": None,
    "problem": "",
    "shortage": "",
}


def of_results(tasks: QuerySet[Task]) -> QuerySet[ResultFile]:
    return ResultFile.objects.filter(task__in=tasks).exclude(state=FileState.DELETED)


def uploads_of(tasks: QuerySet[Task]) -> tuple[int, int]:
    """Counts the uploads that would go with these tasks, and those that would stay as another task's input."""
    named = Upload.objects.filter(pk__in=InputFile.objects.filter(task__in=tasks).values("upload_id"))
    shared = named.filter(pk__in=InputFile.objects.exclude(task__in=tasks).values("upload_id")).count()
    return named.count() - shared, shared


def erase(tasks: Sequence[Task]) -> None:
    """Clears the files of all of these tasks' attempts. The caller holds their providers' lock."""
    files = ResultFile.objects.filter(task__in=tasks)
    Blob.objects.filter(pk__in=files.values("blob_id")).update(is_erased=True)
    FileLink.objects.filter(file__in=files).delete()
    files.update(**_CLEARED)
    files.filter(lease="").update(due_at=None)
    being_written = set(files.exclude(lease="").values_list("task__uid", flat=True))
    _mark_what_is_left_of({task.uid for task in tasks} - being_written)
    unused = input_files.release(Task.objects.filter(pk__in=[task.pk for task in tasks]))
    Blob.objects.filter(pk__in=unused).update(is_erased=True)


def _mark_what_is_left_of(task_uids: Collection[str]) -> None:
    """Takes in the bytes that no row refers to: those of a try that was killed, and strays."""
    Blob.objects.filter(task_uid__in=task_uids).update(is_erased=True)
    blobs.delete_dead_spools(task_uids)


def _cut_short() -> QuerySet[ResultFile]:
    return ResultFile.objects.filter(state=FileState.DELETED, due_at__isnull=False)


def delete_bytes() -> bool:
    """Deletes erased files from the storage for a few seconds. Returns whether there may be more to do at once."""
    still_writing = _cut_short().filter(due_at__gt=clock.now()).values("task_id")
    with transaction.atomic():
        if stopped := dict(_cut_short().exclude(task__in=still_writing).values_list("pk", "task__uid")):
            _mark_what_is_left_of(set(stopped.values()))
            ResultFile.objects.filter(pk__in=stopped).update(due_at=None, lease="")
    return portions.repeat(lambda: blobs.delete_some(Q(is_erased=True)))


def left_in_the_storage() -> int:
    """Counts the erased files, of any erasure, whose bytes may still be somewhere."""
    return Blob.objects.filter(is_erased=True).count() + _cut_short().count()
