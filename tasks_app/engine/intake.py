"""Taking on a task: to submit, or to watch."""

import hashlib
import json
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from datetime import timedelta
from typing import Any

from tasks_app.engine import attemptkeys
from tasks_app.engine.configure import profile_named, provider_named
from tasks_app.engine.lifecycle import beginning
from tasks_app.engine.lifecycle.beginning import Input
from tasks_app.engine.lifecycle.ledger import open_ledger
from tasks_app.models import IntakeKey, Provider, Task
from tasks_app.providers.account import account_of, definition_of
from tasks_app.providers.requests import CannotBuild, build
from tasks_app.rules import limits
from tasks_app.rules.errors import Forbidden, Invalid, NotFound, Refused
from tasks_app.rules.profile import DEFAULT_PROFILE, LONGEST_SPAN
from tasks_app.rules.queue import HIGHEST_PRIORITY, LOWEST_PRIORITY
from tasks_app.rules.roles import Actor, Role, too_low
from tasks_app.rules.statuses import CallKind
from tasks_app.rules.text import matches_any, typed, typed_id

# Stored digests cover these, whatever their values. Any other field counts only where it is given, so that adding
# one does not change the digest of a request that was stored before.
_ALWAYS_IN_THE_DIGEST = ("provider", "input", "provider_task_id", "workload", "reference", "tags", "profile")


@dataclass(frozen=True)
class Order:
    provider: str
    input: Any = None
    provider_task_id: str = ""
    workload: str = ""
    reference: str = ""
    tags: Sequence[str] = ()
    profile: str = ""
    priority: int = 0
    expires_in: float | None = None


def take(actor: Actor, order: Order, idempotency_key: str = "") -> tuple[Task, bool]:
    """Returns the task, and whether it is new."""
    if not actor.may_submit:
        raise too_low(Role.OPERATOR)
    order, key = _tidied(order), typed("Idempotency-Key", idempotency_key, limits.MAX_LABEL_LENGTH)
    task_input = None if order.input is None else Input.of(order.input)
    digest = _digest(order) if key else ""
    # Asked first too: a repeat must get its task even if the provider has since been changed or archived.
    if earlier := _asked_before(actor, key, digest):
        return earlier, False
    key_seed = attemptkeys.seed_of_request(actor.name, key, digest) if key else None
    task = draft(actor, order, _provider(order.provider), key_seed)
    with open_ledger([task.provider_id]) as ledger:
        if earlier := _asked_before(actor, key, digest):
            return earlier, False
        if order.expires_in and task_input:
            task.expires_at = ledger.now + timedelta(seconds=order.expires_in)
        watched = _already_watched(actor, task)
        task = watched or beginning.create(ledger, task, task_input, order.tags)
        if key:
            row = {"task": task, "request_digest": digest}
            # The lock is one provider's, so the same key may have just been taken for another.
            if not IntakeKey.objects.get_or_create(caller=_caller(actor), key=key, defaults=row)[1]:
                raise _key_reused()
    return task, watched is None


def draft(actor: Actor, order: Order, provider: Provider, key_seed: uuid.UUID | None = None) -> Task:
    """An unsaved task, once it is clear that this actor may ask for it and that its first call can be made."""
    definition = definition_of(provider)
    if provider.archived_at:
        raise Invalid({"provider": f"{provider.name} is archived, and takes no new tasks"})
    if order.provider_task_id and actor.role is Role.CLIENT and not definition.clients_may_watch:
        raise Forbidden("forbidden", "This provider does not let applications watch ids.")
    if order.provider_task_id:
        definition.check_typed_id(order.provider_task_id)
    restricted = order.workload and definition.workload_is_in_a_url and not actor.at_least(Role.ADMIN)
    if restricted and not matches_any(definition.workloads, order.workload):
        allowed = ", ".join(definition.workloads) or "none"
        raise Forbidden(
            "workload_not_allowed", f"That workload needs an admin. The provider's workloads are: {allowed}."
        )
    try:
        profile = profile_named(order.profile or definition.profile_for(order.workload) or DEFAULT_PROFILE)
    except NotFound as error:
        raise Invalid({"profile": error.message}) from None
    key_seed = key_seed or uuid.uuid4()
    task = Task(
        provider=provider,
        profile_version=profile.current(),
        named_profile=bool(order.profile),
        provider_task_id=order.provider_task_id,
        key_seed=key_seed,
        key="" if order.provider_task_id else attemptkeys.key_of(key_seed, attempt=1),
        priority=order.priority,
        caller=actor.name,
        workload=order.workload,
        reference=order.reference,
        owner_id=actor.client_id,
        created_by=actor.name,
    )
    _check_first_call(task, order)
    return task


def _check_first_call(task: Task, order: Order) -> None:
    account = account_of(task.provider)
    kind = CallKind.READ if order.provider_task_id else CallKind.SUBMIT
    try:
        build(account.definition, kind, {**account.scope(task), "input": order.input})
    except CannotBuild as error:
        at_fault = "provider_task_id" if order.provider_task_id else "input"
        raise Invalid({"workload" if "workload" in str(error) else at_fault: str(error)}) from None


def _tidied(order: Order) -> Order:
    tags = sorted({typed("tags", tag, limits.MAX_TAG_LENGTH) for tag in order.tags} - {""})
    if len(tags) > limits.MAX_TAGS:
        raise Invalid({"tags": f"has more than {limits.MAX_TAGS} tags"})
    labels: dict[str, Any] = {
        name: typed(name, getattr(order, name), limits.MAX_LABEL_LENGTH)
        for name in ("provider", "workload", "reference", "profile")
    }
    order = replace(order, provider_task_id=typed_id(order.provider_task_id), tags=tags, **labels)
    if (order.input is None) == (not order.provider_task_id):
        raise Invalid({"input": "give either an input to submit or a provider_task_id to watch"})
    if not LOWEST_PRIORITY <= order.priority <= HIGHEST_PRIORITY:
        raise Invalid({"priority": f"must be from {LOWEST_PRIORITY} to {HIGHEST_PRIORITY}"})
    if order.expires_in is not None and not 0 < order.expires_in <= LONGEST_SPAN:
        raise Invalid({"expires_in": "must be more than 0 seconds and at most a year"})
    return order


def _provider(name: str) -> Provider:
    try:
        return provider_named(name)
    except NotFound as error:
        raise Invalid({"provider": error.message}) from None


def _digest(order: Order) -> str:
    values = {
        field.name: getattr(order, field.name)
        for field in fields(order)
        if field.name in _ALWAYS_IN_THE_DIGEST or getattr(order, field.name) != field.default
    }
    values["provider"] = order.provider.lower()
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _caller(actor: Actor) -> str:
    return f"token {actor.token_id}" if actor.token_id else f"user {actor.name}"


def _asked_before(actor: Actor, key: str, digest: str) -> Task | None:
    earlier = IntakeKey.objects.filter(caller=_caller(actor), key=key).select_related("task").first() if key else None
    if earlier and earlier.request_digest != digest:
        raise _key_reused()
    if earlier and earlier.task is None:
        raise Refused("task_deleted", "This request was taken before, and its task has since been deleted.")
    return earlier.task if earlier else None


def _key_reused() -> Refused:
    return Refused("idempotency_key_reused", "This Idempotency-Key was used before, for another request.")


def _already_watched(actor: Actor, task: Task) -> Task | None:
    if not task.provider_task_id:
        return None
    return Task.objects.visible_to(actor).holding(task.provider_id, task.provider_task_id).order_by("-id").first()
