"""Finding the job of an uncertain submit, where the provider has something that only that submit can have given it.

That is the attempt's key in an item of a list, or an id that we chose. Not finding it proves nothing.
"""

from collections import Counter
from datetime import datetime, timedelta

from django.db.models import Exists, Min, OuterRef, Q

from tasks_app.common.long_ids import without_signature
from tasks_app.models import Decision, Event, ProviderState, Task
from tasks_app.models.tasks import TaskQuerySet
from tasks_app.providers.account import Account, definition_of
from tasks_app.providers.expressions import names_used, value_or_none
from tasks_app.providers.lists import Page, id_in
from tasks_app.rules import listing
from tasks_app.rules.roles import AUTOMATIC, Action
from tasks_app.rules.statuses import ENDINGS, IN_PROGRESS, CallKind, Cause, Flag
from tasks_app.tasks import attaching, evidence, read, reused_ids, submit
from tasks_app.tasks.calls import CallResult, PlannedCall
from tasks_app.tasks.id_holders import IdHolders
from tasks_app.tasks.transaction import TaskTransaction

_TIME_TO_FIND = timedelta(minutes=1)


def uncertain(provider_id: int) -> TaskQuerySet:
    return Task.objects.flagged(Flag.SUBMIT_UNCERTAIN).filter(provider_id=provider_id, retries_id="")


def to_look_for(provider_id: int, now: datetime) -> TaskQuerySet:
    return uncertain(provider_id).filter(look_at__lte=now)


def to_search_for(provider_id: int, now: datetime) -> TaskQuerySet:
    """Finds those that a walk which starts now is for, if any is due: all back to the oldest that is nearly due."""
    sought = uncertain(provider_id).filter(look_at__isnull=False, first_sent_at__isnull=False)
    times = list(sought.values_list("first_sent_at", "look_at"))
    due = to_look_for(provider_id, now)
    since = [sent for sent, look_at in times if sent and look_at and listing.joins_a_search(sent, look_at, now)]
    return due | sought.filter(first_sent_at__gte=min(since)) if since and due.exists() else due


def next_look(task: Task) -> datetime | None:
    """When the poller next looks for this task's job, if it will."""
    is_sought = task.has(Flag.SUBMIT_UNCERTAIN) and not task.retries_id
    return task.look_at if is_sought and definition_of(task.provider).finds_lost_submits else None


def newly_lost(now: datetime) -> Q:
    """Matches the uncertain submits that the first few looks may yet find, so that nobody need be told of them."""
    lately_flagged = Event.objects.filter(task=OuterRef("pk"), at__gt=now - _TIME_TO_FIND)
    return Q(Exists(lately_flagged), look_at__isnull=False, provider_task_id="", retries_id="")


def look_for_all(tx: TaskTransaction, state: ProviderState) -> None:
    """Has each uncertain submit looked for at once, since a new definition may be able to find it."""
    detached = Decision.objects.filter(action=Action.DETACH, allowed=True, task__in=uncertain(state.pk))
    if tx.account(state.pk).definition.finds_lost_submits:
        tx.update(uncertain(state.pk).exclude(pk__in=detached.values("task_id")), look_at=tx.now)
    plan_next_look(tx, state)


def plan_next_look(tx: TaskTransaction, state: ProviderState) -> None:
    tx.write_tasks()
    state.look_due_at = None
    if tx.account(state.pk).definition.finds_lost_submits:
        state.look_due_at = uncertain(state.pk).aggregate(soonest=Min("look_at"))["soonest"]


def put_off(task: Task, now: datetime) -> None:
    """Plans the next look, in case the one that is leaving finds nothing."""
    seconds = task.profile.deadline + task.profile.follow_up_for
    task.look_at = listing.next_look_at(task.first_sent_at or task.created_at, now, seconds)


# By an id that we chose


def read_of_chosen_id(account: Account, task: Task) -> PlannedCall | None:
    """Plans a read of the id that the task's submit chose for its job, if it chose one."""
    expression = account.definition.submit and account.definition.submit.chosen_id
    if not expression:
        return None
    task_input = task.input.value if "input" in names_used(expression) and task.input else None
    chosen = id_in(value_or_none(expression, account.scope(task) | {"input": task_input}))
    return PlannedCall.about(task, account, CallKind.READ, Cause.SEARCH, chosen) if chosen else None


def record_look(tx: TaskTransaction, task: Task, result: CallResult) -> None:
    """Attaches the chosen id if the provider knows it. The read then counts like any other."""
    observation, definition = result.observation, result.call.account.definition
    parsed = observation.parsed
    # Some APIs give {} for any id that they do not know, and a definition may have to take that as running.
    shows_a_job = parsed.outcome in ENDINGS | IN_PROGRESS and not (parsed.reply and parsed.reply.body in ({}, []))
    is_known = shows_a_job and observation.subject.attempt == task.attempt
    # An id that the caller wrote may be some other job's, so a person must be able to take that one back.
    is_ours_alone = bool(definition.submit and "key" in names_used(definition.submit.chosen_id or "id"))
    how = "the id that its submit chose"
    if is_known and _attach(tx, task, observation.subject.provider_task_id, how, is_certain=is_ours_alone):
        read.record_read(tx, task, observation)
    else:
        evidence.store_observation(tx, task, observation)


# By its key in a list


def attach_by_key(tx: TaskTransaction, provider_id: int, page: Page) -> None:
    jobs_with = Counter(key for key, _ in {(item.key, item.id) for item in page.items})
    jobs = {item.key: item.id for item in page.items if item.key and jobs_with[item.key] == 1}  # else a person chooses
    if jobs:
        for task in tx.load(uncertain(provider_id).filter(key__in=jobs)):
            _attach(tx, task, jobs[task.key], "which the provider lists with this attempt's key", is_certain=True)


def _attach(tx: TaskTransaction, task: Task, job: str, how: str, *, is_certain: bool) -> bool:
    """Gives an uncertain submit its job, unless another task has a claim to that id, which a person must weigh."""
    if not task.has(Flag.SUBMIT_UNCERTAIN) or IdHolders.of(task, job).refusal(reused=False):
        return False
    if any(
        other.provider_task_id == job and other.input_id for other in tx.tasks if other.provider_id == task.provider_id
    ):
        return False  # its attempt's row is yet to be written
    tx.decide(task, AUTOMATIC, Action.ATTACH, explanation=f"Found {without_signature(job)}, {how}.")
    if is_certain:
        submit.accept(tx, task, job, {}, min(task.first_sent_at or tx.now, tx.now))
        reused_ids.settle_attached_id(tx, task)
        tx.announce(task)
    else:
        attaching.attach(tx, task, job)
    return True
