"""Inputs, replies, results and errors, kept off the rows that the poller rewrites."""

import hashlib
import json
import uuid
from collections.abc import Iterable
from typing import Any, Self

import jmespath
from django.db import connection, models, transaction

from tasks_app.common.jmes import OPTIONS
from tasks_app.common.jsontext import parse_reply
from tasks_app.common.limits import ROUTINE_BODY_CHARACTERS
from tasks_app.common.memory import current_share
from tasks_app.db.instances import WeakForeignKey, row_of
from tasks_app.db.prepared import Prepared


class Payload(models.Model):
    """One text of a task. Its id follows from the task and the text, so a reply that repeats is stored once."""

    class Form(models.TextChoices):
        JSON = "json"
        REPLY = "reply"  # verbatim, JSON or not
        CUT = "cut"  # the start and the end of a reply
        PART = "part"  # an expression over `source`, so that a large result is not stored beside its reply

    id = models.UUIDField(primary_key=True)
    task = models.ForeignKey("Task", models.CASCADE, related_name="payloads")
    form = models.CharField(max_length=8, choices=Form)
    private = models.BooleanField()  # an input or a whole reply, which support never sees
    size = models.PositiveIntegerField()  # in characters, before any cut
    source = models.ForeignKey("self", models.DO_NOTHING, null=True, db_constraint=False, db_index=False)
    text = models.TextField()

    @classmethod
    def of(
        cls,
        task_id: int,
        form: str,
        text: str,
        *,
        private: bool,
        size: int | None = None,
        source: Self | None = None,
        apart: str = "",
    ) -> Self:
        """Makes a payload. The same text gives the same id, unless it is set `apart` under another name."""
        digest = hashlib.blake2b(f"{form} {private} {source and source.id} {apart}".encode(), digest_size=8)
        digest.update(text.encode())
        columns = {
            "id": uuid.UUID(bytes=task_id.to_bytes(8) + digest.digest()),
            "task_id": task_id,
            "form": form,
            "private": private,
            "size": len(text) if size is None else size,
            "source_id": source and source.id,
            "text": text,
        }
        return row_of(cls, columns)

    @staticmethod
    def digest_in(payload_id: uuid.UUID) -> str:
        """The part of an id that is the same for the same text, whichever task has it."""
        return payload_id.bytes[8:].hex()

    @property
    def value(self) -> Any:
        if self.form == self.Form.PART:
            return jmespath.search(self.text, {"body": self.source.value}, OPTIONS) if self.source else None
        if self.form == self.Form.JSON:
            return json.loads(self.text)
        return parse_reply(self.text) if self.form == self.Form.REPLY else self.text


class PayloadReference(WeakForeignKey):
    """Gives None once retention or an erasure has dropped the payload. The id stays, to show that there was one."""

    def before_loading(self, key: uuid.UUID) -> None:
        if current_share.get():
            make_room(sum(sizes_to_load([key]).values()))


def sizes_to_load(keys: Iterable[uuid.UUID]) -> dict[uuid.UUID, int]:
    """Finds how many characters must be loaded for each payload's value."""
    return {
        pk: ROUTINE_BODY_CHARACTERS if form == Payload.Form.CUT else source_size or size
        for pk, form, size, source_size in _sizes(keys=list(keys))
    }


@Prepared
def _sizes(*, keys: list[uuid.UUID]) -> models.QuerySet[Payload, tuple[Any, ...]]:
    return Payload.objects.filter(pk__in=keys).values_list("pk", "form", "size", "source__size")


def make_room(size: int) -> None:
    """In a web request, waits until this much more may be loaded. See `common.memory`."""
    if share := current_share.get():
        # Others must not wait for its locks meanwhile, nor for its connection from the pool.
        share.grow(size, may_wait=transaction.get_autocommit(), before_waiting=connection.close)


def payload_field() -> "models.ForeignKey[Payload | None, Payload | None]":
    """Makes a reference to a payload. That is deleted with its task, so it needs neither a constraint nor an index."""
    return PayloadReference(
        Payload, models.DO_NOTHING, null=True, related_name="+", db_constraint=False, db_index=False
    )
