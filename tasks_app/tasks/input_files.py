"""The uploads that a task's input names as `{"$file": ID}`."""

import io
from collections.abc import Collection
from functools import partial
from typing import Any

from django.db.models import Q, QuerySet

from tasks_app.common.errors import Invalid
from tasks_app.common.limits import MAX_INPUT_FILES
from tasks_app.common.text import storable
from tasks_app.models import InputFile, Task, Upload
from tasks_app.providers.bodies import Attachment, file_ids_in
from tasks_app.providers.definition import Definition
from tasks_app.rules.roles import Actor
from tasks_app.storage.blobs import reader_of


def named_in(value: Any, actor: Actor, inherited_from: Task | None = None) -> list[Upload]:
    """Finds the uploads of an input. Each must be the actor's own, or already be in the task that is resubmitted."""
    if not (ids := _ids_in(value)):
        return []
    if len(ids) > MAX_INPUT_FILES:
        raise Invalid({"input": f"names more than {MAX_INPUT_FILES} files"})
    is_allowed = Q(owner=actor.name)
    if inherited_from:
        is_allowed |= Q(pk__in=InputFile.objects.filter(task=inherited_from).values("upload_id"))
    return _all_of(ids, is_allowed & Q(blob__is_missing=False))


def link(task: Task, value: Any) -> None:
    """Records a stored task's uploads, which keeps them from being deleted as unused."""
    InputFile.objects.bulk_create(InputFile(task=task, upload=upload) for upload in locked(_ids_in(value)))


def locked(ids: list[str]) -> list[Upload]:
    """Finds these uploads, and keeps them from being deleted until the transaction ends."""
    _lock(Upload.objects.filter(uid__in=map(storable, ids)))
    return _all_of(ids, Q())


def delete_unused(upload_ids: Collection[int]) -> list[int]:
    """Deletes those of these uploads that no task or batch names, and returns their blobs' ids.

    Call it in a transaction. A task that names one at this moment either keeps it, or is refused.
    """
    uploads = Upload.objects.filter(pk__in=upload_ids)
    _lock(uploads)
    unused = dict(uploads.filter(uses=None, batch_uses=None).values_list("pk", "blob_id"))
    Upload.objects.filter(pk__in=unused).delete()
    return list(unused.values())


def release(tasks: QuerySet[Task]) -> list[int]:
    """Has these tasks let go of their uploads, and does as `delete_unused` with them."""
    uses = InputFile.objects.filter(task__in=tasks)
    upload_ids = set(uses.values_list("upload_id", flat=True))
    uses.delete()
    return delete_unused(upload_ids)


def _lock(uploads: QuerySet[Upload]) -> None:
    list(uploads.select_for_update().order_by("pk").values_list("pk"))


def attachment_of(upload: Upload, value: Any = None) -> Attachment:
    blob = upload.blob
    return Attachment(upload.name, upload.content_type, blob.size, blob.sha256, partial(reader_of, blob), value)


def stand_ins(uploads: list[Upload], definition: Definition) -> dict[str, Attachment]:
    """Attachments with the files' sizes and none of their bytes, with which to try whether a submit can be built."""
    return {
        it.uid: Attachment(it.name, it.content_type, it.blob.size, "", _Empty, it.uid if definition.upload else None)
        for it in uploads
    }


class _Empty(io.RawIOBase):
    def read(self, size: int = -1) -> bytes:
        return b""

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return 0


def _ids_in(value: Any) -> list[str]:
    return list(dict.fromkeys(file_ids_in(value)))


def _all_of(ids: list[str], among: Q) -> list[Upload]:
    uploads = Upload.objects.filter(among, uid__in=map(storable, ids)).select_related("blob")
    found = {upload.uid: upload for upload in uploads}
    if missing := [uid for uid in ids if uid not in found]:
        fault = f"names the file {storable(missing[0][:40])!r}, which you have not uploaded, or which has been deleted"
        raise Invalid({"input": fault})
    return [found[uid] for uid in ids]
