"""Makes the tasks of a batch's released rows, a few at a time.

Releasing reserves their price, so nothing here can be refused. The request that released them makes them, and a job
stands by in case it is cut short. A page leaves a large batch to that job, so that it can show the progress.
"""

import json
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

from django.db.models import Exists

from tasks_app.background import jobs
from tasks_app.batches import pace
from tasks_app.common.durations import after
from tasks_app.common.errors import Invalid
from tasks_app.db.rows import load_rows, update_rows
from tasks_app.models import Batch, BatchRow, ProfileVersion, Task, clock
from tasks_app.providers.account import definition_of
from tasks_app.providers.costs import Quote
from tasks_app.tasks import after_restore, attempt_keys, budgets, costs, create
from tasks_app.tasks.transaction import TaskTransaction

_STANDS_BY = 15  # seconds; a batch of usual size is made before the job runner need be started
_IS_LEFT_AFTER = timedelta(seconds=5)
_SLICE_SECONDS = 4


class _Draft(NamedTuple):
    row: BatchRow
    task: Task
    input: create.Input


def release(tx: TaskTransaction, batch: Batch, payer: str, quotes: Sequence[Quote]) -> None:
    """Releases the batch's next rows, which have these quotes, or raises what a budget says. Then call `make`."""
    if refused := budgets.refusal(tx, batch.provider_id, payer, quotes):
        raise refused
    tx.ledger.reserve(batch.provider_id, payer, sum(quote.estimate or 0 for quote in quotes))
    batch.released += len(quotes)
    batch.payer, batch.released_at, batch.advanced_at = payer, tx.now, tx.now
    batch.save(update_fields=["released", "payer", "released_at", "advanced_at"])
    jobs.enqueue(finish_making, batch.uid, delay=_STANDS_BY)
    if not batch.made:  # so that a batch always has a task, which its event needs
        _store(tx, batch, _draft_next(batch, most=1))


def make(batch: Batch, *, in_background: bool = False) -> None:
    """Makes all the tasks. `in_background`, it makes only the first portion, and leaves any others to the job."""
    if in_background:
        _make_some(batch, is_attended=False)
        if batch.made < batch.released:
            jobs.enqueue(finish_making, batch.uid)
            return
    while _make_some(batch):
        pass
    is_being_made = Exists(Batch.objects.being_made().filter(pk=batch.pk))  # more may just have been released
    finish_making.rows(batch.uid).filter(~is_being_made, lease="").delete()


@jobs.job("Making the tasks of the batch {0}", "/batches/{0}/")
def finish_making(uid: str) -> float | None:
    """Makes the tasks that a request has left unmade, by design or by a crash."""
    if (batch := Batch.objects.being_made().filter(uid=uid).first()) is None:
        return None
    if batch.advanced_at and clock.now() - batch.advanced_at < _IS_LEFT_AFTER:
        return _IS_LEFT_AFTER.total_seconds()
    until = time.monotonic() + _SLICE_SECONDS
    while _make_some(batch, is_attended=False):
        if time.monotonic() > until:
            return 0
    return None


def revive() -> None:
    """Enqueues again each job that was given up, since a released row must be sent in the end."""
    for uid in Batch.objects.being_made().values_list("uid", flat=True):
        if not finish_making.is_under_way(uid):
            jobs.enqueue(finish_making, uid)


def options_of(batch: Batch) -> create.NewTask:
    return create.NewTask(
        batch.provider.name, {}, workload=batch.workload, profile=batch.profile, priority=batch.priority
    )


def delete_rows(batch: Batch, first_number: int) -> None:
    """Deletes the rows from this one on."""
    for first in range(first_number, batch.total, pace.ROWS):
        with pace.turn():
            batch.rows.filter(number__gte=first, number__lt=first + pace.ROWS).delete()


def _make_some(batch: Batch, *, is_attended: bool = True) -> bool:
    """Makes the next tasks. Returns False if there were none to make."""
    batch.refresh_from_db()
    seen = (batch.made, batch.released)
    if batch.made == batch.released:
        return False
    drafts = _draft_next(batch, pace.TASKS)
    with pace.turn(batch.provider_id) as tx:
        batch.refresh_from_db()
        if (batch.made, batch.released) == seen:  # or another has made them, or has cancelled them
            batch.advanced_at = tx.now if is_attended else None
            _store(tx, batch, drafts)
    return True


def _draft_next(batch: Batch, most: int) -> list[_Draft]:
    following = batch.rows.filter(number__gte=batch.made, number__lt=min(batch.made + most, batch.released))
    count = pace.how_many_fit(list(following.order_by("number").values_list("input_size", flat=True)))
    options, profile_version = _options_and_profile(batch)
    drafts = []
    for row in load_rows(following.order_by("number")[:count]):
        if not row.input:  # another has just made its task
            break
        key_seed = attempt_keys.seed_of_row(batch.key_seed, row.number)
        task = create.blank(options, batch.provider, profile_version, batch.created_by, batch.owner_id, key_seed)
        task.batch_id, task.batch_row = batch.uid, row.number
        task.reference, task.has_input_files = row.reference, row.has_input_files
        if batch.expires_in and batch.released_at:
            task.expires_at = after(batch.released_at, batch.expires_in)
        costs.set_quote(task, Quote(row.model, row.estimate), batch.payer)
        drafts.append(_Draft(row, task, create.Input(json.loads(row.input), row.input, row.input_size)))
    return drafts


def _options_and_profile(batch: Batch) -> tuple[create.NewTask, ProfileVersion]:
    options, definition = options_of(batch), definition_of(batch.provider)
    try:
        return options, create.profile_for(options, definition)
    except Invalid:  # the one that it names has since been deleted
        options = replace(options, profile="")
        return options, create.profile_for(options, definition)


def _store(tx: TaskTransaction, batch: Batch, drafts: list[_Draft]) -> None:
    if not drafts:
        raise RuntimeError(f"The row {batch.made} of the batch {batch.uid} is missing.")
    create.store_all(tx, [(draft.task, draft.input) for draft in drafts], batch.tags)
    if batch.unseen_since:
        for draft in drafts:
            draft.task.first_sent_at = batch.unseen_since
            after_restore.doubt(tx, draft.task, batch.unseen_since)
    update_rows(BatchRow, ["id"], [([row.pk], {"task_id": task.pk, "input": ""}) for row, task, _ in drafts])
    estimates = [draft.row.estimate for draft in drafts]
    tx.ledger.reserve(batch.provider_id, batch.payer, -sum(filter(None, estimates)))  # the tasks count now
    batch.made += len(drafts)
    batch.save(update_fields=["made", "advanced_at"])
    if batch.has_all_its_tasks:
        batch.uploads.all().delete()
    if None in estimates and tx.account(batch.provider_id).definition.cost.budget:  # it was set since their release
        jobs.enqueue(costs.price_waiting, batch.provider_id)
