"""The retention policy, and the job that carries it out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from django.db import transaction
from django.db.models import QuerySet

from tasks_app.background import jobs
from tasks_app.common.errors import Invalid
from tasks_app.common.stamps import require_unchanged, stamp_of
from tasks_app.models import AuditEntry, Retention, Sweep, Task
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
    """What a policy would do now to the tasks that are past their time."""

    thinned: int
    succeeded: int  # to be deleted
    unsuccessful: int
    held: QuerySet[Task]  # each with its `hold`


def preview(policy: Retention) -> Preview:
    plan = deleting.Plan.of(policy, Task.objects.all())
    going = {kind: plan.going.filter(batches.ended_as(it)).count() for kind, it in deleting.ENDINGS.items()}
    thinned = 0
    if policy.routine_days:
        thinned = thinning.due(policy.routine_days).exclude(pk__in=plan.going.values("pk")).count()
    return Preview(thinned, held=plan.held, **going)


def days_of(policy: Retention) -> dict[str, int | None]:
    return {name: getattr(policy, name) for name in KINDS}


def stamp(policy: Retention) -> str:
    return stamp_of(days_of(policy))


def require_as_shown(shown: str | None) -> None:
    require_unchanged(shown, stamp(Retention.current()), "The policy")


def shortens(policy: Retention) -> bool:
    """Whether it would remove anything sooner than the policy in force."""
    current, for_ever = Retention.current(), float("inf")
    return any((getattr(policy, name) or for_ever) < (getattr(current, name) or for_ever) for name in KINDS)


@transaction.atomic
def set_policy(actor: Actor, policy: Retention, shown: str | None = None) -> None:
    """Saves the policy. `shown` is the stamp of the one that it is meant to replace."""
    actor.require(Role.ADMIN)
    wanted, (current, _) = days_of(policy), Retention.objects.select_for_update().get_or_create(pk=1)
    require_as_shown(shown)
    if wrong := [name for name, days in wanted.items() if days is not None and not 1 <= days <= LONGEST_DAYS]:
        raise Invalid(dict.fromkeys(wrong, f"must be from 1 to {LONGEST_DAYS:,} days, or empty"))
    if changed := changes(current, policy):
        Retention.objects.update(**wanted)
        Sweep.objects.all().delete()
        AuditEntry.record(actor, "retention.changed", "retention", "; ".join(changed))
        jobs.enqueue(prune)


def changes(before: Retention, after: Retention) -> list[str]:
    """Says each difference in words."""
    old, new = days_of(before), days_of(after)
    return [f"{KINDS[name]}: {_span(old[name])} to {_span(new[name])}" for name in KINDS if old[name] != new[name]]


def _span(days: int | None) -> str:
    return "for ever" if days is None else f"{days} day{'s' * (days != 1)}"


@jobs.job("Removing old data", "/retention/")
def prune() -> float | None:
    """Removes some of what has outlasted the policy."""
    erasure.revive()
    deletions = [partial(deleting.delete_some, kind) for kind in deleting.ENDINGS]
    chores: list[Callable[[], bool]] = [housekeeping.tidy_some, *deletions, thinning.thin_some]
    return 0 if any(batches.repeat(chore) for chore in chores) else None
