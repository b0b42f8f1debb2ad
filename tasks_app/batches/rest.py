"""What becomes of the rest of a batch: its unreleased rows are released or discarded, or all unsent is cancelled.

Call these outside a transaction. Each leaves the batch that it is given as it then is.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from tasks_app.batches import checking, making, pace
from tasks_app.batches.checking import Item, Price
from tasks_app.common import money
from tasks_app.common.errors import NotFound, Refused
from tasks_app.common.stamps import ChangedMeanwhile, require_unchanged
from tasks_app.db.rows import update_rows
from tasks_app.models import AuditEntry, Batch, BatchRow, Provider, Task, clock
from tasks_app.models.costs import joined, sum_in_parts
from tasks_app.providers.account import definition_of
from tasks_app.rules.phase import Phase
from tasks_app.rules.roles import AUTOMATIC, Action, Actor, Role
from tasks_app.tasks import actions, budgets, costs, manual
from tasks_app.tasks.transaction import TaskTransaction

UNRELEASED_ROWS_LAST = timedelta(days=30)


class Cancelled(NamedTuple):
    tasks: int
    rows: int  # which had no task yet, and are discarded


def price_of_the_rest(batch: Batch) -> Price:
    """What the unreleased rows would cost at the provider's present prices."""
    if not batch.unreleased or not definition_of(batch.provider).cost.prices:
        return Price(batch.unreleased, None, batch.unreleased)
    return _price_from(batch.uid, batch.released, batch.provider.version)


@lru_cache(maxsize=256)  # a live page asks again and again, and each row's input must be read
@pace.giving_way()
def _price_from(uid: str, first_number: int, provider_version: int) -> Price:
    batch = Batch.objects.get(uid=uid)
    outline = Task(provider=batch.provider, workload=batch.workload)
    texts = batch.rows.filter(number__gte=first_number).exclude(input="").values_list("input", flat=True)
    return Price.of([costs.quote(outline, json.loads(text)) for text in texts])


def lapses_at(batch: Batch) -> datetime | None:
    """When its unreleased rows will be discarded, if nobody has decided by then."""
    return batch.created_at + UNRELEASED_ROWS_LAST if batch.unreleased else None


@pace.giving_way()
def release(actor: Actor, batch: Batch, shown: str | None = None, *, in_background: bool = False) -> Price:
    """Sends the unreleased rows, and returns their price. `shown` is the stamp of `price_of_the_rest`, if it was seen.

    They are checked and priced anew, since the provider may have been changed. See `making.make` for `in_background`.
    """
    _require_right(actor, batch)
    actor.require_provider(batch.provider.name)
    batch.refresh_from_db()
    _require_unreleased_rows(batch)
    making.make(batch)  # of the earlier rows, whose reservation may be another payer's
    provider, released = Provider.objects.get(pk=batch.provider_id), batch.released
    rows = list(batch.rows.filter(number__gte=released).defer("cells").order_by("number"))
    items = (Item(json.loads(row.input), line=row.line) for row in rows if row.input)
    author = Actor(batch.created_by, Role.ADMIN)  # whose uploads they name, and whose rights were checked at the time
    checked = checking.check_rows(author, making.options_of(batch), provider, items, released)
    quotes = [row.quote for row in checked]

    @contextmanager
    def unchanged() -> Iterator[TaskTransaction]:
        with _locked(batch) as tx:
            _require_unreleased_rows(batch)
            if tx.account(provider.pk).version != provider.version:
                raise ChangedMeanwhile("The provider has just been changed, so nothing was sent. Try again.")
            require_unchanged(shown, price.stamp, "The price")
            yield tx

    price = Price.of(quotes)
    repriced = [
        ([row.pk], {"model": quote.model, "estimate": quote.estimate})
        for row, quote in zip(rows, quotes, strict=False)
        if (row.model, row.estimate) != (quote.model, quote.estimate)
    ]
    for first in range(0, len(repriced), pace.ROWS):
        with unchanged():
            update_rows(BatchRow, ["id"], repriced[first : first + pace.ROWS])
    with unchanged() as tx:
        making.release(tx, batch, budgets.payer_for(actor, batch), quotes)
        at_about = "" if price.amount is None else f", at about {money.shown(price.amount)}"
        AuditEntry.record(actor, "batch.released", batch.uid, f"Rows: {price.rows:,}{at_about}.")
    making.make(batch, in_background=in_background)
    return price


def discard(actor: Actor, batch: Batch) -> int:
    """Deletes the unreleased rows, and returns how many they were."""
    _require_right(actor, batch)
    with _locked(batch) as tx:
        _require_unreleased_rows(batch)
        count = _discard(tx, actor, batch, f"Discarded by {actor.name}.")
    making.delete_rows(batch, batch.released)
    return count


def discard_one_that_has_lapsed() -> bool:
    """Returns whether there was one."""
    lapsed = Batch.objects.with_unreleased_rows().filter(created_at__lt=clock.now() - UNRELEASED_ROWS_LAST)
    if (batch := lapsed.first()) is None:
        return False
    with _locked(batch) as tx:
        if batch.unreleased:
            _discard(tx, AUTOMATIC, batch, f"Discarded, since nobody sent them in {UNRELEASED_ROWS_LAST.days} days.")
    return True


@pace.giving_way()
def cancel_unsent(actor: Actor, batch: Batch) -> Cancelled:
    """Discards the rows that have no task, and cancels the tasks that wait in the queue. No provider is called."""
    _require_right(actor, batch)
    if actor.name != batch.created_by:
        actor.require_provider(batch.provider.name)
    rows = 0
    with _locked(batch) as tx:
        if not batch.has_all_its_tasks:
            unmade = batch.rows.filter(number__gte=batch.made, number__lt=batch.released)
            tx.ledger.reserve(batch.provider_id, batch.payer, -joined(**unmade.aggregate(**sum_in_parts("estimate"))))
            rows = _discard(tx, actor, batch, f"Cancelled by {actor.name}.", first_number=batch.made)
    tasks = _cancel_waiting_tasks(actor, batch)
    making.delete_rows(batch, batch.released)
    return Cancelled(tasks, rows)


def _cancel_waiting_tasks(actor: Actor, batch: Batch) -> int:
    """Goes from the oldest, which the poller would send next."""
    request = actions.ActionRequest(Action.CANCEL, f"All that was unsent of the batch {batch.uid} was cancelled.")
    waiting, count = batch.tasks.waiting().filter(may_be_accepted=False), 0
    tried: set[int] = set()
    # It looks again, since a submit that was in flight may have been refused and be back in the queue.
    while ids := sorted(set(waiting.values_list("pk", flat=True)) - tried):
        for first in range(0, len(ids), pace.TASKS):
            with pace.turn(batch.provider_id) as tx:
                for task in tx.load(Task.objects.filter(pk__in=ids[first : first + pace.TASKS])):
                    if task.current_phase is Phase.WAITING:
                        tried.add(task.pk)
                        count += not isinstance(actions.act_within(tx, actor, task, request), Refused)
    return count


def _discard(tx: TaskTransaction, actor: Actor, batch: Batch, because: str, first_number: int | None = None) -> int:
    before = batch.discarded
    batch.released = batch.released if first_number is None else first_number
    manual.discard_the_rest(tx, batch, because)
    count = batch.discarded - before
    AuditEntry.record(actor, "batch.discarded", batch.uid, f"Rows: {count:,}.")
    return count


@contextmanager
def _locked(batch: Batch) -> Iterator[TaskTransaction]:
    with pace.turn(batch.provider_id) as tx:
        batch.refresh_from_db()
        yield tx


def _require_right(actor: Actor, batch: Batch) -> None:
    if actor.client_id not in (None, batch.owner_id):
        raise NotFound("There is no such batch.")
    actor.require_to_submit()


def _require_unreleased_rows(batch: Batch) -> None:
    if not batch.unreleased:
        fate = "discarded" if batch.discarded_at else "sent"
        raise Refused("nothing_unreleased", f"The rest of this batch has already been {fate}.")
