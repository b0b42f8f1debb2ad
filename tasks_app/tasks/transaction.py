"""The one way in which a task changes: a transaction that locks, tracks changes, and writes them with evidence."""

import bisect
import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from operator import attrgetter
from random import Random
from typing import Any

from django.db import models, transaction

from tasks_app.common.errors import NotFound, Refused
from tasks_app.db import backend, instances, rows
from tasks_app.db.prepared import Prepared
from tasks_app.models import (
    Attempt,
    CallTally,
    Decision,
    Event,
    Payload,
    ProfileVersion,
    ProviderState,
    Task,
    clock,
)
from tasks_app.providers.account import Account, account_of
from tasks_app.rules.admission import Blocker
from tasks_app.rules.phase import MOVES, Phase
from tasks_app.rules.roles import Action, Actor
from tasks_app.rules.statuses import Status
from tasks_app.tasks import batch_ends, clock_step
from tasks_app.tasks.ledger import Ledger

logger = logging.getLogger("longwatch")

Columns = dict[str, Any]

_shown_in_events = attrgetter(*Event.SNAPSHOT)
_random = Random()


@contextmanager
def open_transaction(provider_ids: Collection[int]) -> Iterator["TaskTransaction"]:
    """Locks all the tasks of these providers. Make no HTTP call inside."""
    clock.synchronise()
    tx = None
    try:
        with transaction.atomic():
            tx = TaskTransaction(provider_ids)
            yield tx
            tx.close()
    except Refused:
        for write in tx.lasting_writes if tx else ():
            write()
        raise


@contextmanager
def locked(task: Task) -> Iterator[tuple["TaskTransaction", Task]]:
    """Opens a transaction for one task, and gives that task as it is now."""
    with open_transaction([task.provider_id]) as tx:
        current = tx.load(Task.objects.filter(pk=task.id))
        if not current:
            raise NotFound("The task has been deleted.")
        yield tx, current[0]


@Prepared
def _lock(*, provider_ids: list[int]) -> models.QuerySet[ProviderState]:
    locking = ProviderState.objects.select_for_update(of=["self"]).select_related("provider").order_by("pk")
    return locking.filter(pk__in=provider_ids)


class _LockedStates(dict[int, ProviderState]):
    def __missing__(self, provider_id: int) -> ProviderState:
        raise NotFound("The provider has been removed.")  # since the caller looked it up, before taking the lock


class TaskTransaction:
    """Holds the lock on some providers' tasks, which is each provider's `ProviderState` row.

    Code changes the tasks that it has loaded, and those rows, in memory. On closing, the transaction works out what
    changed and writes it in bulk, with the new rows, the events and the log lines.
    """

    def __init__(self, provider_ids: Collection[int]) -> None:
        self.states = _LockedStates((state.pk, state) for state in _lock(provider_ids=list(provider_ids)))
        self.now = clock.now()
        self.random = _random
        self.ledger = Ledger(self.now)
        self.lasting_writes: list[Callable[[], None]] = []  # made on closing, and also if a refusal undoes the rest
        self._accounts: dict[int, Account] = {}
        self._profiles: dict[int, ProfileVersion] = {}
        self._tasks: dict[int, Task] = {}
        # As they are in the database, and as the last event showed them.
        self._stored_states = {pk: instances.columns_of(state) for pk, state in self.states.items()}
        self._stored_tasks: dict[int, Columns] = {}
        self._announced: dict[int, tuple[Any, ...]] = {}
        # To be written on closing.
        self._new_rows: dict[type[models.Model], list[Any]] = defaultdict(list)
        self._attempts: dict[tuple[int, int], Columns] = {}
        self._tallies: dict[tuple[int, int, str, str, int], list[float]] = defaultdict(list)
        self._events: list[Event] = []
        self._batches: dict[str, Task] = {}  # those that may now be through, each with a task for its event
        self._log_lines: list[tuple[str, Columns]] = []
        for state in self.states.values():
            clock_step.follow(state, self.now)

    # Providers

    def account(self, provider_id: int) -> Account:
        if provider_id not in self._accounts:
            self._accounts[provider_id] = account_of(self.states[provider_id].provider)
        return self._accounts[provider_id]

    def account_of(self, task: Task) -> Account:
        return self.account(task.provider_id)

    def state_of(self, task: Task) -> ProviderState:
        return self.states[task.provider_id]

    def workload_of(self, task: Task) -> str:
        """The task's workload, in the form in which workloads are compared."""
        return self.account_of(task).definition.workload_key(task.workload)

    # Tasks

    @property
    def tasks(self) -> Collection[Task]:
        """All that have been loaded or inserted so far."""
        return self._tasks.values()

    def load(self, query: models.QuerySet[Task]) -> list[Task]:
        """Loads tasks of the locked providers, to be changed. Earlier changes are written first."""
        self.write_tasks()
        tasks = [self._tasks.get(task.id) or self._track(task) for task in rows.load_rows(query)]
        if missing := {task.profile_version_id for task in tasks} - self._profiles.keys():
            self._profiles |= ProfileVersion.objects.in_bulk(missing)
        for task in tasks:
            instances.set_related(task, "profile_version", self._profiles[task.profile_version_id])
        return tasks

    def insert(self, *tasks: Task) -> None:
        for task in tasks:
            task.phase = task.current_phase
            self.ledger.place(task)
        rows.insert_learning_ids(tasks, unique="uid")
        for task in tasks:
            self.ledger.book(task, None)
            self._track(task)
            self.state_of(task).written_at = self.now

    def update(self, query: models.QuerySet[Task], **values: Any) -> None:
        """Changes tasks without loading them. Use it for columns that no event shows and the phase does not follow."""
        self.write_tasks()
        for pk in query.filter(pk__in=list(self._tasks)).values_list("pk", flat=True):
            for name, value in values.items():
                setattr(self._tasks[pk], name, value)
        query.update(**values)

    def _track(self, task: Task) -> Task:
        instances.set_related(task, "provider", self.state_of(task).provider)
        self._tasks[task.id] = task
        self._stored_tasks[task.id] = instances.columns_of(task)
        self._announced[task.id] = _shown_in_events(task)
        return task

    # Evidence

    def add(self, row: models.Model) -> None:
        """Has a new row inserted on closing."""
        self._new_rows[type(row)].append(row)

    def tally(self, provider_id: int, kind: str, outcome: str, sent_at: datetime, returned_at: datetime) -> None:
        """Counts a call in its provider's figures, for its minute and for all time."""
        seconds = (returned_at - sent_at).total_seconds()
        bucket = bisect.bisect_left(CallTally.REPLY_TIME_BOUNDS, seconds)
        for minute in (CallTally.ALL_TIME, CallTally.minute_of(returned_at)):
            self._tallies[minute, provider_id, kind, outcome, bucket].append(seconds)

    def decide(
        self,
        task: Task,
        actor: Actor,
        action: Action,
        refused: Refused | None = None,
        *,
        reason: str = "",
        explanation: str = "",
        delay: float | None = None,
        read_failed: bool = False,
    ) -> None:
        """Records the gate's answer, with the task as it was when asked."""
        decision = Decision(
            task=task,
            at=self.now,
            actor=actor.name,
            action=action,
            allowed=refused is None,
            code=refused.code if refused else "",
            status=Status.FAILED if task.retry_due and action is Action.RETRY else task.status,
            raw_status=task.raw_status,
            attempt=task.attempt,
            delay=delay,
            reason=reason,
            explanation=refused.for_the_record if refused else explanation,
            read_failed=read_failed,
        )
        self.add(decision)
        self.log("decision", task, decision.code or "allowed", action=action, actor=actor.name)

    def announce(self, task: Task) -> None:
        """Ends one step in a task's life: whatever changed for its watchers since the last becomes events."""
        shown, shown_before = _shown_in_events(task), self._announced[task.id]
        if shown == shown_before:
            return
        self._announced[task.id] = shown
        before = dict(zip(Event.SNAPSHOT, shown_before, strict=True))
        if (task.status, task.raw_status) != (before["status"], before["raw_status"]):
            task.changed_at = self.now
        for name in _event_names(task, before):
            self.event(task, name)
        self.copy_to_attempt(task)

    def event(self, task: Task, name: str, *, about: str = "task") -> None:
        snapshot = {field: getattr(task, field) for field in Event.SNAPSHOT}
        self._events.append(instances.new_row(Event, task_id=task.id, at=self.now, type=f"{about}.{name}", **snapshot))

    def look_at_batch(self, task: Task) -> None:
        """Has the task's batch, if it has one, get its event on closing if it is then through."""
        if task.batch_id:
            self._batches[task.batch_id] = task

    def copy_to_attempt(self, task: Task) -> None:
        """Has the current attempt's row brought up to date on closing."""
        columns = task.attempt_columns()
        if task.retry_due:
            columns["status"] = Status.FAILED
        self._attempts[task.id, task.attempt] = columns

    def log(self, event: str, task: Task, outcome: str, **more: object) -> None:
        """Has a line logged once the transaction has committed. Its `interval` is the wait until the next call."""
        if event == "attempt" and task.provider.muted:
            return
        fields = {
            "task": task.uid,
            "raw_status": task.raw_status,
            "status": task.status,
            "attempt": task.attempt,
            "interval": task.due_at and round(max((task.due_at - self.now).total_seconds(), 0), 3),
            "elapsed": round((self.now - task.created_at).total_seconds(), 3),
            "outcome": outcome,
            "provider": task.provider.name,
        }
        self._log_lines.append((event, fields | more))

    # Writing

    def write_tasks(self) -> None:
        """Writes the changes to tasks so far, so that a query sees them."""
        changes = []
        for pk, task in self._tasks.items():
            stored = self._stored_tasks[pk]
            if instances.differs(task, stored):
                self._derive(task, stored)
                changes.append(([pk], instances.changes(task, stored)))
                self._stored_tasks[pk] = instances.columns_of(task)
        rows.update_rows(Task, ["id"], changes)

    def write_new_rows(self) -> None:
        """Inserts the rows that have been added so far, so that a query sees them."""
        for model, new_rows in self._new_rows.items():
            rows.insert_rows(model, new_rows, unless_there=model is Payload)
        self._new_rows.clear()

    def write_books(self) -> None:
        """Writes what the changes so far have cost, so that a query sees it."""
        self.write_tasks()
        self.ledger.write()

    def close(self) -> None:
        self.write_books()
        self._write_states()
        self.write_new_rows()
        rows.update_rows(Attempt, ["task_id", "number"], self._attempts.items())
        self._write_tallies()
        for write in self.lasting_writes:
            write()
        for uid, task in self._batches.items():
            if batch_ends.finish_if_through(uid, self.now):
                self.event(task, "finished", about="batch")
        self._write_events()
        transaction.on_commit(self._write_log)

    def _derive(self, task: Task, stored: Columns) -> None:
        """Sets the columns that follow from the others, and has the queue looked at if it may now move."""
        task.phase, task.place_until = task.current_phase, task.current_place_until
        if task.phase != stored["phase"] and task.phase not in MOVES[stored["phase"]]:
            self.log("unexpected_move", task, task.phase, was=stored["phase"])
        self.ledger.place(task)
        self.ledger.book(task, stored)
        if task.terminal and task.status != stored["status"]:
            self.look_at_batch(task)
        state = self.state_of(task)
        state.written_at = self.now
        if task.phase == Phase.WAITING or (state.queue_due_at and _has_made_room(state, task, stored)):
            state.wake_queue(self.now)

    def _write_states(self) -> None:
        changes = []
        for pk, state in self.states.items():
            state.dump_documents()
            changes.append(([pk], instances.changes(state, self._stored_states[pk])))
        rows.update_rows(ProviderState, ["provider_id"], changes)

    def _write_tallies(self) -> None:
        if self._tallies:
            cells = [(*cell, len(seconds), sum(seconds)) for cell, seconds in self._tallies.items()]
            by = ["minute", "provider_id", "kind", "outcome", "bucket"]
            rows.add_to_rows(CallTally, by, ["calls", "seconds"], cells)

    def _write_events(self) -> None:
        if self._events:
            # Without this lock, commits land out of id order and a reader's `id > last` misses events.
            backend().lock_event_order()
            rows.insert_rows(Event, self._events)

    def _write_log(self) -> None:
        for event, fields in self._log_lines:
            logger.info(event, extra={"fields": fields})


def _event_names(task: Task, before: Columns) -> list[str]:
    changed = [field for field in Event.SNAPSHOT if getattr(task, field) != before[field]]
    if changed == ["error_id"] and task.status == Status.PENDING and before["error_id"] and task.error_id:
        return []  # a further refusal, in other words: no event shows the error of a task that is still to be sent
    names = [task.status] if task.status != before["status"] else []
    if task.flags & ~before["flags"]:
        names.append("flagged")
    if not names:
        names.append("unflagged" if task.flags != before["flags"] else "updated")
    return names


def _has_made_room(state: ProviderState, task: Task, stored: Columns) -> bool:
    if stored["phase"] == Phase.SENDING or (stored["place_until"] and not task.place_until):
        return True
    has_returned = stored["lease_until"] and not task.lease_until
    return bool(has_returned) and state.admission.limited_by is Blocker.CONCURRENCY
