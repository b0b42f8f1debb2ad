"""Taking in a file that a caller will name in an input."""

from collections.abc import Iterable

from django.db import transaction

from tasks_app.common import mediatypes
from tasks_app.common.errors import Invalid
from tasks_app.models import Upload
from tasks_app.rules.roles import Actor, Role, too_low
from tasks_app.storage import blobs, room


def check(actor: Actor, name: str, size: int) -> None:
    """Refuses an upload before any of its bytes are read. `size` is the declared one, or 0."""
    if not actor.may_submit:
        raise too_low(Role.OPERATOR)
    if not mediatypes.plain_name(name):
        raise Invalid({"name": "is required, as in ?name=kite.png"})
    blobs.require_within_limit(size)
    room.Space.now().require(size)


def store(actor: Actor, name: str, content_type: str, chunks: Iterable[bytes]) -> Upload:
    """Stores an upload that `check` has let through."""
    name = mediatypes.plain_name(name)
    with blobs.BlobWriter() as writer:
        for chunk in chunks:
            writer.write(chunk)
        if not writer.size:
            raise Invalid({"": "The file is empty. Send its bytes as the request's body."})
        blob = writer.store()
    with transaction.atomic():
        blobs.settle(blob)
        media_type = mediatypes.of_file(name, content_type)
        return Upload.objects.create(owner=actor.name, name=name, content_type=media_type, blob=blob)
