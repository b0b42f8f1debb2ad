"""Running a bulk action: one job for each provider takes its tasks through the gate, each as it then stands.

Tasks that need no call to the provider go first, many to a transaction. The rest go a few at a time, within its limits.
"""

import contextlib
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from functools import partial

from django.db import DatabaseError, connection, transaction
from django.db.models import Exists, OuterRef, QuerySet

from tasks_app.background import jobs
from tasks_app.common.errors import Forbidden, Problem, Refused
from tasks_app.db.rows import update_rows
from tasks_app.models import BulkItem, BulkRun, Decision, Provider, Task, clock
from tasks_app.providers.account import definition_of
from tasks_app.rules.ratelimit import Hold
from tasks_app.rules.roles import LEAST_ROLE, Action, Actor, Role
from tasks_app.tasks import actions, costs, describe
from tasks_app.tasks.transaction import open_transaction

logger = logging.getLogger("longwatch")
State = BulkItem.State

GIVE_UP_AFTER = timedelta(hours=1)  # of waiting for a provider; nobody expects a payment long after the click
IN_ONE_TRANSACTION = 200
_CALLS_NOTHING = (Action.EXTEND, Action.ABANDON, Action.PRIORITIZE, Action.SAVE_FILES)
_SLICE_SECONDS = 4
_AT_ONCE = 8
_LOOK_AGAIN = 2


def check_role(actor: Actor, action: Action) -> None:
    actor.require(Role.OPERATOR)
    actor.require(LEAST_ROLE[action])


def end(run: BulkRun, stopped_because: str = "") -> bool:
    running = BulkRun.objects.filter(pk=run.pk, started_at__isnull=False, ended_at=None)
    return bool(running.update(ended_at=clock.now(), stopped_because=stopped_because))


def hold_on(run: BulkRun, provider: Provider) -> Hold | None:
    """Why the calls to this provider must wait. Going on would only add to an outage, and have them all refused."""
    return None if run.action in _CALLS_NOTHING else provider.state.stop(clock.now(), submits=False)


def _give_up(run_id: int, provider_id: int) -> None:
    """Ends the run, so that nothing is paid for long after the click, and records what was half done."""
    if run := _running(run_id):
        end(run, "Stopped by a fault in Longwatch, which its log describes.")
    _recover_all(run_id, provider_id)


@jobs.job("Bulk action {0}", "/tasks/bulk/{0}/", when_given_up=_give_up)
def work(run_id: int, provider_id: int) -> float | None:
    """Does a few seconds of one provider's share of a run."""
    waiting = BulkItem.objects.filter(run_id=run_id, provider_id=provider_id, state=State.WAITING).order_by("pk")
    _recover_all(run_id, provider_id)
    until = time.monotonic() + _SLICE_SECONDS
    batching = True
    while (run := _running(run_id)) and (actor := _actor_of(run)):
        if not waiting.exists():
            if not run.items.filter(state__in=(State.WAITING, State.ACTING)).exists():
                end(run)
            break
        if run.advanced_at and clock.now() - run.advanced_at > GIVE_UP_AFTER:
            end(run, "Stopped, because no task could have its turn for an hour.")
            break
        if time.monotonic() > until:
            return 0
        batching = batching and _take_batch(run, actor, provider_id, _needing_no_call(run, waiting))
        if batching:
            continue
        provider = Provider.objects.select_related("state").filter(pk=provider_id).first()
        if provider and hold_on(run, provider):
            return _LOOK_AGAIN
        _act_on_each(run, actor, list(waiting[: _at_once(provider)]))
    return None


def _running(run_id: int) -> BulkRun | None:
    return BulkRun.objects.select_related("user").filter(pk=run_id, ended_at=None).first()


def _actor_of(run: BulkRun) -> Actor | None:
    """Who acts: the run's maker, under the run's name. If they have lost the right, the run ends."""
    if run.user and run.user.is_active and not run.user.sso_lacks_group:
        with contextlib.suppress(Forbidden):
            check_role(run.user.actor, Action(run.action))
            return replace(run.user.actor, name=run.signature, in_background=True)
    end(run, f"Stopped, because {run.created_by} may no longer do this.")
    return None


def _advance(run: BulkRun) -> bool:
    """Notes that the run goes on, unless it has ended. Called as tasks are claimed, so none is after a stop."""
    return bool(BulkRun.objects.filter(pk=run.pk, ended_at=None).update(advanced_at=clock.now()))


def _needing_no_call(run: BulkRun, items: QuerySet[BulkItem]) -> QuerySet[BulkItem]:
    if run.action in _CALLS_NOTHING:
        return items
    if run.action == Action.RESUBMIT:  # it copies an input, which can be too large to hold the lock for
        return items.none()
    return items.filter(Exists(Task.objects.filter(pk=OuterRef("task_id"), provider_task_id="")))


def _take_batch(run: BulkRun, actor: Actor, provider_id: int, items: QuerySet[BulkItem]) -> bool:
    """Acts on many tasks, and returns whether it could. The record is in the same transaction, for a crash."""
    if not items.exists():
        return False
    began = time.monotonic()
    try:
        with open_transaction([provider_id]) as tx:
            batch = list(items[:IN_ONE_TRANSACTION]) if _advance(run) else []  # under the lock, no task gains an id
            tasks = {task.pk: task for task in tx.load(Task.objects.filter(pk__in=[it.task_id for it in batch]))}
            for item in batch:
                _note(item, _act(run, actor, item, tasks.get(item.task_id), partial(actions.act_within, tx)))
            _store(batch)
    except DatabaseError:
        raise
    except Exception:
        logger.exception("bulk_batch_failed", extra={"fields": {"run": run.pk}})
        return False  # one at a time, a faulty task spoils nothing for the others
    time.sleep(min(time.monotonic() - began, 1))  # the poller waits for the same lock
    return True


def _at_once(provider: Provider | None) -> int:
    """How many to act on at once: at most half of what the provider allows, so that the poller goes on beside it."""
    if provider is None:
        return _AT_ONCE
    definition = definition_of(provider)
    return 1 if definition.requests_per_minute else max(1, min(_AT_ONCE, definition.max_concurrency // 2))


def _act_on_each(run: BulkRun, actor: Actor, items: list[BulkItem]) -> None:
    with transaction.atomic():
        waiting = BulkItem.objects.filter(state=State.WAITING)
        if not _advance(run):
            return
        claimed = [item for item in items if waiting.filter(pk=item.pk).update(state=State.ACTING)]
    with ThreadPoolExecutor(_AT_ONCE, "bulk") as threads:
        list(threads.map(partial(_act_on_one, run, actor), claimed))
    _store(claimed)


def _act_on_one(run: BulkRun, actor: Actor, item: BulkItem) -> None:
    """Acts on one task, in a thread of its own, and notes the outcome on the item."""
    try:
        task = Task.objects.with_context().in_bulk([item.task_id]).get(item.task_id)
        _note(item, _act(run, actor, item, task, actions.act))
    except Problem as problem:
        _note(item, problem)
    except DatabaseError:
        raise  # the job is repeated, and `_recover` finds what was done
    except Exception:
        logger.exception("bulk_item_failed", extra={"fields": {"run": run.pk, "task": item.task_id}})
        _note(item, Refused("fault", "A fault in Longwatch, which its log describes."))
    finally:
        connection.close()


def _act(
    run: BulkRun,
    actor: Actor,
    item: BulkItem,
    task: Task | None,
    act: Callable[[Actor, Task, actions.ActionRequest], actions.ActionResult | Refused],
) -> actions.ActionResult | Refused:
    action = Action(run.action)
    if task is None:
        return Refused("deleted", "The task has been deleted.")
    if describe.button(task, actor, action).billed and not item.billed:
        return Refused("now_billed", "This would now be billed, which the preview did not say.")
    request = actions.ActionRequest(
        action,
        run.reason,
        seconds=run.seconds,
        attempt=item.attempt,
        stamp=item.stamp or None,
        price=costs.as_shown(item.estimate),
        doubt=item.shown_doubt if action is Action.RESUBMIT else None,
        at=run.started_at,
    )
    return act(actor, task, request)


def _note(item: BulkItem, outcome: actions.ActionResult | Problem) -> None:
    if isinstance(outcome, Problem):
        item.state, item.code, item.message = State.REFUSED, outcome.code, outcome.message
    elif outcome.read_error:
        item.state, item.code, item.message = State.REFUSED, "read_failed", f"The read failed: {outcome.read_error}."
    elif outcome.changed:
        item.state, item.code, item.message = State.DONE, "changed", "The status had changed."
    else:
        item.state = State.DONE


@transaction.atomic
def _store(items: list[BulkItem]) -> None:
    rows = [([it.pk], {"state": it.state, "code": it.code, "message": it.message}) for it in items]
    update_rows(BulkItem, ["id"], rows)


def _recover_all(run_id: int, provider_id: int) -> None:
    cut_short = BulkItem.objects.filter(run_id=run_id, provider_id=provider_id, state=State.ACTING)
    for item in cut_short.select_related("run"):
        _recover(item)


def _recover(item: BulkItem) -> None:
    """Finds what was done before a crash. A decision is stored with what it does, so without one nothing was done."""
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
