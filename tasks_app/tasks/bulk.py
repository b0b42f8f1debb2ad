"""Previewing, starting and stopping a bulk action. A preview fixes the tasks and their attempts; `bulk_job` runs it."""

from collections.abc import Collection
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet

from tasks_app.background import jobs
from tasks_app.common.errors import Forbidden, Invalid, Refused
from tasks_app.common.limits import MAX_REASON_LENGTH
from tasks_app.common.text import storable, typed
from tasks_app.models import AuditEntry, BulkItem, BulkRun, Task, User, clock
from tasks_app.providers.account import definition_of
from tasks_app.rules import gate
from tasks_app.rules.profile import LONGEST_SPAN
from tasks_app.rules.roles import Action, Actor, Role
from tasks_app.tasks import budgets, bulk_job, costs, describe
from tasks_app.tasks.action_stamps import stamp_for
from tasks_app.tasks.bulk_sends import QUEUEING_ACTIONS
from tasks_app.tasks.orders import orders_of

State = BulkItem.State

ACTIONS = tuple(action for action in Action if action not in (Action.ATTACH, Action.DETACH))
MAX_TASKS = 50_000
PREVIEW_LASTS = timedelta(hours=1)
_BATCH = 1000
# A retry's price is kept in `billed` and `estimate`, and a cancel is wanted even if the task has been sent since.
_STAMPED = (Action.ABANDON, Action.EXTEND)


def preview(user: User, action: Action, tasks: QuerySet[Task], description: str) -> BulkRun:
    """Asks the gate about each task as it stands. Nothing is done, and no provider is called."""
    bulk_job.check_role(user.actor, action)
    ids = list(tasks.order_by("pk").values_list("pk", flat=True)[: MAX_TASKS + 1])
    if len(ids) > MAX_TASKS:
        raise Refused("too_many", f"One bulk action takes at most {MAX_TASKS:,} tasks. Narrow the filters.")
    items = _judged_all(ids, action, user.actor)
    BulkRun.objects.filter(started_at=None, created_at__lt=clock.now() - PREVIEW_LASTS).delete()
    run = BulkRun.objects.create(action=action, user=user, created_by=user.username, description=description)
    for item in items:
        item.run = run
    for first in range(0, len(items), _BATCH):  # a transaction each, so that the poller is not kept from writing
        BulkItem.objects.bulk_create(items[first : first + _BATCH])
    return run


def _judged_all(ids: list[int], action: Action, actor: Actor) -> list[BulkItem]:
    items: list[BulkItem] = []
    labels: set[tuple[str, str]] = set()
    foresight = budgets.Foresight(clock.now())
    for first in range(0, len(ids), _BATCH):
        tasks = Task.objects.filter(pk__in=ids[first : first + _BATCH]).order_by("pk")
        loaded = tasks.prefetch_related("provider", "profile_version", "resubmitted_from")
        batch = {task: _judged(task, action, actor) for task in loaded}
        if action in QUEUEING_ACTIONS:
            _doubt_work_done_elsewhere(batch, labels)
            _price(batch, foresight)
        items += batch.values()
    return items


def _doubt_work_done_elsewhere(batch: dict[Task, BulkItem], labels: set[tuple[str, str]]) -> None:
    """`labels` gathers the callers' references that are too common to name an order, and so slow to look up again."""
    tasks = [
        task
        for task, item in batch.items()
        if item.state != State.SKIPPED
        and ((task.caller, task.reference) not in labels or hasattr(task, "resubmitted_from"))
    ]
    orders = orders_of(tasks)
    for task in tasks:
        if orders[task.pk].too_many and task.caller:
            labels.add((task.caller, task.reference))
        if warning := describe.order_warning(orders[task.pk]):
            batch[task].doubt_for_its_order(f"{warning} The same work may be paid for twice.")


def _price(batch: dict[Task, BulkItem], foresight: budgets.Foresight) -> None:
    """Gives each item its estimate, and skips those that a budget would refuse once those before them are queued."""
    tasks = [task for task, item in batch.items() if item.state != State.SKIPPED]
    quotes = costs.quotes_of_inputs(task for task in tasks if definition_of(task.provider).cost.prices)
    for task in tasks:
        item, quote = batch[task], quotes.get(task.pk) or costs.quote_again(task)
        item.estimate = quote.estimate
        if refused := foresight.refusal(definition_of(task.provider), task.caller_name, [quote]):
            item.state, item.code, item.message = State.SKIPPED, refused.code, refused.message
        elif item.state == State.WAITING:
            foresight.count(task.caller_name, quote.estimate)


def _judged(task: Task, action: Action, actor: Actor) -> BulkItem:
    button = describe.button(task, actor, action)
    item = BulkItem(task_id=task.pk, provider_id=task.provider_id, attempt=task.attempt, state=State.SKIPPED)
    if not button.allowed:
        item.code, item.message = button.code, button.reason
    elif button.asks_input:
        item.code, item.message = gate.no_request().code, gate.no_request().message
    elif action is Action.RESUBMIT and button.asks_reason:
        item.state, item.billed, item.doubted, item.message = State.DOUBTFUL, True, True, button.asks_reason
        item.code = button.doubt
    else:
        item.state, item.billed = State.WAITING, button.billed
        item.stamp = stamp_for(action, task) if action in _STAMPED else ""
    return item


def start(
    user: User, run: BulkRun, reason: str = "", seconds: float | None = None, *, doubts: Collection[str] = ()
) -> bool:
    """Starts a previewed run, and returns False if it had been started before.

    `doubts` are the codes of those that the reason answers. The tasks that were previewed with them are included.
    """
    bulk_job.check_role(user.actor, Action(run.action))
    if run.user_id != user.pk:
        raise Forbidden("forbidden", "This preview is someone else's. Make your own.")
    reason, now = typed("reason", reason, MAX_REASON_LENGTH), clock.now()
    if not reason and (doubts or run.action == Action.ABANDON):
        raise Invalid({"reason": "is needed for these tasks, and is recorded on each"})
    if seconds is not None and not 0 < seconds <= LONGEST_SPAN:
        raise Invalid({"seconds": "must be more than 0 and at most a year"})
    with transaction.atomic():
        unstarted = BulkRun.objects.filter(pk=run.pk, started_at=None)
        if not unstarted.update(started_at=now, advanced_at=now, reason=reason, seconds=seconds):
            return False
        if run.created_at < now - PREVIEW_LASTS:
            raise Refused("stale_preview", "This preview is over an hour old. Make a new one.")
        included = run.items.filter(state=State.DOUBTFUL, code__in=[storable(code) for code in doubts])
        included.update(state=State.WAITING)
        waiting = run.items.filter(state=State.WAITING)
        if not (count := waiting.count()):
            raise Refused("nothing_eligible", "No task here is eligible.")
        for provider_id in waiting.values_list("provider_id", flat=True).distinct():
            jobs.enqueue(bulk_job.work, run.pk, provider_id)
        detail = f"{run.action} on {count} of: {run.description}. {reason}"
        AuditEntry.record(user.actor, "bulk.started", f"bulk action {run.pk}", detail.strip())
    return True


def stop(actor: Actor, run: BulkRun) -> None:
    """Stops a run. What it has begun on a task is finished."""
    actor.require(Role.OPERATOR)
    if bulk_job.end(run, f"Stopped by {actor.name}."):
        AuditEntry.record(actor, "bulk.stopped", f"bulk action {run.pk}")
