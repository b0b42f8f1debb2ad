"""Stores a batch, all or nothing, though no transaction is long.

Its rows are written under a batch that nobody sees. One transaction then checks the budgets and releases them, and from
there on each is sure to get its task: see `making`.
"""

import hashlib
import json
import uuid

from tasks_app.batches import checking, making, pace
from tasks_app.batches.checking import CheckedBatch, CheckedRow, NewBatch
from tasks_app.common import limits
from tasks_app.common.errors import Problem
from tasks_app.common.stamps import require_unchanged
from tasks_app.common.text import storable, typed
from tasks_app.db.instances import new_row
from tasks_app.db.rows import insert_rows
from tasks_app.models import Batch, BatchRow, BatchUpload
from tasks_app.rules.roles import Actor
from tasks_app.tasks import attempt_keys, input_files, repeats


@pace.giving_way()
def create_batch(
    actor: Actor, new: NewBatch, idempotency_key: str = "", shown: str | None = None, *, in_background: bool = False
) -> tuple[Batch, bool]:
    """Returns the batch once its released rows have their tasks, and whether it is new. Call it outside a transaction.

    A repeated request gets the old batch. `shown` is the stamp of the price of all the rows, if a page showed that.
    With `in_background`, it returns before a large batch has all its tasks.
    """
    new = checking.tidied(actor, new)
    key = typed("Idempotency-Key", idempotency_key, limits.MAX_LABEL_LENGTH)
    digest = _digest_of(new) if key else ""
    # Asked before the checks too: a repeat must get its batch even if the provider has since been changed or archived.
    batch, is_new = repeats.earlier_batch(actor, key, digest), False
    if batch is None:
        checked = checking.check(actor, new)
        require_unchanged(shown, checked.price.stamp, "The price")
        batch, is_new = _store(actor, checked, key, digest)
    making.make(batch, in_background=in_background)
    return batch, is_new


def _digest_of(new: NewBatch) -> str:
    digest = hashlib.sha256(f"batch {repeats.digest_of(new.task_options)} {new.first}".encode())
    for item in new.items:
        digest.update(json.dumps([item.reference, item.input], sort_keys=True).encode())
    return digest.hexdigest()


def _store(actor: Actor, checked: CheckedBatch, key: str, digest: str) -> tuple[Batch, bool]:
    new = checked.new
    batch = Batch.objects.create(
        provider=checked.provider,
        owner_id=actor.client_id,
        created_by=actor.name,
        columns=[[storable(name), kind] for name, kind in new.columns],
        key_seed=attempt_keys.seed_of_request(actor.name, key, digest) if key else uuid.uuid4(),
        total=len(checked.rows),
        **{name: getattr(new, name) for name in ("name", "workload", "profile", "tags", "priority", "expires_in")},
    )
    try:
        _keep_uploads(batch, checked.rows)
        _write_rows(batch, checked.rows)
        with pace.turn(batch.provider_id) as tx:
            if (earlier := repeats.earlier_batch(actor, key, digest)) is None:
                making.release(tx, batch, checked.payer, checked.first_quotes)
                repeats.remember(actor, key, digest, batch)
    except Problem:  # after any other error the commit may have been made, so that is left to `upkeep.housekeeping`
        _delete(batch)
        raise
    if earlier:
        _delete(batch)
    return earlier or batch, earlier is None


def _keep_uploads(batch: Batch, rows: list[CheckedRow]) -> None:
    ids = sorted({uid for row in rows for uid in row.upload_ids})
    for first in range(0, len(ids), pace.TASKS):
        with pace.turn():
            uploads = input_files.locked(ids[first : first + pace.TASKS])
            BatchUpload.objects.bulk_create(BatchUpload(batch=batch, upload=upload) for upload in uploads)


def _write_rows(batch: Batch, rows: list[CheckedRow]) -> None:
    first = 0
    while following := rows[first : first + pace.ROWS]:
        count = pace.how_many_fit([row.input.size for row in following])
        portion = [_row_of(batch, number, row) for number, row in enumerate(following[:count], first)]
        with pace.turn():
            insert_rows(BatchRow, portion)
        first += count


def _row_of(batch: Batch, number: int, row: CheckedRow) -> BatchRow:
    cells = row.item.cells
    return new_row(
        BatchRow,
        batch_id=batch.pk,
        number=number,
        line=row.item.line,
        cells=None if cells is None else [storable(cell) for cell in cells],
        reference=row.item.reference,
        input=row.input.text,
        input_size=row.input.size,
        has_input_files=bool(row.upload_ids),
        model=row.quote.model,
        estimate=row.quote.estimate,
    )


def _delete(batch: Batch) -> None:
    making.delete_rows(batch, 0)
    Batch.objects.filter(pk=batch.pk).delete()
