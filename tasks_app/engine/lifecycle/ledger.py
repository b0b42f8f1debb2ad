"""One transaction over some providers' tasks: it locks, tracks changes, and writes them with their evidence."""

import bisect
import logging
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from operator import itemgetter
from random import Random
from typing import Any

from django.db import connection, models, transaction
from django.db.models import F

from tasks_app.engine import clockstep
from tasks_app.engine.bulksql import add_to_rows, among, insert_rows, load_rows, update_rows
from tasks_app.models import Attempt, Call, CallTally, Decision, Event, Payload, ProfileVersion, Task, Traffic, clock
from tasks_app.models.rows import row_of
from tasks_app.models.tasks import AttemptState
from tasks_app.providers.account import Account, account_of
from tasks_app.rules.admission import Blocker
from tasks_app.rules.errors import NotFound, Refused
from tasks_app.rules.phase import MOVES, Phase
from tasks_app.rules.roles import Action, Actor
from tasks_app.rules.statuses import Status

logger = logging.getLogger("longwatch")

_ATTEMPT_FIELDS = [field.attname for field in AttemptState._meta.fields]
_visible = itemgetter(*Event.SNAPSHOT)
_EVENT_ORDER_LOCK = 0x4C57_4556
_random = Random()


@contextmanager
def open_ledger(provider_ids: Collection[int]) -> Iterator["Ledger"]:
    """A provider's Traffic row is the lock on all its tasks. Make no HTTP call inside."""
    clock.synchronise()
    with transaction.atomic():
        ledger = Ledger(provider_ids)
        yield ledger
        ledger.close()


@contextmanager
def locked(task: Task) -> Iterator[tuple["Ledger", Task]]:
    """A ledger for one task, and that task as it stands now."""
    with open_ledger([task.provider_id]) as ledger:
        current = ledger.load(Task.objects.filter(pk=task.id))
        if not current:
            raise NotFound("The task has been deleted.")
        yield ledger, current[0]


class _Locks(dict[int, Traffic]):
    def __missing__(self, provider_id: int) -> Traffic:
        raise NotFound("The provider has been removed.")  # since the caller looked it up, before taking the lock


class Ledger:
    def __init__(self, provider_ids: Collection[int]) -> None:
        rows = Traffic.objects.select_for_update(of=["self"]).select_related("provider")
        self.traffic = _Locks((traffic.pk, traffic) for traffic in rows.filter(pk__in=provider_ids).order_by("pk"))
        self.now = clock.now()
        self.random = _random
        self._accounts: dict[int, Account] = {}
        self._profiles: dict[int, ProfileVersion] = {}
        self._tasks: dict[int, Task] = {}
        self._stored_traffic = {pk: _columns(traffic) for pk, traffic in self.traffic.items()}
        self._stored_tasks: dict[int, dict[str, Any]] = {}
        self._announced: dict[int, dict[str, Any]] = {}
        self._attempts: dict[tuple[int, int], dict[str, Any]] = {}
        self._rows: dict[type[models.Model], list[Any]] = defaultdict(list)
        self._tallies: dict[tuple[int, int, str, str, int], list[float]] = defaultdict(list)
        self._events: list[Event] = []
        self._lines: list[tuple[str, dict[str, Any]]] = []
        for traffic in self.traffic.values():
            clockstep.follow(traffic, self.now)

    def account(self, provider_id: int) -> Account:
        if provider_id not in self._accounts:
            self._accounts[provider_id] = account_of(self.traffic[provider_id].provider)
        return self._accounts[provider_id]

    def load(self, query: models.QuerySet[Task]) -> list[Task]:
        """Tasks of the locked providers. Changes made so far are written first, so that the query sees them."""
        self.write_tasks()
        return self._adopt(load_rows(query))

    def reload(self, rows: dict[int, dict[str, Any] | None]) -> list[Task]:
        """Tasks by id, each with what an earlier ledger's `as_stored` gave. Only those written since are loaded."""
        self.write_tasks()
        unchanged, changed = [], []
        for pk, revision in Task.objects.filter(pk__in=among(rows)).values_list("pk", "revision"):
            if (row := rows[pk]) and row["revision"] == revision:
                unchanged.append(row_of(Task, row.copy(), stored=True))
            else:
                changed.append(pk)
        return self._adopt(unchanged + (load_rows(Task.objects.filter(pk__in=changed)) if changed else []))

    def update(self, query: models.QuerySet[Task], **values: Any) -> None:
        """Changes tasks without loading them. For columns that no event shows, and that the phase does not follow."""
        self.write_tasks()
        for pk in query.filter(pk__in=list(self._tasks)).values_list("pk", flat=True):
            for name, value in values.items():
                setattr(self._tasks[pk], name, value)
        query.update(**values, revision=F("revision") + 1)

    @property
    def tasks(self) -> Collection[Task]:
        """All that have been loaded or made so far."""
        return self._tasks.values()

    def as_stored(self, task_id: int) -> dict[str, Any]:
        return self._stored_tasks[task_id]

    def _adopt(self, loaded: list[Task]) -> list[Task]:
        tasks = [self._tasks.get(task.id) or self.track(task) for task in loaded]
        if missing := {task.profile_version_id for task in tasks} - self._profiles.keys():
            self._profiles |= ProfileVersion.objects.in_bulk(missing)
        for task in tasks:
            task._state.fields_cache["profile_version"] = self._profiles[task.profile_version_id]
        return tasks

    def track(self, task: Task) -> Task:
        task._state.fields_cache["provider"] = self.traffic[task.provider_id].provider
        self._tasks[task.id] = task
        self._stored_tasks[task.id] = self._announced[task.id] = _columns(task)
        return task

    def add(self, row: models.Model) -> None:
        self._rows[type(row)].append(row)

    def add_call(self, task: Task, call: Call) -> None:
        self.add(call)
        bucket = bisect.bisect_left(CallTally.REPLY_TIME_BOUNDS, seconds := call.seconds)
        for minute in (CallTally.ALL_TIME, int(call.returned_at.timestamp() // 60)):
            self._tallies[minute, task.provider_id, call.kind, call.outcome, bucket].append(seconds)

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
    ) -> None:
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
            explanation=refused.message if refused else explanation,
        )
        self.add(decision)
        self.log("decision", task, decision.code or "allowed", action=action, actor=actor.name)

    def announce(self, task: Task) -> None:
        """End one step in a task's life: whatever changed for its watchers since the last becomes events."""
        before = self._announced[task.id]
        if _visible(task.__dict__) == _visible(before):
            return
        self._announced[task.id] = _columns(task)
        if (task.status, task.raw_status) != (before["status"], before["raw_status"]):
            task.changed_at = self.now
        types = [task.status] if task.status != before["status"] else []
        if task.flags & ~before["flags"]:
            types.append("flagged")
        for name in types or ["unflagged" if task.flags != before["flags"] else "updated"]:
            self.event(task, name)
        self.copy_to_attempt(task)

    def event(self, task: Task, name: str) -> None:
        snapshot = {field: getattr(task, field) for field in Event.SNAPSHOT}
        self._events.append(Event(task_id=task.id, at=self.now, type=f"task.{name}", **snapshot))

    def copy_to_attempt(self, task: Task) -> None:
        state = {name: getattr(task, name) for name in _ATTEMPT_FIELDS}
        self._attempts[task.id, task.attempt] = state | ({"status": Status.FAILED} if task.retry_due else {})

    def log(self, event: str, task: Task, outcome: str, **more: object) -> None:
        """The line is written once the transaction has committed. `interval` is the wait until the next call."""
        if event == "attempt" and task.provider.is_demo:
            return  # the demo's stream would scroll the first admin's password off the screen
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
        self._lines.append((event, fields | more))

    def close(self) -> None:
        self.write_tasks()
        for traffic in self.traffic.values():
            if "admission" in traffic.__dict__:
                traffic.admission_state = traffic.admission.model_dump(mode="json", exclude_defaults=True)
            if "track_record" in traffic.__dict__:
                traffic.track_record_state = traffic.track_record.model_dump(mode="json", exclude_defaults=True)
        changes = [([pk], _changes(traffic, self._stored_traffic[pk])) for pk, traffic in self.traffic.items()]
        update_rows(Traffic, ["provider_id"], changes)
        for model, rows in self._rows.items():
            insert_rows(model, rows, unless_there=model is Payload)
        update_rows(Attempt, ["task_id", "number"], self._attempts.items())
        if self._tallies:
            cells = [(*cell, len(seconds), sum(seconds)) for cell, seconds in self._tallies.items()]
            add_to_rows(CallTally, ["minute", "provider_id", "kind", "outcome", "bucket"], ["calls", "seconds"], cells)
        self._write_events()
        transaction.on_commit(self._write_log)

    def write_tasks(self) -> None:
        changes = []
        for pk, task in self._tasks.items():
            if task.__dict__ != (stored := self._stored_tasks[pk]):
                self._derive(task, stored)
                task.revision += 1
                changes.append(([pk], _changes(task, stored)))
                self._stored_tasks[pk] = _columns(task)
        update_rows(Task, ["id"], changes)

    def _derive(self, task: Task, stored: dict[str, Any]) -> None:
        """Sets the columns that follow from the others, and has the queue looked at if it may now move."""
        task.phase, task.place_until = task.current_phase, task.current_place_until
        if task.phase != stored["phase"] and task.phase not in MOVES[stored["phase"]]:
            self.log("unexpected_move", task, task.phase, was=stored["phase"])
        traffic = self.traffic[task.provider_id]
        traffic.written_at = self.now
        if task.phase == Phase.WAITING or (traffic.queue_due_at and _has_made_room(traffic, task, stored)):
            traffic.wake_queue(self.now)

    def _write_events(self) -> None:
        if self._events and connection.vendor == "postgresql":
            # Without this lock, commits land out of id order and a reader's `id > last` misses events.
            with connection.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_EVENT_ORDER_LOCK])
        insert_rows(Event, self._events)

    def _write_log(self) -> None:
        for event, fields in self._lines:
            logger.info(event, extra={"fields": fields})


def _has_made_room(traffic: Traffic, task: Task, stored: dict[str, Any]) -> bool:
    if stored["phase"] == Phase.SENDING or (stored["place_until"] and not task.place_until):
        return True
    has_returned = stored["lease_until"] and not task.lease_until
    return bool(has_returned) and traffic.admission.limited_by is Blocker.CONCURRENCY


def _columns(row: models.Model) -> dict[str, Any]:
    return row.__dict__.copy()


def _changes(row: models.Model, before: dict[str, Any]) -> dict[str, Any]:
    """JSON fields must be replaced, not changed in place."""
    current = row.__dict__
    return {name: now for name, was in before.items() if (now := current[name]) is not was and now != was}
