"""Erases one customer's inputs, replies and results. The tasks stay, as the record of what was paid for.

An unfinished task needs its input and its kept values, so it is erased once it has come to rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from django.db import transaction
from django.db.models import Count, F, Max, Q, QuerySet

from tasks_app.background import jobs
from tasks_app.common.errors import Invalid, Refused
from tasks_app.common.limits import MAX_ID_LENGTH, MAX_REASON_LENGTH, MIB
from tasks_app.common.text import folded, typed
from tasks_app.db import backend, sqlite
from tasks_app.models import Attempt, AuditEntry, Erasure, ErasureItem, SearchKey, Tag, Task, Token, clock
from tasks_app.rules.roles import Actor, Role
from tasks_app.tasks.orders import linked_ids
from tasks_app.tasks.transaction import open_transaction
from tasks_app.upkeep import batches, copies, forgetting

By = Erasure.By

MOST_VALUES = 1000
PREVIEW_LASTS = timedelta(hours=1)
LARGEST_REWRITTEN_WHILE_RUNNING = 100 * MIB  # nothing else can write meanwhile, so a larger file waits for a start
_LOOK_AGAIN = 10  # seconds


@dataclass(frozen=True)
class Extent:
    tasks: int
    unfinished: int
    erased_before: int


def preview(actor: Actor, by: str, values: Sequence[str], *, with_notes: bool = False) -> Erasure:
    """Stores a request to erase, which does nothing until it is started.

    Each value must name a task, since a misspelt one would leave a customer's data in place unnoticed.
    """
    actor.require(Role.ADMIN)
    cleaned = [typed("values", value, MAX_ID_LENGTH) for value in values]
    values = list(dict.fromkeys(value for value in cleaned if value))
    if not 0 < len(values) <= MOST_VALUES:
        raise Invalid({"values": f"must have 1 to {MOST_VALUES:,} lines"})
    if unknown := _unknown(by, values):
        more = f" and {len(unknown) - 5} more" if unknown[5:] else ""
        listed = ", ".join(f"“{value}”" for value in unknown[:5])
        raise Invalid({"values": f"no task has the {by} {listed}{more}"})
    newest = Task.objects.aggregate(newest=Max("pk"))["newest"]
    return Erasure.objects.create(by=by, values=values, with_notes=with_notes, through=newest, created_by=actor.name)


def _unknown(by: str, values: Sequence[str]) -> list[str]:
    if by == By.TAG:
        known = set(map(folded, _tags_among(values)))
        return [value for value in values if folded(value) not in known]
    return [value for value in values if not _named(by, [value]).exists()]


def _tags_among(values: Sequence[str]) -> list[str]:
    wanted = set(map(folded, values))
    return [name for name in Tag.objects.values_list("name", flat=True).distinct() if folded(name) in wanted]


def chosen(erasure: Erasure) -> QuerySet[Task]:
    return _named(erasure.by, erasure.values).filter(pk__lte=erasure.through)


def _named(by: str, values: Sequence[str]) -> QuerySet[Task]:
    """Returns the tasks that have one of these values, whole and in any letter case.

    A resubmit keeps the reference, the tags and the token, but not the ids, so an id names its linked tasks too.
    """
    wanted = {folded(value) for value in values}
    if by == By.TAG:
        return Task.objects.filter(pk__in=Tag.objects.filter(name__in=_tags_among(values)).values("task_id"))
    if by == By.TOKEN:
        tokens = list(Token.objects.filter(folded_name__in=wanted))
        return Task.objects.filter(Q(owner__in=tokens) | Q(created_by__in=[token.actor.name for token in tokens]))
    found = Task.objects.filter(pk__in=SearchKey.objects.filter(text__in=wanted).values("task_id"))
    if by == By.REFERENCE:
        spellings = found.values_list("reference", flat=True).distinct()
        return found.filter(reference__in=[text for text in spellings if folded(text) in wanted])
    ids = Attempt.objects.filter(task__in=found).values_list("task_id", "task__uid", "provider_task_id")
    named = {pk for pk, *known_as in ids if wanted & set(map(folded, known_as))}
    return Task.objects.filter(pk__in={linked for pk in named for linked in linked_ids(pk)})


def extent(erasure: Erasure) -> Extent:
    counts = chosen(erasure).aggregate(
        tasks=Count("*"), unfinished=Count("pk", filter=~batches.at_rest()), erased_before=Count("erased_at")
    )
    return Extent(**counts)


def start(actor: Actor, erasure: Erasure, reason: str) -> None:
    """Starts a previewed erasure in the background. A second click does nothing."""
    actor.require(Role.ADMIN)
    if not (reason := typed("reason", reason, MAX_REASON_LENGTH)):
        raise Invalid({"reason": "is needed for the audit log"})
    count, now = chosen(erasure).count(), clock.now()
    with transaction.atomic():
        unstarted = Erasure.objects.filter(pk=erasure.pk, started_at=None)
        if not unstarted.update(started_at=now, started_by=actor.name, reason=reason):
            return
        if erasure.created_at < now - PREVIEW_LASTS:
            raise Refused("stale_preview", "This preview is over an hour old. Make a new one.")
        notes = ", with their notes" if erasure.with_notes else ""
        AuditEntry.record(actor, "erasure.started", _subject(erasure), f"{count} by {erasure.by}{notes}. {reason}")
        jobs.enqueue(work, erasure.pk)


def _subject(erasure: Erasure) -> str:
    return f"erasure {erasure.pk}"


def _unfinished_ids() -> list[int]:
    return list(Erasure.objects.filter(started_at__isnull=False, ended_at=None).values_list("pk", flat=True))


def failing_ids() -> list[int]:
    """The erasures whose job was given up, and has not worked since."""
    return [pk for pk in _unfinished_ids() if work.was_given_up(pk)]


def revive() -> None:
    """Enqueues again each erasure whose job was given up, since a request to erase must be met in the end."""
    for pk in _unfinished_ids():
        if not work.is_under_way(pk):
            jobs.enqueue(work, pk)


@jobs.job("Erasure {0}", "/erasures/{0}/")
def work(erasure_id: int) -> float | None:
    """Takes an erasure a step further: lists its tasks, erases those at rest, and scrubs the database's files."""
    running = Erasure.objects.filter(pk=erasure_id, started_at__isnull=False, ended_at=None)
    if (erasure := running.first()) is None:
        return None
    if batches.repeat(partial(_list_some, erasure)) or batches.repeat(partial(_erase_some, erasure)):
        return 0
    erasure.refresh_from_db()
    waiting = erasure.items.exists()
    # A rewrite holds the poller up, so it is done after the first pass and at the end, and not for each late task.
    is_between = waiting and erasure.scrubbed > 0
    needs_scrubbing = erasure.scrubbed < erasure.erased and not is_between
    if needs_scrubbing and not _scrub(erasure):
        return _LOOK_AGAIN
    if waiting:
        return _LOOK_AGAIN
    with transaction.atomic():
        if running.update(ended_at=clock.now()):
            asker = Actor(erasure.started_by, Role.ADMIN)
            AuditEntry.record(asker, "erasure.finished", _subject(erasure), f"{erasure.erased} erased.")
    return None


def _list_some(erasure: Erasure) -> bool:
    """Notes the next batch of tasks to erase. Returns False once all are noted."""
    if erasure.listed_through >= erasure.through:
        return False
    unlisted = chosen(erasure).filter(pk__gt=erasure.listed_through).order_by("pk")
    ids = list(unlisted.values_list("pk", flat=True)[: batches.ROWS])
    erasure.listed_through = ids[-1] if len(ids) == batches.ROWS else erasure.through
    with transaction.atomic():
        _add_items(erasure, ids)
        erasure.save(update_fields=["listed_through"])
    return True


def _add_items(erasure: Erasure, ids: Sequence[int]) -> None:
    ErasureItem.objects.bulk_create([ErasureItem(erasure=erasure, task_id=pk) for pk in ids], ignore_conflicts=True)


def _erase_some(erasure: Erasure) -> bool:
    """Erases the next batch of noted tasks that are at rest. Returns False if there are none."""
    ready = Task.objects.filter(batches.at_rest(), erasure_items__erasure=erasure)
    seen = batches.light(ready.order_by("erasure_items__task_id"))
    if not seen:
        return False
    with open_transaction({task.provider_id for task in seen}) as tx:
        tasks = tx.load(ready.filter(pk__in=[task.pk for task in seen]))
        copies.erase(tasks, with_notes=erasure.with_notes)
        for task in tasks:
            forgetting.erase(tx, task)
        erasure.items.filter(task__in=tasks).delete()
        # A resubmit hands the input on, even after the preview, or when someone other than the token asked for it.
        handed_to = [task.resubmitted_as_id for task in tasks if task.resubmitted_as_id]
        successors = Task.objects.filter(pk__in=handed_to, erased_at=None)
        _add_items(erasure, [successor.pk for successor in successors.only("pk") if successor not in tasks])
        Erasure.objects.filter(pk=erasure.pk).update(erased=F("erased") + len(tasks))
    return True


def _scrub(erasure: Erasure) -> bool:
    """Removes what is left of erased tasks in bulk runs and in SQLite's files. Returns False to be tried again."""
    copies.erase_from_bulk_runs()
    row = Erasure.objects.filter(pk=erasure.pk)
    if backend().is_file:
        if erasure.rewritten < erasure.erased and sqlite.file_size() <= LARGEST_REWRITTEN_WHILE_RUNNING:
            sqlite.rewrite_file()
            row.update(rewritten=erasure.erased)
        if not sqlite.empty_log():
            return False
    row.update(scrubbed=erasure.erased)
    return True


def awaiting_compaction() -> QuerySet[Erasure]:
    """Returns the erasures of which fragments may be left in SQLite's file, since it was too large to rewrite."""
    unrewritten = Erasure.objects.filter(rewritten__lt=F("scrubbed"))
    return unrewritten if backend().is_file else unrewritten.none()


def compact() -> None:
    """Rewrites SQLite's file, whatever its size. Longwatch must be stopped."""
    sqlite.rewrite_file()
    Erasure.objects.update(rewritten=F("erased"))
    sqlite.empty_log()
