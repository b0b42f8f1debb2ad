"""What a page of a list says of our tasks. Each item is a read of its task, unless a single read must bear it out."""

from collections import Counter
from dataclasses import replace
from datetime import datetime

from django.db.models import Q

from tasks_app.models import Attempt, Task
from tasks_app.models.tasks import TaskQuerySet
from tasks_app.providers.definition import Definition
from tasks_app.providers.items import judge_item, says_all_that_a_read_would
from tasks_app.providers.lists import Item, Page
from tasks_app.providers.replies import ParsedReply
from tasks_app.rules import listing
from tasks_app.rules.phase import Phase
from tasks_app.rules.statuses import ENDINGS, IN_PROGRESS, CallKind, Cause, Flag, Outcome, Status
from tasks_app.tasks import evidence, read, timers
from tasks_app.tasks.calls import CallResult, Observation, PlannedCall
from tasks_app.tasks.transaction import TaskTransaction


def leaves_it_to_a_list(now: datetime) -> Q:
    """Matches those of the watched tasks whose next read a list may stand in for.

    The last read before a deadline is a single one, so that a list which is out of date cannot hide an ending.
    """
    return Q(hinted=False, alarm_at__gt=now) & (Q(unlisted_until=None) | Q(unlisted_until__lte=now))


def listable(provider_id: int, now: datetime) -> TaskQuerySet:
    watched = Task.objects.filter(provider_id=provider_id, phase=Phase.WATCHING, due_at__isnull=False)
    return watched.filter(leaves_it_to_a_list(now), Q(lease_until=None) | Q(lease_until__lte=now))


def record_page(tx: TaskTransaction, result: CallResult, page: Page, earlier_pages_since: datetime | None) -> int:
    """Gives each open task its item, and returns how many single reads that has saved.

    A task that has been read since the walk began saves none, so that pages which come round again end the walk.
    """
    times_listed = Counter(item.id for item in page.items)
    items = {item.id: item for item in page.items if times_listed[item.id] == 1}  # of two, either could be ours
    provider_id = result.call.account.provider_id
    attempts = Attempt.objects.filter(provider_task_id__in=items)
    with_the_ids = Task.objects.filter(
        pk__in=attempts.values("task_id"), provider_id=provider_id, phase__in=(Phase.WATCHING, Phase.FOLLOWING_UP)
    )
    holders = attempts.values_list("provider_task_id", "task__provider_id")
    times_had = Counter(job for job, provider in holders if provider == provider_id)
    saved = 0
    for task in tx.load(with_the_ids):
        # A list that left before the job was accepted may show an earlier job of that id.
        is_about_this_job = task.accepted_at and task.accepted_at <= result.sent_at and not task.id_reused_at
        is_the_newest = task.heard_at is None or task.heard_at <= result.sent_at
        if (item := items.get(task.provider_task_id)) and is_about_this_job and is_the_newest and not task.erased_at:
            is_repeated = earlier_pages_since and task.last_read_at and task.last_read_at > earlier_pages_since
            is_read = _record_item(tx, task, _as_a_read(task, result, item), id_was_used=times_had[item.id] > 1)
            saved += is_read and not is_repeated
    return saved


def read_by_itself(task: Task, now: datetime) -> None:
    task.unlisted_until = listing.unlisted_until(task.accepted_at, now)


def _as_a_read(task: Task, result: CallResult, item: Item) -> Observation:
    account = result.call.account
    call = PlannedCall.about(task, account, CallKind.READ, Cause.LIST)
    is_garbled = bool(result.parsed.reply and result.parsed.reply.is_garbled)
    parsed = judge_item(account.definition, item, call.scope, is_garbled=is_garbled)
    return replace(result, call=call, parsed=parsed).observation


def _record_item(tx: TaskTransaction, task: Task, observation: Observation, *, id_was_used: bool) -> bool:
    """Applies an item, or has the task read by itself. The timeline gets a row only when the list's word changes."""
    parsed = observation.parsed
    is_believed = _can_be_believed(observation.call.account.definition, task, parsed, id_was_used=id_was_used)
    is_news = parsed.word != task.listed_as or (is_believed and parsed.word != task.raw_status)
    task.listings, task.listed_as = task.listings + 1, parsed.word
    body = None
    if is_news or (is_believed and parsed.outcome in ENDINGS):
        body = evidence.store_observation(tx, task, observation)
        task.reads += 1
    if is_believed:
        task.unlisted_until = None
        read.apply_listed(tx, task, observation, body)
        return True
    if not task.is_unlisted(tx.now):
        read_by_itself(task, tx.now)
    if is_news and parsed.outcome not in IN_PROGRESS and task.due_at:
        timers.set_due(task, min(task.due_at, tx.now))
    return parsed.outcome in ENDINGS and is_news  # it still spares the reads that would have found nothing


def _can_be_believed(definition: Definition, task: Task, parsed: ParsedReply, *, id_was_used: bool) -> bool:
    """Whether an item can stand in for a read. A list may lag."""
    if parsed.outcome is Outcome.QUEUED and task.status == Status.RUNNING:
        return False
    if parsed.outcome in IN_PROGRESS and _would_take_back_a_read(task, parsed.outcome):
        return False
    if parsed.outcome in ENDINGS and (id_was_used or task.provider_task_id == task.retries_id):
        return False  # it may be an earlier job's
    if parsed.outcome in ENDINGS and task.came_through_gateway:
        return False  # its caller is to get the whole of a read's reply
    return says_all_that_a_read_would(definition, parsed, task.kept)


def _would_take_back_a_read(task: Task, outcome: Outcome) -> bool:
    """Whether the job has been seen to get further than an unfinished item says."""
    has_ended = task.awaiting_result or task.awaiting_error or task.ending_stands_at is not None
    needed_input = task.has(Flag.NEEDS_INPUT) and outcome is not Outcome.NEEDS_INPUT
    return has_ended or needed_input or task.has(Flag.UNKNOWN_STATUS)
