"""Erases one customer's inputs, replies, results and files. The tasks stay, as the record of what was paid for.

An unfinished task needs its input and its kept values, so it is erased once it has ended. Follow-up reads
stop then, since whatever they brought would only be erased.
"""

import bisect
import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from django.db import transaction
from django.db.models import Count, F, Max, QuerySet

from tasks_app.background import jobs
from tasks_app.common.errors import Invalid, Refused
from tasks_app.common.limits import MAX_ID_LENGTH, MAX_REASON_LENGTH, MIB
from tasks_app.common.long_ids import with_ids_shortened
from tasks_app.common.stamps import require_unchanged
from tasks_app.common.text import typed
from tasks_app.db import backend, postgresql_files, sqlite, wal
from tasks_app.db.postgresql_files import Rewrite
from tasks_app.models import AuditEntry, Erasure, ErasureItem, Paste, Task, clock
from tasks_app.rules.roles import Actor, Role
from tasks_app.rules.statuses import TERMINAL
from tasks_app.tasks.transaction import open_transaction
from tasks_app.upkeep import copies, erased_files, forgetting, portions, selection
from tasks_app.upkeep.selection import Selection

MOST_VALUES = 1000
PREVIEW_LASTS = timedelta(hours=1)
LARGEST_REWRITTEN_WHILE_RUNNING = 100 * MIB  # of SQLite's file or a PostgreSQL table, which is locked meanwhile
_LOOK_AGAIN = 10  # seconds
_OUR_TABLES = f"{Task._meta.app_label}_"
_WHY_NOT_REWRITTEN = {
    Rewrite.IN_USE: "an older transaction, such as a backup's or a standby's, still needs the old rows",
    Rewrite.NOT_PERMITTED: "Longwatch's role does not own the database. Make it the owner",
}


@dataclass(frozen=True)
class Extent:
    tasks: int
    unfinished: int
    erased_before: int
    result_files: int
    uploads: int
    shared_uploads: int  # which stay, since other tasks name them too


def preview(actor: Actor, by: str, values: Sequence[str], *, with_notes: bool = False) -> Erasure:
    """Stores a request to erase, which does nothing until it is started.

    Each value must name a task, since a misspelt one would leave a customer's data in place unnoticed.
    """
    actor.require(Role.ADMIN)
    cleaned = [typed("values", value, MAX_ID_LENGTH) for value in values]
    values = list(dict.fromkeys(value for value in cleaned if value))
    if not 0 < len(values) <= MOST_VALUES:
        raise Invalid({"values": f"must have 1 to {MOST_VALUES:,} lines"})
    if batch := selection.batch_with_unsent_rows(by, values):
        fault = f"the batch {batch.uid} has rows with this {by} that are no tasks yet. Send or discard its rest first"
        raise Invalid({"values": fault})
    if unknown := selection.unknown(by, values):
        more = f" and {len(unknown) - 5} more" if unknown[5:] else ""
        listed = ", ".join(f"“{with_ids_shortened(value)}”" for value in unknown[:5])
        raise Invalid({"values": f"no task has the {by} {listed}{more}"})
    newest = Task.objects.aggregate(newest=Max("pk"))["newest"]
    return Erasure.objects.create(by=by, values=values, with_notes=with_notes, through=newest, created_by=actor.name)


def extent(chosen: Selection) -> Extent:
    counts = chosen.tasks.aggregate(
        tasks=Count("*"), unfinished=Count("pk", filter=~portions.ended_as(TERMINAL)), erased_before=Count("erased_at")
    )
    uploads, shared = erased_files.uploads_of(chosen.tasks)
    result_files = erased_files.of_results(chosen.tasks).count()
    return Extent(**counts, result_files=result_files, uploads=uploads, shared_uploads=shared)


def start(actor: Actor, erasure: Erasure, reason: str, shown: str | None = None) -> bool:
    """Starts erasing the tasks that the preview showed, in the background. Returns False if it had been started.

    `shown` is the stamp of their selection. Their ids are stored, so nothing that happens later changes the choice.
    """
    actor.require(Role.ADMIN)
    if not (reason := typed("reason", reason, MAX_REASON_LENGTH)):
        raise Invalid({"reason": "is needed for the audit log"})
    chosen, now = Selection.of(erasure), clock.now()
    started = {"started_at": now, "started_by": actor.name, "reason": reason, "task_ids": json.dumps(chosen.ids)}
    with transaction.atomic():
        if not Erasure.objects.filter(pk=erasure.pk, started_at=None).update(**started):
            return False
        if has_lapsed(erasure):
            raise Refused("stale_preview", "This preview is over an hour old. Make a new one.")
        require_unchanged(shown, chosen.stamp, "The list of tasks")
        notes = ", with their notes" if erasure.with_notes else ""
        detail = f"{len(chosen.ids)} by {erasure.by}{notes}. {reason}"
        AuditEntry.record(actor, "erasure.started", _subject(erasure), detail)
        Paste.objects.all().delete()  # any of them may be this customer's e-mail
        jobs.enqueue(work, erasure.pk)
    return True


def has_lapsed(erasure: Erasure) -> bool:
    return erasure.created_at < clock.now() - PREVIEW_LASTS


def left_to_erase(erasure: Erasure) -> int:
    """Counts the tasks that a started erasure has before it, with those that its job has yet to note."""
    is_noting = not erasure.erased and not erasure.ended_at
    ids = json.loads(erasure.task_ids or "[]") if is_noting else []
    return erasure.items.count() + sum(pk > erasure.listed_through for pk in ids)


def awaited(erasure: Erasure) -> QuerySet[Task]:
    """Returns the tasks whose end a started erasure waits for."""
    return Task.objects.filter(erasure_items__erasure=erasure).exclude(portions.ended_as(TERMINAL))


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
    """Takes an erasure a step further: lists its tasks, erases the ended ones, and removes what they have left."""
    running = Erasure.objects.filter(pk=erasure_id, started_at__isnull=False, ended_at=None)
    if (erasure := running.defer("task_ids").first()) is None:
        return None
    if _list_tasks(erasure) or portions.repeat(partial(_erase_some, erasure)):
        return 0
    erasure.refresh_from_db()
    waiting = erasure.items.exists()
    # A rewrite holds the poller up, so it is done after the first pass and at the end, and not for each late task.
    is_between = waiting and erasure.scrubbed > 0
    needs_scrubbing = erasure.scrubbed < erasure.erased and not is_between
    if needs_scrubbing and not _scrub(erasure):
        return _LOOK_AGAIN
    if erased_files.delete_bytes():
        return 0
    if waiting or erased_files.left_in_the_storage():
        return _LOOK_AGAIN
    with transaction.atomic():
        if running.update(ended_at=clock.now()):
            asker = Actor(erasure.started_by, Role.ADMIN)
            later = f", {erasure.followed} of them resubmitted after the start" if erasure.followed else ""
            is_rewritten = not awaiting_compaction().filter(pk=erasure_id).exists()
            rest = "" if is_rewritten else " The database's files are still to be rewritten."
            AuditEntry.record(asker, "erasure.finished", _subject(erasure), f"{erasure.erased} erased{later}.{rest}")
    return None


def _list_tasks(erasure: Erasure) -> bool:
    """Notes the tasks to erase, for a few seconds. Returns whether there are more."""
    if erasure.erased:  # which begins only once all are noted
        return False
    # One that 0.1.0 started has no ids.
    ids = json.loads(erasure.task_ids) if erasure.task_ids else Selection.of(erasure).ids
    return portions.repeat(partial(_list_some, erasure, ids))


def _list_some(erasure: Erasure, ids: Sequence[int]) -> bool:
    first = bisect.bisect_right(ids, erasure.listed_through)
    if not (portion := ids[first : first + portions.ROWS]):
        return False
    erasure.listed_through = portion[-1]
    with transaction.atomic():
        _add_items(erasure, list(Task.objects.filter(pk__in=portion).values_list("pk", flat=True)))
        erasure.save(update_fields=["listed_through"])
    return portion[-1] < ids[-1]


def _add_items(erasure: Erasure, ids: Sequence[int]) -> None:
    ErasureItem.objects.bulk_create([ErasureItem(erasure=erasure, task_id=pk) for pk in ids], ignore_conflicts=True)


def _erase_some(erasure: Erasure) -> bool:
    """Erases the next portion of noted tasks that have ended. Returns False if there are none."""
    ready = Task.objects.filter(
        portions.ended_as(TERMINAL), portions.no_call_in_flight(), erasure_items__erasure=erasure
    )
    seen = portions.light(ready.order_by("erasure_items__task_id"))
    if not seen:
        return False
    with open_transaction({task.provider_id for task in seen}) as tx:
        tasks = tx.load(ready.filter(pk__in=[task.pk for task in seen]))
        copies.erase(tasks, with_notes=erasure.with_notes)
        for task in tasks:
            forgetting.erase(tx, task)
        erasure.items.filter(task__in=tasks).delete()
        # A resubmit since the start has handed the input on. The preview says that such a task is erased too.
        handed_to = [task.resubmitted_as_id for task in tasks if task.resubmitted_as_id]
        unlisted = Task.objects.filter(pk__in=handed_to, erased_at=None).exclude(erasure_items__erasure=erasure)
        successors = [successor.pk for successor in unlisted.only("pk") if successor not in tasks]
        _add_items(erasure, successors)
        counts = {"erased": F("erased") + len(tasks), "followed": F("followed") + len(successors)}
        Erasure.objects.filter(pk=erasure.pk).update(**counts)
    return True


def _scrub(erasure: Erasure) -> bool:
    """Removes what is left of erased tasks in bulk runs and in the database's files. Returns False to try again."""
    copies.erase_from_bulk_runs()
    can_rewrite = erasure.rewritten < erasure.erased and _largest_part() <= LARGEST_REWRITTEN_WHILE_RUNNING
    if can_rewrite and _rewrite(while_running=True) is Rewrite.IN_USE:
        return False
    if backend().is_file and not wal.empty_log():
        return False
    Erasure.objects.filter(pk=erasure.pk).update(scrubbed=erasure.erased)
    return True


def _largest_part() -> int:
    return backend().size() if backend().is_file else postgresql_files.largest_table(_OUR_TABLES)


def _rewrite(*, while_running: bool) -> Rewrite:
    """Writes the database's files anew, which serves every erasure as far as it has come by now."""
    reached = list(Erasure.objects.filter(rewritten__lt=F("erased")).values_list("pk", "erased"))
    copies.erase_from_bulk_runs()
    if backend().is_file:
        sqlite.rewrite_file()
        if not while_running and not wal.empty_log():  # while it runs, `_scrub` waits for that
            return Rewrite.IN_USE
    elif (outcome := postgresql_files.rewrite(_OUR_TABLES, while_running=while_running)) is not Rewrite.DONE:
        return outcome
    for pk, erased in reached:
        Erasure.objects.filter(pk=pk, rewritten__lt=erased).update(rewritten=erased)
    return Rewrite.DONE


def awaiting_compaction() -> QuerySet[Erasure]:
    """Returns the erasures whose data may be left in the database's files, which could not be rewritten then."""
    return Erasure.objects.filter(rewritten__lt=F("scrubbed"))


def compact() -> None:
    """Rewrites the database's files, whatever their size. Longwatch must be stopped."""
    if (outcome := _rewrite(while_running=False)) is not Rewrite.DONE:
        cause = _WHY_NOT_REWRITTEN.get(outcome, "the server's statement_timeout ended the rewrite")
        raise Refused("not_rewritten", f"The database was not rewritten, because {cause}")
