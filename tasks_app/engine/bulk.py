"""Bulk actions. A preview fixes the tasks and their attempts; a job then takes each through the gate at its turn."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

from django.db import DatabaseError, connection, transaction
from django.db.models import QuerySet

from tasks_app.engine import actions, jobs, standing
from tasks_app.models import AuditEntry, BulkItem, BulkRun, Decision, Provider, Task, User, clock
from tasks_app.providers.account import definition_of
from tasks_app.rules import gate
from tasks_app.rules.errors import Forbidden, Invalid, NotFound, Problem, Refused
from tasks_app.rules.limits import MAX_REASON_LENGTH
from tasks_app.rules.profile import LONGEST_SPAN
from tasks_app.rules.roles import LEAST_ROLE, Action, Actor, Role
from tasks_app.rules.statuses import Flag
from tasks_app.rules.text import typed
from tasks_app.rules.traffic import Hold

logger = logging.getLogger("longwatch")
State = BulkItem.State

ACTIONS = (Action.RECHECK, Action.RETRY, Action.RESUBMIT, Action.CANCEL, Action.EXTEND, Action.ABANDON)
MAX_TASKS = 50_000
PREVIEW_LASTS = timedelta(hours=1)
GIVE_UP_AFTER = timedelta(hours=1)  # of waiting for a provider; nobody expects a payment long after the click
_CALLS_NOTHING = (Action.EXTEND, Action.ABANDON)
_BATCH = 1000
_SLICE_SECONDS = 4
_AT_ONCE = 8
_LOOK_AGAIN = 2


def preview(user: User, action: Action, tasks: QuerySet[Task], description: str) -> BulkRun:
    """Asks the gate about each task as it stands. Nothing is done, and no provider is called."""
    _check_role(user.actor, action)
    ids = list(tasks.order_by("pk").values_list("pk", flat=True)[: MAX_TASKS + 1])
    if len(ids) > MAX_TASKS:
        raise Refused("too_many", f"One bulk action takes at most {MAX_TASKS:,} tasks. Narrow the filters.")
    items = [
        _judged(task, action, user.actor)
        for first in range(0, len(ids), _BATCH)
        for task in Task.objects.filter(pk__in=ids[first : first + _BATCH])
        .prefetch_related("provider", "profile_version")
        .order_by("pk")
    ]
    BulkRun.objects.filter(started_at=None, created_at__lt=clock.now() - PREVIEW_LASTS).delete()
    run = BulkRun.objects.create(action=action, user=user, created_by=user.username, description=description)
    for item in items:
        item.run = run
    for first in range(0, len(items), _BATCH):  # a transaction each, so that the poller is not kept from writing
        BulkItem.objects.bulk_create(items[first : first + _BATCH])
    return run


def _check_role(actor: Actor, action: Action) -> None:
    actor.require(Role.OPERATOR)
    actor.require(LEAST_ROLE[action])


def _judged(task: Task, action: Action, actor: Actor) -> BulkItem:
    button = standing.buttons(task, actor)[action]
    item = BulkItem(task_id=task.pk, provider_id=task.provider_id, attempt=task.attempt, state=State.SKIPPED)
    if not button.allowed:
        item.code, item.message = button.code, button.reason
    elif button.asks_input:
        item.code, item.message = gate.no_request().code, gate.no_request().message
    elif action is Action.RESUBMIT and button.asks_reason:
        item.state, item.billed, item.doubted, item.message = State.DOUBTFUL, True, True, button.asks_reason
        item.code = "not_found" if task.has(Flag.NOT_FOUND) else "permanent_failure"
    else:
        item.state, item.billed = State.WAITING, button.billed
    return item


def start(user: User, run: BulkRun, reason: str = "", seconds: float | None = None, *, doubtful: bool = False) -> None:
    """A second click does nothing. `doubtful` includes the tasks that the gate passes only with a reason."""
    _check_role(user.actor, Action(run.action))
    if run.user_id != user.pk:
        raise Forbidden("forbidden", "This preview is someone else's. Make your own.")
    reason, now = typed("reason", reason, MAX_REASON_LENGTH), clock.now()
    if not reason and (doubtful or run.action == Action.ABANDON):
        raise Invalid({"reason": "is needed for these tasks, and is recorded on each"})
    if seconds is not None and not 0 < seconds <= LONGEST_SPAN:
        raise Invalid({"seconds": "must be more than 0 and at most a year"})
    with transaction.atomic():
        unstarted = BulkRun.objects.filter(pk=run.pk, started_at=None)
        if not unstarted.update(started_at=now, advanced_at=now, reason=reason, seconds=seconds):
            return
        if run.created_at < now - PREVIEW_LASTS:
            raise Refused("stale_preview", "This preview is over an hour old. Make a new one.")
        if doubtful:
            run.items.filter(state=State.DOUBTFUL).update(state=State.WAITING, code="", message="")
        waiting = run.items.filter(state=State.WAITING)
        if not (count := waiting.count()):
            raise Refused("nothing_eligible", "No task here is eligible.")
        for provider_id in waiting.values_list("provider_id", flat=True).distinct():
            jobs.enqueue(work, run.pk, provider_id)
        detail = f"{run.action} on {count} of: {run.description}. {reason}"
        AuditEntry.record(user.actor, "bulk.started", f"bulk action {run.pk}", detail.strip())


def stop(actor: Actor, run: BulkRun) -> None:
    """Tasks whose turn has begun are finished; no other gets one."""
    actor.require(Role.OPERATOR)
    if _end(run, f"Stopped by {actor.name}."):
        AuditEntry.record(actor, "bulk.stopped", f"bulk action {run.pk}")


def _end(run: BulkRun, stopped_because: str = "") -> bool:
    running = BulkRun.objects.filter(pk=run.pk, started_at__isnull=False, ended_at=None)
    return bool(running.update(ended_at=clock.now(), stopped_because=stopped_because))


def hold_on(run: BulkRun, provider: Provider) -> Hold | None:
    """Why this provider's tasks must wait. Going on would only add to an outage, and have them all refused."""
    return None if run.action in _CALLS_NOTHING else provider.traffic.stop(clock.now(), submits=False)


def work(run_id: int, provider_id: int) -> float | None:
    """A job: a few seconds of one provider's share of a run."""
    share = BulkItem.objects.filter(run_id=run_id, provider_id=provider_id)
    for item in share.filter(state=State.ACTING).select_related("run"):
        _recover(item)
    until = time.monotonic() + _SLICE_SECONDS
    while run := BulkRun.objects.select_related("user").filter(pk=run_id, ended_at=None).first():
        if not (run.user and run.user.is_active and _still_may(run.user.actor, Action(run.action))):
            _end(run, f"Stopped, because {run.created_by} may no longer do this.")
            break
        provider = Provider.objects.select_related("traffic").filter(pk=provider_id).first()
        items = list(share.filter(state=State.WAITING).order_by("pk")[: _at_once(run, provider)])
        if not items:
            if not run.items.filter(state__in=(State.WAITING, State.ACTING)).exists():
                _end(run)
            break
        if run.advanced_at and clock.now() - run.advanced_at > GIVE_UP_AFTER:
            _end(run, "Stopped, because no task could have its turn for an hour.")
            break
        if provider and hold_on(run, provider):
            return _LOOK_AGAIN
        if time.monotonic() > until:
            return 0
        actor = replace(run.user.actor, name=run.signature, in_background=True)
        _take_turns(run, actor, items)
    return None


def _still_may(actor: Actor, action: Action) -> bool:
    return actor.at_least(Role.OPERATOR) and actor.may(action)


def _at_once(run: BulkRun, provider: Provider | None) -> int:
    """Half of what the provider allows, at most, so that the poller goes on beside it."""
    if provider is None or run.action in _CALLS_NOTHING:
        return _AT_ONCE
    definition = definition_of(provider)
    return 1 if definition.requests_per_minute else max(1, min(_AT_ONCE, definition.max_concurrency // 2))


def _take_turns(run: BulkRun, actor: Actor, items: list[BulkItem]) -> None:
    with transaction.atomic():
        if not BulkRun.objects.filter(pk=run.pk, ended_at=None).update(advanced_at=clock.now()):
            return
        waiting = BulkItem.objects.filter(state=State.WAITING)
        claimed = [item for item in items if waiting.filter(pk=item.pk).update(state=State.ACTING)]
    if run.action in _CALLS_NOTHING:
        for item in claimed:
            _take_turn(run, actor, item)
    else:

        def in_thread(item: BulkItem) -> None:
            try:
                _take_turn(run, actor, item)
            finally:
                connection.close()

        with ThreadPoolExecutor(_AT_ONCE, "bulk") as threads:
            list(threads.map(in_thread, claimed))
    BulkItem.objects.bulk_update(claimed, ["state", "code", "message"])


def _take_turn(run: BulkRun, actor: Actor, item: BulkItem) -> None:
    try:
        done = _act(run, actor, item)
    except Problem as problem:
        item.state, item.code, item.message = State.REFUSED, problem.code, problem.message
    except DatabaseError:
        raise  # the job is repeated, and `_recover` finds what was done
    except Exception:
        logger.exception("bulk_item_failed", extra={"fields": {"run": run.pk, "task": item.task_id}})
        item.state, item.code, item.message = State.REFUSED, "fault", "A fault in Longwatch, which its log describes."
    else:
        item.state = State.REFUSED if done.read_error else State.DONE
        if done.read_error:
            item.code, item.message = "read_failed", f"The read failed: {done.read_error}."
        elif done.changed:
            item.code, item.message = "changed", "The status had changed."


def _act(run: BulkRun, actor: Actor, item: BulkItem) -> actions.Done:
    action = Action(run.action)
    if not (task := Task.objects.with_context().filter(pk=item.task_id).first()):
        raise NotFound("The task has been deleted.")
    if standing.buttons(task, actor)[action].billed and not item.billed:
        raise Refused("now_billed", "This would now be billed, which the preview did not say.")
    # A reason opens the gate to a doubtful resubmit, so it is given only for the tasks that were shown as doubtful.
    reason = "" if action is Action.RESUBMIT and not item.doubted else run.reason
    return actions.act(actor, task, actions.Asked(action, reason, seconds=run.seconds, attempt=item.attempt))


def _recover(item: BulkItem) -> None:
    """A crash cut this turn short. A decision is stored with what it does, so without one nothing was done."""
    decision = Decision.objects.filter(task_id=item.task_id, actor=item.run.signature).order_by("pk").last()
    if decision and decision.allowed and item.run.action == Action.CANCEL:  # its call comes after the decision
        asked = Task.objects.filter(pk=item.task_id, cancel_requested_at__gte=decision.at).exists()
        decision = decision if asked else None
    if decision is None:
        item.state = State.WAITING
    elif decision.allowed:
        item.state = State.DONE
    else:
        item.state, item.code, item.message = State.REFUSED, decision.code, decision.explanation
    item.save()
