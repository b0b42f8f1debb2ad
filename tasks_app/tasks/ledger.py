"""Keeps the books in step with the tasks, inside each `TaskTransaction`.

What an attempt counts for follows from its task's row. The ledger writes the difference whenever that changes, so no
way of making, ending or taking back an attempt can leave the books behind.
"""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

from tasks_app.common.jsontext import compact
from tasks_app.common.money import ONE
from tasks_app.db import rows
from tasks_app.db.instances import new_row, row_of
from tasks_app.db.queries import among, chain_ids
from tasks_app.models import Charge, DayTotal, Tag, Task
from tasks_app.rules import spending
from tasks_app.rules.spending import WAITING, Yield

# All that an entry follows from, beside what `cost_day` does.
_COLUMNS = ("attempt", "cost_day", "estimate", "charged", "shares_job", "model", "status", "flags", "retry_due")


class _Entry(NamedTuple):
    attempt: int
    day: int
    payer: str
    model: str
    amount: int | None
    is_estimate: bool
    bought: Yield

    @classmethod
    def of(cls, task: Task) -> "_Entry | None":
        if task.cost_day is None:
            return None
        bought = spending.yield_of(task.status, task.flags, has_failed=task.retry_due)
        return cls(task.attempt, task.cost_day, task.payer, task.model or "", task.amount, task.is_estimate, bought)


class Ledger:
    def __init__(self, now: datetime) -> None:
        self._today = spending.day_number(now.date())
        self._totals: dict[tuple[int, int, str], list[int]] = defaultdict(lambda: [0, 0])
        self._booked: dict[int, _Entry | None] = {}  # by task, for those that this transaction has booked
        # By task and attempt: the entry whose charge is stored, and the latest.
        self._charges: dict[tuple[int, int], tuple[Task, _Entry | None, _Entry | None]] = {}

    def place(self, task: Task) -> None:
        """Sets the day under which the task's attempt counts. Once it is sent, that stays."""
        if task.model is None:  # nothing is known of its cost, and nothing will be
            task.cost_day = None
        elif task.may_be_billed:
            task.cost_day = task.cost_day or self._today
        else:
            task.cost_day = WAITING if task.queued_at else None

    def book(self, task: Task, stored: dict[str, Any] | None) -> None:
        """Books what has changed since the task's row was `stored`, or all of it for a new task."""
        if task.pk in self._booked:
            before = self._booked[task.pk]
        elif stored and all(stored[name] == getattr(task, name) for name in _COLUMNS):
            return
        else:
            before = _Entry.of(row_of(Task, stored.copy())) if stored else None
        entry = self._booked[task.pk] = _Entry.of(task)
        if entry == before:
            return
        for each, sign in ((before, -1), (entry, 1)):
            if each and each.amount:
                self.add(task.provider_id, each.day, each.payer, sign * each.amount)
        was, now = (each if each and each.day != WAITING else None for each in (before, entry))
        if was or now:
            _, first, _ = self._charges.get((task.pk, task.attempt), (task, was, None))
            self._charges[task.pk, task.attempt] = (task, first, now)

    def close_attempt(self, task: Task) -> None:
        """Leaves the booked attempt's entry as it is, so that the next attempt gets one of its own."""
        self._booked[task.pk] = None

    def reserve(self, provider_id: int, payer: str, amount: int) -> None:
        """Counts an amount as waiting before it has tasks. A negative one gives it back."""
        self.add(provider_id, WAITING, payer, amount)

    def write(self) -> None:
        if self._totals:
            totals = [(*cell, *parts) for cell, parts in self._totals.items() if any(parts)]
            rows.add_to_rows(DayTotal, ["provider_id", "day", "payer"], ["whole", "billionths"], totals)
            self._totals.clear()
        if self._charges:
            self._write_charges()
            self._charges.clear()

    def add(self, provider_id: int, day: int, payer: str, amount: int) -> None:
        """Counts an amount against the budgets of a provider and a payer."""
        total, sign = self._totals[provider_id, day, payer], -1 if amount < 0 else 1
        for place, part in enumerate(divmod(abs(amount), ONE)):
            total[place] += sign * part

    def _write_charges(self) -> None:
        new, changed = [], []
        for (task_id, attempt), (task, stored, entry) in self._charges.items():
            if stored and entry:
                changed.append(([task_id, attempt], _columns(entry)))
            elif entry:
                new.append((task, entry))
            elif stored:  # its submit was refused
                Charge.objects.filter(task_id=task_id, attempt=attempt).delete()
        rows.update_rows(Charge, ["task_id", "attempt"], changed)
        if new:
            rows.insert_rows(Charge, _new_charges(new))


def _columns(entry: _Entry) -> dict[str, Any]:
    return {name: getattr(entry, name) for name in ("day", "model", "amount", "is_estimate", "bought")}


def _new_charges(entries: Collection[tuple[Task, _Entry]]) -> list[Charge]:
    ids = among(task.pk for task, _ in entries)
    tags = defaultdict(list)
    for task_id, name in Tag.objects.filter(task_id__in=ids).values_list("task_id", "name"):
        tags[task_id].append(name)
    resubmits = set(Task.objects.filter(resubmitted_as_id__in=ids).values_list("resubmitted_as_id", flat=True))
    return [
        new_row(
            Charge,
            task_id=task.pk,
            chain=min(chain_ids(Task, "resubmitted_as_id", task.pk)) if task.pk in resubmits else task.pk,
            attempt=entry.attempt,
            provider_id=task.provider_id,
            caller=task.caller_name,
            tags=compact(sorted(tags[task.pk])),
            batch=task.batch_id,
            **_columns(entry),
        )
        for task, entry in entries
    ]
