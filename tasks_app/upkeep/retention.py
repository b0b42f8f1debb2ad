"""The retention policy, and the job that carries it out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from django.db import transaction

from tasks_app.background import jobs
from tasks_app.common.errors import Invalid
from tasks_app.models import AuditEntry, Retention, Sweep
from tasks_app.rules.roles import Actor, Role
from tasks_app.upkeep import batches, deleting, erasure, housekeeping, thinning

LONGEST_DAYS = 36_500
KINDS = {
    "routine_days": "routine replies",
    "succeeded_days": "succeeded tasks",
    "unsuccessful_days": "failed, cancelled, expired and abandoned tasks",
}


@dataclass(frozen=True)
class Preview:
    """Tasks that are past their time already. Those that something still waits for stay, so fewer may go."""

    thinned: int
    succeeded: int
    unsuccessful: int


def preview(policy: Retention) -> Preview:
    thinned = thinning.due(policy.routine_days).count() if policy.routine_days else 0
    return Preview(thinned, **{kind: deleting.due(policy, kind).count() for kind in deleting.ENDINGS})


def shortens(policy: Retention) -> bool:
    """Whether it would remove anything sooner than the policy in force."""
    current, for_ever = Retention.current(), float("inf")
    return any((getattr(policy, name) or for_ever) < (getattr(current, name) or for_ever) for name in KINDS)


@transaction.atomic
def set_policy(actor: Actor, policy: Retention) -> None:
    actor.require(Role.ADMIN)
    wanted, current = {name: getattr(policy, name) for name in KINDS}, Retention.current()
    if wrong := [name for name, days in wanted.items() if days is not None and not 1 <= days <= LONGEST_DAYS]:
        raise Invalid(dict.fromkeys(wrong, f"must be from 1 to {LONGEST_DAYS:,} days, or empty"))
    if changes := [name for name, days in wanted.items() if days != getattr(current, name)]:
        Retention.objects.update_or_create(pk=1, defaults=wanted)
        Sweep.objects.all().delete()
        lines = (f"{KINDS[name]}: {_span(getattr(current, name))} to {_span(wanted[name])}" for name in changes)
        AuditEntry.record(actor, "retention.changed", "retention", "; ".join(lines))
        jobs.enqueue(prune)


def _span(days: int | None) -> str:
    return "for ever" if days is None else f"{days} day{'s' * (days != 1)}"


@jobs.job("Removing old data", "/retention/")
def prune() -> float | None:
    """Removes some of what has outlasted the policy."""
    erasure.revive()
    deletions = [partial(deleting.delete_some, kind) for kind in deleting.ENDINGS]
    chores: list[Callable[[], bool]] = [housekeeping.tidy_some, *deletions, thinning.thin_some]
    return 0 if any(batches.repeat(chore) for chore in chores) else None
