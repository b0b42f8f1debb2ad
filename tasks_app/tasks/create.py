"""Step 1 of a task's story: the order is checked and stored.

A task with an input joins its provider's queue, and `submit` takes it from there. One that only watches an id goes
straight to `read`.
"""

import copy
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

from django.db import transaction
from django.db.models import QuerySet

from tasks_app.common import limits
from tasks_app.common.durations import after
from tasks_app.common.errors import Forbidden, Invalid, NotFound, Refused, TooLarge
from tasks_app.common.jsontext import TOO_DEEP, compact, deeper_than
from tasks_app.common.text import matches_any, typed, typed_id
from tasks_app.db import backend
from tasks_app.db.instances import new_row, set_prefetched, set_related
from tasks_app.db.prepared import Prepared
from tasks_app.models import Parameters, Payload, ProfileVersion, Provider, Tag, Task, Upload
from tasks_app.providers.account import account_of, definition_of
from tasks_app.providers.costs import Quote
from tasks_app.providers.definition import Definition
from tasks_app.providers.names import profile_named, provider_named
from tasks_app.providers.requests import CannotBuild, build
from tasks_app.rules.parameters import parameters_of
from tasks_app.rules.profile import DEFAULT_PROFILE, LONGEST_SPAN
from tasks_app.rules.queue import HIGHEST_PRIORITY, LOWEST_PRIORITY
from tasks_app.rules.roles import Actor, Role
from tasks_app.rules.statuses import CallKind
from tasks_app.tasks import attempt_keys, attempts, budgets, costs, input_files, repeats, timers
from tasks_app.tasks.positions import Positions
from tasks_app.tasks.together import Together
from tasks_app.tasks.transaction import TaskTransaction, open_transaction


@dataclass(frozen=True)
class NewTask:
    """What a caller asks for: an input to submit, or an id to watch."""

    provider: str
    input: Any = None
    provider_task_id: str = ""
    workload: str = ""
    reference: str = ""
    tags: Sequence[str] = ()
    profile: str = ""
    priority: int = 0
    expires_in: float | None = None
    passed_headers: dict[str, str] | None = None  # see `Task`


@dataclass(frozen=True)
class Input:
    """An input within the limits, made ready outside the transaction."""

    value: Any
    text: str
    size: int

    @classmethod
    def of(cls, value: Any) -> Self:
        if deeper_than(value, limits.MAX_JSON_DEPTH):
            raise Invalid({"input": TOO_DEEP})
        text = compact(value)
        size = len(text.encode())
        if size > limits.MAX_INPUT_BYTES:
            raise TooLarge(f"The input is over {limits.MAX_INPUT_BYTES // limits.MIB} MiB.")
        return cls(value, text, size)


@dataclass(frozen=True)
class Taken:
    """What came of an order. A new task has all loaded that `task_object` needs."""

    task: Task
    is_new: bool
    positions: Positions | None = None  # shared by the tasks of one commit, so that their queue is counted once


@dataclass(frozen=True)
class CheckedOrder:
    actor: Actor
    new: NewTask
    key: str
    digest: str
    task_input: Input | None
    drafted: Task
    quote: Quote | None


def create_task(actor: Actor, new: NewTask, idempotency_key: str = "", price: str | None = None) -> tuple[Task, bool]:
    """Does as `take_order`, and returns only the task and whether it is new."""
    taken = take_order(actor, new, idempotency_key, price)
    return taken.task, taken.is_new


def take_order(actor: Actor, new: NewTask, idempotency_key: str = "", price: str | None = None) -> Taken:
    """Returns once the task is committed. A repeated request, or an id that is already watched, gets the old task.

    `price` is the estimate that a page showed.
    """
    order = check_order(actor, new, idempotency_key)
    if isinstance(order, Taken):
        return order
    if order.quote and (repriced := costs.refusal_if_repriced(price, order.quote)):
        raise repriced
    if not transaction.get_autocommit():  # it is part of its caller's transaction
        outcome = _commit([order])[0]
    else:
        # SQLite has one lock for all providers. Elsewhere, one provider's lock must not hold up another's tasks.
        outcome = _sharing_a_lock(None if backend().is_file else order.drafted.provider_id).commit(order)
    if isinstance(outcome, Refused):
        raise outcome
    return outcome


def check_order(actor: Actor, new: NewTask, idempotency_key: str = "", digest: str = "") -> CheckedOrder | Taken:
    """Does all that needs no lock. A repeated request gets its task at once.

    `digest` tells a repeat from another request under the same key, where the order itself would not.
    """
    actor.require_to_submit()
    new = tidied(new)
    key = typed("Idempotency-Key", idempotency_key, limits.MAX_LABEL_LENGTH)
    task_input = None if new.input is None else Input.of(new.input)
    digest = (digest or repeats.digest_of(new)) if key else ""
    # Asked before the checks too: a repeat must get its task even if the provider has since been changed or archived.
    if earlier := repeats.earlier_task(actor, key, digest):
        return Taken(earlier, is_new=False)

    key_seed = attempt_keys.seed_of_request(actor.name, key, digest) if key else None
    drafted = draft(actor, new, provider_for(new.provider), key_seed)
    quote = None if task_input is None else costs.quote(drafted, task_input.value)
    if quote:
        costs.set_quote(drafted, quote, actor.name)
    return CheckedOrder(actor, new, key, digest, task_input, drafted, quote)


def let_orders_go_first() -> None:
    """Waits for the orders that this process is now trying to commit to SQLite. PostgreSQL's locks have queues."""
    _sharing_a_lock(None).wait_for_the_present_commit()


@cache
def _sharing_a_lock(provider_id: int | None) -> Together[CheckedOrder, Taken | Refused]:
    return Together(_commit)


def _commit(orders: Sequence[CheckedOrder]) -> list[Taken | Refused]:
    with open_transaction({order.drafted.provider_id for order in orders}) as tx:
        positions = Positions()
        return [take_within(tx, order, positions) for order in orders]


def take_within(tx: TaskTransaction, order: CheckedOrder, positions: Positions | None = None) -> Taken | Refused:
    """Stores one order. A refusal is returned, since raising it would undo the others."""
    if earlier := repeats.earlier_task(order.actor, order.key, order.digest):
        return Taken(earlier, is_new=False)
    task = copy.copy(order.drafted)  # if another order fails, this one is stored again from its draft
    if order.new.expires_in and order.task_input:
        task.expires_at = after(tx.now, order.new.expires_in)
    watched = _already_watched(tx, order.actor, task)
    if order.quote and (refused := budgets.refusal(tx, task.provider_id, task.payer, [order.quote])):
        return refused
    task = watched or store(tx, task, order.task_input, order.new.tags)
    repeats.remember(order.actor, order.key, order.digest, task)
    if not watched:
        set_related(task, "resubmitted_from", None)
    return Taken(task, watched is None, positions)


def draft(
    actor: Actor,
    new: NewTask,
    provider: Provider,
    key_seed: uuid.UUID | None = None,
    inherited_from: Task | None = None,
) -> Task:
    """Makes an unsaved task, once it is clear that this actor may ask for it and that its first call can be made.

    Its input may name the actor's own uploads, and those of the task that it is `inherited_from`. It has no price yet.
    """
    task = outline(actor, new, provider, key_seed)
    task.has_input_files = bool(check_first_call(actor, task, new.input, inherited_from))
    return task


def outline(actor: Actor, new: NewTask, provider: Provider, key_seed: uuid.UUID | None = None) -> Task:
    """Does the part of `draft` that does not depend on the input."""
    actor.require_provider(provider.name)
    definition = definition_of(provider)
    if provider.archived_at:
        raise Invalid({"provider": f"{provider.name} is archived, and takes no new tasks"})
    _check_allowed(actor, new, definition)
    return blank(new, provider, profile_for(new, definition), actor.name, actor.client_id, key_seed or uuid.uuid4())


def profile_for(new: NewTask, definition: Definition) -> ProfileVersion:
    try:
        return profile_named(new.profile or definition.profile_for(new.workload) or DEFAULT_PROFILE).current()
    except NotFound as error:
        raise Invalid({"profile": error.message}) from None


def blank(
    new: NewTask, provider: Provider, profile: ProfileVersion, caller: str, owner_id: int | None, key_seed: uuid.UUID
) -> Task:
    """Makes an unsaved task, and checks nothing."""
    task = new_row(
        Task,
        named_profile=bool(new.profile),
        provider_task_id=new.provider_task_id,
        key_seed=key_seed,
        key="" if new.provider_task_id else attempt_keys.key_of(key_seed, attempt=1),
        priority=new.priority,
        passed_headers=new.passed_headers,
        caller=caller,
        workload=new.workload,
        reference=new.reference,
        owner_id=owner_id,
        created_by=caller,
    )
    task.provider, task.profile_version = provider, profile
    return task


def store(tx: TaskTransaction, task: Task, task_input: Input | None, tags: Iterable[str]) -> Task:
    """Saves a drafted task, with its first attempt. The caller has asked `budgets.refusal`."""
    _begin(tx, task)
    tx.insert(task)
    set_prefetched(task, "tags", _add_rows_of(tx, task, task_input, tags))
    return task


def store_all(tx: TaskTransaction, drafts: Sequence[tuple[Task, Input]], tags: Sequence[str]) -> None:
    """Does as `store` for many at once."""
    for task, _ in drafts:
        _begin(tx, task)
    tx.insert(*(task for task, _ in drafts))
    for task, task_input in drafts:
        _add_rows_of(tx, task, task_input, tags)


def _begin(tx: TaskTransaction, task: Task) -> None:
    task.created_at = task.changed_at = tx.now
    if task.provider_task_id:
        timers.start_watching(task, tx.now)
        task.due_at = tx.now
    else:
        attempts.join_queue(tx, task)


def _add_rows_of(tx: TaskTransaction, task: Task, task_input: Input | None, tags: Iterable[str]) -> list[Tag]:
    """Adds all that goes with a new task, and returns its tags' rows."""
    if task_input:
        payload = Payload.of(task.pk, Payload.Form.JSON, task_input.text, private=True)
        task.input_id, task.input_size = payload.pk, task_input.size
        tx.add(payload)
        set_related(task, "input", payload)
        tx.add(new_row(Parameters, task_id=task.pk, values=parameters_of(task_input.value)))
        if task.has_input_files:
            input_files.link(task, task_input.value)
    tag_rows = [new_row(Tag, task_id=task.pk, name=name) for name in tags]
    for tag in tag_rows:
        tx.add(tag)
    for text in (task.uid, task.reference, task.provider_task_id):
        attempts.make_findable(tx, task, text)
    attempts.add_row(tx, task)
    tx.event(task, "created")
    return tag_rows


def tidied(new: NewTask) -> NewTask:
    tags = sorted({typed("tags", tag, limits.MAX_TAG_LENGTH) for tag in new.tags} - {""})
    if len(tags) > limits.MAX_TAGS:
        raise Invalid({"tags": f"has more than {limits.MAX_TAGS} tags"})
    labels: dict[str, Any] = {
        name: typed(name, getattr(new, name), limits.MAX_LABEL_LENGTH)
        for name in ("provider", "workload", "reference", "profile")
    }
    new = replace(new, provider_task_id=typed_id(new.provider_task_id), tags=tags, **labels)
    has_input, has_id = new.input is not None, bool(new.provider_task_id)
    if has_input == has_id:
        raise Invalid({"input": "give either an input to submit or a provider_task_id to watch"})
    if not LOWEST_PRIORITY <= new.priority <= HIGHEST_PRIORITY:
        raise Invalid({"priority": f"must be from {LOWEST_PRIORITY} to {HIGHEST_PRIORITY}"})
    if new.expires_in is not None and not 0 < new.expires_in <= LONGEST_SPAN:
        raise Invalid({"expires_in": "must be more than 0 seconds and at most a year"})
    return new


def provider_for(name: str) -> Provider:
    try:
        return provider_named(name)
    except NotFound as error:
        raise Invalid({"provider": error.message}) from None


def _check_allowed(actor: Actor, new: NewTask, definition: Definition) -> None:
    if new.provider_task_id:
        if actor.role is Role.CLIENT and not definition.clients_may_watch:
            raise Forbidden("forbidden", "This provider does not let programs watch ids.")
        definition.check_typed_id(new.provider_task_id)
    chooses_a_url = new.workload and definition.workload_is_in_a_url
    if chooses_a_url and not actor.at_least(Role.ADMIN) and not matches_any(definition.workloads, new.workload):
        allowed = ", ".join(definition.workloads) or "none"
        raise Forbidden(
            "workload_not_allowed", f"That workload needs an admin. The provider's workloads are: {allowed}."
        )


def check_first_call(actor: Actor, task: Task, value: Any, inherited_from: Task | None = None) -> list[Upload]:
    """Tries whether the task's first call can be built with this input, and returns the uploads that it names."""
    uploads = input_files.named_in(value, actor, inherited_from)
    account = account_of(task.provider)
    definition, scope = account.definition, account.scope(task) | {"input": value}
    kind = CallKind.READ if task.provider_task_id else CallKind.SUBMIT
    try:
        stand_ins = input_files.stand_ins(uploads, definition)
        if stand_ins and definition.upload:
            build(definition, CallKind.UPLOAD, scope, attachments=dict([next(iter(stand_ins.items()))]))
        build(definition, kind, scope, attachments=stand_ins)
    except CannotBuild as error:
        if "workload" in error.uses:
            raise Invalid({"workload": str(error)}) from None
        raise Invalid({"provider_task_id" if task.provider_task_id else "input": str(error)}) from None
    return uploads


def _already_watched(tx: TaskTransaction, actor: Actor, task: Task) -> Task | None:
    if not task.provider_task_id:
        return None
    tx.write_new_rows()  # an earlier order of this transaction may have the same id
    return _newest_holder.first(actor, provider_id=task.provider_id, provider_task_id=task.provider_task_id)


@Prepared
def _newest_holder(actor: Actor, *, provider_id: int, provider_task_id: str) -> QuerySet[Task]:
    return Task.objects.visible_to(actor).holding(provider_id, provider_task_id).order_by("-id")[:1]
