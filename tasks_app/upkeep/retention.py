"""The retention policy, and the job that carries it out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from django.db import transaction
from django.db.models import Count, Q, QuerySet, Sum

from tasks_app.background import jobs
from tasks_app.batches import making, rest
from tasks_app.common.errors import Invalid
from tasks_app.common.limits import GIB
from tasks_app.common.sizes import size_in_words
from tasks_app.common.stamps import require_unchanged, stamp_of
from tasks_app.models import AuditEntry, ResultFile, Retention, Sweep, Task
from tasks_app.rules.roles import Actor, Role
from tasks_app.storage import room
from tasks_app.upkeep import deleting, erasure, housekeeping, old_files, portions, thinning

LONGEST_DAYS = 36_500
KINDS = {
    "routine_days": "routine replies",
    "succeeded_days": "succeeded tasks",
    "unsuccessful_days": "failed, cancelled, expired and abandoned tasks",
    "file_days": "the files of results",
}
LARGEST_CAP = 1_000_000 * GIB


@dataclass(frozen=True)
class Preview:
    """What a policy would do now to the tasks that are past their time."""

    thinned: int
    succeeded: int  # to be deleted
    unsuccessful: int
    held: QuerySet[Task]  # each with its `hold`
    files: int  # of results, to be deleted by themselves or with their tasks
    file_bytes: int
    files_held: int


def preview(policy: Retention) -> Preview:
    plan = deleting.Plan.of(policy, Task.objects.all())
    going = {kind: plan.going.filter(portions.ended_as(it)).count() for kind, it in deleting.ENDINGS.items()}
    thinned = 0
    if policy.routine_days:
        thinned = thinning.due(policy.routine_days).exclude(pk__in=plan.going.values("pk")).count()
    of_going_tasks = ResultFile.objects.filter(blob__isnull=False, task__in=plan.going.values("pk"))
    old = old_files.due(policy.file_days)
    going_files = ResultFile.objects.filter(Q(pk__in=old.values("pk")) | Q(pk__in=of_going_tasks.values("pk")))
    files = going_files.aggregate(files=Count("*"), file_bytes=Sum("size", default=0))
    files_held = old_files.past_their_time(policy.file_days).exclude(pk__in=going_files.values("pk")).count()
    return Preview(thinned, held=plan.held, files_held=files_held, **going, **files)


def days_of(policy: Retention) -> dict[str, int | None]:
    return {name: getattr(policy, name) for name in KINDS}


def values_of(policy: Retention) -> dict[str, int | None]:
    return days_of(policy) | {"file_cap": policy.file_cap}


def stamp(policy: Retention) -> str:
    return stamp_of(values_of(policy))


def require_as_shown(shown: str | None) -> None:
    require_unchanged(shown, stamp(Retention.current()), "The policy")


def shortens(policy: Retention) -> bool:
    """Whether it would remove anything sooner than the policy in force."""
    current, for_ever = Retention.current(), float("inf")
    return any((getattr(policy, name) or for_ever) < (getattr(current, name) or for_ever) for name in KINDS)


def stops_files(policy: Retention) -> bool:
    """Whether it brings in a cap that the stored files have reached already."""
    return (
        policy.file_cap is not None
        and policy.file_cap != Retention.current().file_cap
        and policy.file_cap <= room.used()
    )


def needs_confirming(policy: Retention) -> bool:
    return shortens(policy) or stops_files(policy)


@transaction.atomic
def set_policy(actor: Actor, policy: Retention, shown: str | None = None) -> None:
    """Saves the policy. `shown` is the stamp of the one that it is meant to replace."""
    actor.require(Role.ADMIN)
    wanted, (current, _) = days_of(policy), Retention.objects.select_for_update().get_or_create(pk=1)
    require_as_shown(shown)
    if wrong := [name for name, days in wanted.items() if days is not None and not 1 <= days <= LONGEST_DAYS]:
        raise Invalid(dict.fromkeys(wrong, f"must be from 1 to {LONGEST_DAYS:,} days, or empty"))
    if policy.file_cap is not None and not 0 < policy.file_cap <= LARGEST_CAP:
        raise Invalid({"file_cap": f"must be more than 0 and at most {LARGEST_CAP // GIB:,} GiB, or empty"})
    if changed := changes(current, policy):
        Retention.objects.update(**values_of(policy))
        Sweep.objects.all().delete()
        AuditEntry.record(actor, "retention.changed", "retention", "; ".join(changed))
        jobs.enqueue(prune)


def changes(before: Retention, after: Retention) -> list[str]:
    """Says each difference in words."""
    old, new = days_of(before), days_of(after)
    found = [f"{KINDS[name]}: {_span(old[name])} to {_span(new[name])}" for name in KINDS if old[name] != new[name]]
    if before.file_cap != after.file_cap:
        found.append(f"the cap on files: {_cap(before.file_cap)} to {_cap(after.file_cap)}")
    return found


def _cap(size: int | None) -> str:
    return "none" if size is None else size_in_words(size)


def _span(days: int | None) -> str:
    return "for ever" if days is None else f"{days} day{'s' * (days != 1)}"


@jobs.job("Removing old data", "/retention/")
def prune() -> float | None:
    """Removes some of what has outlasted the policy."""
    erasure.revive()
    making.revive()
    deletions = [partial(deleting.delete_some, kind) for kind in deleting.ENDINGS]
    files = [old_files.delete_some, old_files.delete_some_uploads]
    tidying = [rest.discard_one_that_has_lapsed, housekeeping.tidy_some]
    chores: list[Callable[[], bool]] = [*tidying, *files, *deletions, thinning.thin_some]
    return 0 if any(portions.repeat(chore) for chore in chores) else None
