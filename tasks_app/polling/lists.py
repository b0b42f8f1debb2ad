"""Planning a provider's next list, or look for a lost submit, and recording what came of it."""

import hashlib
import logging
from datetime import datetime

from django.db.models import Min, Q

from tasks_app.models import Attempt, ProviderState, Task
from tasks_app.models.tasks import TaskQuerySet
from tasks_app.providers.account import definition_of
from tasks_app.providers.lists import Page, has_a_next_page, scope_of_page
from tasks_app.providers.specs import ListSpec
from tasks_app.rules import listing as rules
from tasks_app.rules.listing import Next, Outlook, Walk
from tasks_app.rules.statuses import IN_PROGRESS, CallKind, Cause, Outcome
from tasks_app.tasks import call_slots, listed, lost_submits, provider_health, timers
from tasks_app.tasks.calls import CallResult, PlannedCall, Subject
from tasks_app.tasks.transaction import TaskTransaction

logger = logging.getLogger("longwatch")

_IDS_IN_A_URL = 6000  # characters


def stands_in_for_reads(state: ProviderState, now: datetime) -> bool:
    """Whether due tasks are left to a list, rather than read one by one."""
    if definition_of(state.provider).list is None or state.listing.is_resting(now):
        return False
    if state.listing.is_in_flight(now) and state.listing.walk:
        return True
    return listed.listable(state.pk, now)[: rules.FEWEST_TO_LIST].count() == rules.FEWEST_TO_LIST


def may_call(state: ProviderState, now: datetime, *, singles_wait: bool) -> bool:
    submits_wait = state.queue_due_at is not None
    return state.listing.may_call(now, call_slots.spacing(state, now), others_wait=submits_wait or singles_wait)


def is_wanted(state: ProviderState, now: datetime) -> bool:
    """Whether a walk is under way or a look is due, either of which needs a call though no task is due."""
    is_walking = definition_of(state.provider).list and state.listing.current_walk(now)
    return bool(is_walking or (state.look_due_at and state.look_due_at <= now))


def begin(tx: TaskTransaction, state: ProviderState, holder: str, *, stands_in: bool) -> PlannedCall | None:
    """Plans the provider's next list or look, if one is due, and takes the lease that they share."""
    listing, spec = state.listing, tx.account(state.pk).definition.list
    listing.walk = listing.current_walk(tx.now) if spec else None
    call = None
    if listing.walk is None:
        reads_are_due = stands_in and listed.listable(state.pk, tx.now).filter(due_at__lte=tx.now).exists()
        look_is_due = state.look_due_at is not None and state.look_due_at <= tx.now
        if look_is_due and not (reads_are_due and tx.random.random() < 0.5):  # so that neither starves the other
            call = _begin_look(tx, state)
        elif reads_are_due:
            listing.walk = Walk(started_at=tx.now)
    if spec and listing.walk:
        call = _call_for_page(tx, state, spec, listing.walk)
    if call:
        listing.lease_until = call.subject.lease = tx.now + call.lease_length
        listing.holder, listing.last_sent_at = holder, tx.now
    return call


def _begin_look(tx: TaskTransaction, state: ProviderState) -> PlannedCall | None:
    """Plans a read of one lost submit's chosen id, or starts a walk that searches for all of them."""
    account, due = tx.account(state.pk), lost_submits.to_look_for(state.pk, tx.now)
    chooses_ids = account.definition.submit and account.definition.submit.chosen_id
    tasks = tx.load(due.order_by("look_at")[:1] if chooses_ids else lost_submits.to_search_for(state.pk, tx.now))
    for task in tasks:
        lost_submits.put_off(task, tx.now)
    lost_submits.plan_next_look(tx, state)
    if tasks and (call := lost_submits.read_of_chosen_id(account, tasks[0])):
        return call
    if tasks and account.definition.list and account.definition.list.key:
        since = min(task.first_sent_at or task.created_at for task in tasks)
        state.listing.walk = Walk(started_at=tx.now, searches_since=since)
    return None


def _call_for_page(tx: TaskTransaction, state: ProviderState, spec: ListSpec, walk: Walk) -> PlannedCall:
    soonest = listed.listable(state.pk, tx.now).order_by("due_at")
    ids = _ids_to_ask_for(spec, soonest) if spec.takes_ids and not walk.searches else []
    like = soonest.first() or lost_submits.uncertain(state.pk).first()
    timeout = like.profile.read_timeout if like else rules.PATIENCE.total_seconds()
    scope = scope_of_page(walk.page, walk.offset, walk.cursor, ids)
    return PlannedCall(tx.account(state.pk), CallKind.LIST, Cause.LIST, scope, timeout, Subject.none())


def _ids_to_ask_for(spec: ListSpec, soonest: TaskQuerySet) -> list[str]:
    ids: list[str] = []
    length = 0
    for job in dict.fromkeys(soonest.values_list("provider_task_id", flat=True)[: spec.most_ids]):
        length += len(job) + len(spec.ids_query or "") + len("&=")
        if ids and length > _IDS_IN_A_URL and spec.body is None:
            break
        ids.append(job)
    return ids


def record(tx: TaskTransaction, result: CallResult) -> None:
    """Records a list or a look. One that fails is no outage: single reads show whether there is one."""
    call, parsed = result.call, result.parsed
    if (state := tx.states.get(call.account.provider_id)) is None:
        return
    result.returned_at = min(result.returned_at, tx.now)  # the clock may have stepped back
    result.sent_at = min(result.sent_at, result.returned_at)
    tx.tally(state.pk, CallKind.LIST, parsed.outcome, result.sent_at, result.returned_at)
    if parsed.outcome is Outcome.THROTTLED:
        provider_health.slow_down(state, result)
    listing = state.listing
    holds_the_lease = listing.lease_until == call.subject.lease
    if holds_the_lease:
        listing.lease_until, listing.holder = None, ""
        if call.account.definition.max_concurrency == 1:
            listing.gives_way_until = tx.now + (result.returned_at - result.sent_at)
    if call.kind is CallKind.READ:
        call.subject.lease = None  # it was never the task's own
        for task in tx.load(Task.objects.filter(pk=call.subject.task_id)):
            lost_submits.record_look(tx, task, result)
    elif holds_the_lease and listing.walk and parsed.outcome is not Outcome.INTERRUPTED:
        listing.walk.throttled = listing.walk.throttled + 1 if parsed.outcome is Outcome.THROTTLED else 0
        # Many APIs refuse a page past the last, or give null for its items.
        is_past_the_end = listing.walk.page > 1 and parsed.outcome in (Outcome.REJECTED, Outcome.UNREADABLE)
        if parsed.page or (is_past_the_end and listing.walk.cursor is None):
            _record_page(tx, state, listing.walk, result, parsed.page or Page([], 0, None))
        elif not listing.walk.may_repeat_its_page:
            _fail(state, result, tx.now)


def _fail(state: ProviderState, result: CallResult, now: datetime) -> None:
    problem = result.parsed.problem
    if problem != state.listing.problem:
        logger.warning("list_failed", extra={"fields": {"provider": state.provider.name, "error": problem}})
    state.listing.fail(problem, now, result.retry_after)


def _record_page(tx: TaskTransaction, state: ProviderState, walk: Walk, result: CallResult, page: Page) -> None:
    lost_submits.attach_by_key(tx, state.pk, page)
    read = listed.record_page(tx, result, page, walk.started_at if walk.page > 1 else None)
    if read:
        provider_health.note_reads_work(state, result.returned_at)
    walk.read += read
    walk.poor_pages += read < rules.FEWEST_TO_LIST
    tx.write_tasks()

    unseen = _unseen(state, walk, result, tx.now)
    ids = hashlib.sha256(" ".join(item.id for item in page.items).encode()).hexdigest()[:16]
    is_last_page = ids == walk.last_ids or not _has_a_next_page(result, page)  # some ignore the page's number
    step = rules.after_page(walk, _outlook(state, walk, page, unseen, tx.now, is_last_page=is_last_page))
    if step is Next.GO_DEEPER:
        walk.page, walk.offset, walk.cursor, walk.last_ids = walk.page + 1, walk.offset + page.size, page.cursor, ids
        return
    if step is Next.GIVE_UP_ON_THE_UNSEEN and not walk.searches:
        for task in tx.load(unseen):
            listed.read_by_itself(task, tx.now)
    state.listing.end_walk(tx.now)
    state.listing.not_before = result.retry_after
    _spot_check(tx, state)


def _spot_check(tx: TaskTransaction, state: ProviderState) -> None:
    """Judges the last spot check, and starts the next if it is time."""
    listing, definition = state.listing, tx.account(state.pk).definition
    if listing.spot_checked_task and (task := Task.objects.filter(pk=listing.spot_checked_task).first()):
        has_ended = task.attempt_has_ended or task.awaiting_result or task.awaiting_error
        was_listed_as_unfinished = definition.statuses.meaning(task.listed_as or "") in IN_PROGRESS
        listing.note_spot_check(found_an_ending=has_ended and was_listed_as_unfinished, now=tx.now)
    if not listing.wants_a_spot_check(tx.now):
        return
    long_listed = listed.listable(state.pk, tx.now).filter(accepted_at__lte=tx.now - rules.SPOT_CHECK_EVERY)
    if candidates := list(long_listed.exclude(listed_as=None).values_list("pk", flat=True)):
        (task,) = tx.load(Task.objects.filter(pk=tx.random.choice(candidates)))
        task.unlisted_until = tx.now + rules.PATIENCE
        timers.set_due(task, tx.now)
        listing.spot_checked_at, listing.spot_checked_task = tx.now, task.pk


def _has_a_next_page(result: CallResult, page: Page) -> bool:
    spec = result.call.account.definition.list
    return spec is not None and not result.call.scope["ids"] and has_a_next_page(spec, page)


def _unseen(state: ProviderState, walk: Walk, result: CallResult, now: datetime) -> TaskQuerySet:
    """Finds the tasks that the walk could have shown so far, and has not."""
    tasks = listed.listable(state.pk, now).filter(accepted_at__lte=walk.started_at)
    if asked_for := result.call.scope["ids"]:
        tasks = tasks.filter(provider_task_id__in=asked_for)
    return tasks.filter(Q(last_read_at=None) | Q(last_read_at__lt=walk.started_at) | Q(due_at__lte=walk.started_at))


def _outlook(
    state: ProviderState, walk: Walk, page: Page, unseen: TaskQuerySet, now: datetime, *, is_last_page: bool
) -> Outlook:
    times = list(unseen.values_list("due_at", "first_sent_at"))
    lost_since = None
    if walk.searches_since:
        sought = lost_submits.uncertain(state.pk).filter(first_sent_at__gte=walk.searches_since)
        lost_since = sought.aggregate(at=Min("first_sent_at"))["at"]
    reached = None if is_last_page or not (times or lost_since) else _reaches_back_to(state, page)
    return Outlook(
        is_last_page=is_last_page,
        unseen=len(times),
        any_is_due=any(due_at and due_at <= now for due_at, _ in times),
        # Nothing says how old a watched job is.
        has_passed_them=all(reached and sent_at and reached < sent_at for _, sent_at in times),
        lost_may_be_deeper=lost_since is not None and not (reached and reached < lost_since),
    )


def _reaches_back_to(state: ProviderState, page: Page) -> datetime | None:
    """Finds a time by which all the jobs on later pages had been made, if the page shows one."""
    ours = Attempt.objects.filter(provider_task_id__in=[item.id for item in page.items], task__provider_id=state.pk)
    accepted = dict(ours.exclude(key="").order_by("pk").values_list("provider_task_id", "accepted_at"))
    made_by = [
        accepted.get(item.id) or (item.created_at and item.created_at + rules.CLOCKS_DIFFER_BY) for item in page.items
    ]
    known = [moment for moment in made_by if moment]
    is_newest_first = bool(known) and known[0] >= known[-1]
    return known[-1] if is_newest_first else None
