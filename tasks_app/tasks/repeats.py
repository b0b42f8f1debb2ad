"""The Idempotency-Key that a caller gives us. A request that is sent again under it gets the same task or batch."""

import dataclasses
import hashlib
import json
from typing import Any

from django.db.models import QuerySet

from tasks_app.common.errors import Refused
from tasks_app.db import rows
from tasks_app.db.instances import new_row
from tasks_app.db.prepared import Prepared
from tasks_app.models import Batch, IdempotencyKey, Task
from tasks_app.rules.roles import Actor

# Stored digests cover these, whatever their values. Any other field counts only where it is given, so that adding
# one does not change the digest of a request that was stored before.
_ALWAYS_IN_THE_DIGEST = ("provider", "input", "provider_task_id", "workload", "reference", "tags", "profile")


def digest_of(new_task: Any) -> str:
    """Sums up a `create.NewTask`, to tell a repeat from another request under the same key."""
    values = {
        field.name: getattr(new_task, field.name)
        for field in dataclasses.fields(new_task)
        if field.name in _ALWAYS_IN_THE_DIGEST or getattr(new_task, field.name) != field.default
    }
    values["provider"] = values["provider"].lower()
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def earlier_task(actor: Actor, key: str, digest: str) -> Task | None:
    """Finds the task that this request made before. Raises Refused if the key was for another, or the task is gone."""
    if (earlier := _earlier_use(actor, key, digest)) is None:
        return None
    if (task := _task_of(earlier)) is None:
        raise Refused("task_deleted", "This request was taken before, and its task has since been deleted.")
    return task


def earlier_batch(actor: Actor, key: str, digest: str) -> Batch | None:
    """Does as `earlier_task`, for a batch."""
    if (earlier := _earlier_use(actor, key, digest)) is None:
        return None
    if earlier.batch is None:
        raise Refused("batch_deleted", "This request was taken before, and its batch has since been deleted.")
    return earlier.batch


def _earlier_use(actor: Actor, key: str, digest: str) -> IdempotencyKey | None:
    earlier = _used.first(caller=_owner(actor), key=key) if key else None
    if earlier and earlier.request_digest != digest:
        raise _key_reused()
    return earlier


def task_under(actor: Actor, key: str) -> Task | None:
    """The task that was made under this key, whatever the request was."""
    used = _used.first(caller=_owner(actor), key=key)
    return _task_of(used) if used else None


def remember(actor: Actor, key: str, digest: str, made: Task | Batch) -> None:
    """Stores the key, in the transaction that stores its task or batch."""
    if not key:
        return
    link = {"batch_id" if isinstance(made, Batch) else "task_id": made.pk}
    row = new_row(IdempotencyKey, caller=_owner(actor), key=key, request_digest=digest, **link)
    if not rows.insert_row(row, unless_there=True):
        raise _key_reused()  # the lock is one provider's, so the same key may have just been taken for another


@Prepared
def _used(*, caller: str, key: str) -> QuerySet[IdempotencyKey]:
    return IdempotencyKey.objects.filter(caller=caller, key=key)


def _task_of(used: IdempotencyKey) -> Task | None:
    return Task.objects.filter(pk=used.task_id).first() if used.task_id else None


def _owner(actor: Actor) -> str:
    return f"token {actor.token_id}" if actor.token_id else f"user {actor.name}"


def _key_reused() -> Refused:
    return Refused("idempotency_key_reused", "This Idempotency-Key was used before, for another request.")
