"""Keeping the files of results: which download goes next, and what follows from how it went."""

import logging
import secrets
import threading
from collections import Counter
from datetime import datetime, timedelta

from django.db.models import BooleanField, ExpressionWrapper, F, Q, QuerySet

from tasks_app.background import jobs
from tasks_app.background.leases import LEASE_SECONDS, renewing
from tasks_app.common import mediatypes
from tasks_app.common.durations import after
from tasks_app.common.errors import NoRoom, NotFound, Shortage, TooLarge
from tasks_app.files.downloads import DownloadFailed, Label, Remedy, download
from tasks_app.models import DATABASE_TROUBLE, Blob, FileState, Provider, ResultFile, Task, clock
from tasks_app.providers.account import account_of, definition_of
from tasks_app.providers.files import Source
from tasks_app.rules.roles import DOWNLOADER
from tasks_app.rules.statuses import ANSWERS, Cause
from tasks_app.storage import blobs, room
from tasks_app.storage.names import Origin
from tasks_app.tasks import result_files
from tasks_app.tasks.action_calls import ActionCalls
from tasks_app.tasks.transaction import locked

logger = logging.getLogger("longwatch")

MOST_AT_ONCE = 16  # in one downloader
_MOST_OF_ONE_PROVIDER = 8
_MOST_UNDER_A_RATE_LIMIT = 4  # with its key, since a person's call waits in line behind them

# The waits double from a second. The flag comes after a quarter of a minute, and the tries go on behind it.
TRIES_TO_FLAG = 5
_MOST_TRIES = {Remedy.NONE: 0, Remedy.NEW_LINK: 10, Remedy.TIME: 36}  # at once; 9 minutes; a day
_LONGEST_WAIT = 3600
_LONGEST_WAIT_FOR_A_READ = timedelta(days=1)
# For a file that is only ever asked to wait.
_FLAG_A_WAIT_AFTER, _LONGEST_PATIENCE = timedelta(minutes=10), timedelta(days=7)
_WAIT_ONCE_OVERDUE = 30
_WAIT_FOR_ROOM = 10
# These go last, or the tries at files that are gone would take the turns of those that can still be saved.
_KEEPS_FAILING = ExpressionWrapper(Q(tries__gte=3), BooleanField())


def claim() -> ResultFile | None:
    """Leases the due file whose link expires soonest, among the providers that may have another download."""
    clock.synchronise()
    due = ResultFile.objects.due()
    if not due.exists():
        return None
    try:
        room.Space.now().require(0)
    except NoRoom as no_room:
        _wait_for_room(due, no_room)
        return None
    ready = due.exclude(_at_its_limit()).order_by(_KEEPS_FAILING.asc(), F("link_expires_at").asc(nulls_last=True), "pk")
    while file := ready.first():
        unchanged = ResultFile.objects.filter(pk=file.pk, due_at=file.due_at)
        # The try is counted now, so that a file which kills its process is given up too.
        file.lease, file.tries = secrets.token_hex(8), file.tries + 1
        if unchanged.update(lease=file.lease, tries=file.tries, due_at=after(clock.now(), LEASE_SECONDS)):
            return file
    return None


def _at_its_limit() -> Q:
    under_way = list(
        ResultFile.objects.filter(due_at__gt=clock.now()).exclude(lease="").values_list("provider_id", "uses_key")
    )
    of_each = Counter(provider_id for provider_id, _ in under_way)
    keyed = Counter(provider_id for provider_id, uses_key in under_way if uses_key)
    busy = [pk for pk, count in of_each.items() if count >= _MOST_OF_ONE_PROVIDER]
    busy_with_key = [
        provider.pk
        for provider in Provider.objects.filter(pk__in=keyed)
        if keyed[provider.pk] >= _most_with_key(provider)
    ]
    return Q(provider_id__in=busy) | Q(provider_id__in=busy_with_key, uses_key=True)


def _most_with_key(provider: Provider) -> int:
    definition = definition_of(provider)
    half = max(definition.max_concurrency // 2, 1)  # so that reads keep the rest
    return min(half, _MOST_UNDER_A_RATE_LIMIT) if definition.requests_per_minute else half


def keep(file: ResultFile) -> None:
    """Makes one try at a claimed file, and stores what came of it."""
    held = ResultFile.objects.filter(pk=file.pk, lease=file.lease)
    leased, unwanted = held.exclude(state=FileState.DELETED), threading.Event()

    def renew(until: datetime) -> None:
        if not leased.update(due_at=until):
            unwanted.set()
            held.update(due_at=until)  # an erasure waits for this lease, since we still hold bytes

    task = Task.objects.select_related("provider__state").filter(pk=file.task_id).first()
    if task is None:
        return
    try:
        with renewing(renew):
            _try(task, file, leased, unwanted)
    except (NotFound, blobs.Unwanted):  # the task has been deleted or erased meanwhile
        pass


def _try(task: Task, file: ResultFile, leased: QuerySet[ResultFile], unwanted: threading.Event) -> None:
    try:
        if file.tries > 2 * max(_MOST_TRIES.values()):
            raise DownloadFailed("each try was cut short by a stop of Longwatch", Remedy.NONE)
        blob, label = _store_by_a_live_link(task, file, leased, unwanted)
    except NoRoom as no_room:
        leased.update(tries=file.tries - 1, size=no_room.size or None)
        _wait_for_room(leased, no_room)
    except TooLarge as too_large:
        _note_failure(task, file, leased, DownloadFailed(f"it is too large. {too_large.message[:-1]}", Remedy.NONE))
    except DownloadFailed as failure:
        _note_failure(task, file, leased, failure)
    except (NotFound, blobs.Unwanted, *DATABASE_TROUBLE):
        raise
    except Exception:
        logger.exception("download_crashed", extra={"fields": {"task": task.uid, "file": file.number}})
        _note_failure(task, file, leased, DownloadFailed("a fault in Longwatch, which its log describes", Remedy.TIME))
    else:
        _note_kept(task, file, leased, blob, label)


def _store_by_a_live_link(
    task: Task, file: ResultFile, leased: QuerySet[ResultFile], unwanted: threading.Event
) -> tuple[Blob, Label]:
    """Follows a new link at once, since it too could be dead by the next try."""
    started_at = clock.now()
    try:
        return _store(task, file, unwanted)
    except DownloadFailed as failure:
        is_unanswered = _could_use_a_new_link(task, file, failure) and not _read_afresh(task, started_at)
        if failure.remedy is not Remedy.NEW_LINK:
            raise
        if (renewed := leased.exclude(url=file.url).first()) is None:
            if is_unanswered:
                failure.remedy = Remedy.ANSWERED_READ
            raise
    return _store(task, renewed, unwanted)


def _store(task: Task, file: ResultFile, unwanted: threading.Event) -> tuple[Blob, Label]:
    origin = Origin.of(task, file)
    if file.shortage == Shortage.STORAGE:  # or the whole file would be downloaded at each look
        blobs.require_working_storage()
    if stray := blobs.take_stray(origin):
        return stray, Label()
    room.Space.now().require(file.size or 0)  # as an earlier try found it
    with blobs.BlobWriter(origin, unwanted) as writer:
        label = download(account_of(task.provider), task, file, writer)
        return writer.store(), label


def _could_use_a_new_link(task: Task, file: ResultFile, failure: DownloadFailed) -> bool:
    if file.source != Source.LINK or file.attempt != task.attempt:
        return False
    is_about_to_be_flagged = failure.remedy is Remedy.TIME and file.tries == TRIES_TO_FLAG - 1
    return failure.remedy is Remedy.NEW_LINK or is_about_to_be_flagged


def _read_afresh(seen: Task, since: datetime) -> bool:
    """Reads the task, which gives its files their new links, unless that has just been done for another of them.

    Returns False if the provider may have new links and could not be asked for them.
    """
    task = Task.objects.select_related("provider__state", "profile_version").filter(pk=seen.pk).first()
    if task is None or not task.provider_task_id or task.erased_at or task.id_reused_at:
        return True
    if task.provider.state.reads_paused:
        return False
    if task.last_read_at and task.last_read_at > since:
        return not task.failed_reads
    fresh = ActionCalls(DOWNLOADER, task, account_of(task.provider), in_transaction=False).read_afresh(Cause.NEW_LINK)
    with locked(task) as (tx, current):
        fresh.record(tx, current)
    return fresh.outcome in ANSWERS


def _note_kept(seen: Task, file: ResultFile, leased: QuerySet[ResultFile], blob: Blob, label: Label) -> None:
    name = mediatypes.plain_name(label.name) or file.name
    content_type = mediatypes.of_file(name, label.content_type or file.content_type)
    if content_type == mediatypes.UNKNOWN and "." not in name:
        content_type = label.apparent_type
    with locked(seen) as (tx, task):
        blobs.settle(blob)
        is_still_wanted = leased.update(
            state=FileState.KEPT,
            name=mediatypes.with_extension(name, content_type),
            content_type=content_type,
            size=blob.size,
            sha256=blob.sha256,
            blob=blob,
            kept_at=tx.now,
            due_at=None,
            lease="",
            problem="",
            shortage="",
        )
        if not is_still_wanted:  # it may have been erased
            jobs.enqueue(blobs.sweep)
        elif task.attempt == file.attempt:
            result_files.note_kept(tx, task)


def _note_failure(seen: Task, file: ResultFile, leased: QuerySet[ResultFile], failure: DownloadFailed) -> None:
    with locked(seen) as (tx, task):
        if (current := leased.first()) is None:
            return
        tries, seconds = _tries_and_wait(current.tries, failure.remedy, tx.now - file.created_at)
        due_at = None if seconds is None else max(after(tx.now, seconds), failure.not_before or tx.now)
        has_failed = due_at is None or tries >= TRIES_TO_FLAG
        state = FileState.FAILED if has_failed else current.state
        leased.update(state=state, tries=tries, due_at=due_at, lease="", problem=failure.problem, shortage="")
        if state != current.state:
            tx.log("file_not_kept", task, "file_not_kept", file=file.number, problem=failure.problem)
            result_files.follow_files(tx, task)


def _tries_and_wait(tries: int, remedy: Remedy, age: timedelta) -> tuple[int, float | None]:
    """Says how many tries count after one that failed, and the seconds to the next. None gives the file up."""
    if remedy is Remedy.ANSWERED_READ:
        if age < _LONGEST_WAIT_FOR_A_READ:
            return min(tries, TRIES_TO_FLAG), min(max(2 ** (tries - 1), age.total_seconds() / 4), _LONGEST_WAIT)
        remedy = Remedy.NEW_LINK  # an old file may be on its first try, after a stop or at a person's wish
    if remedy is not Remedy.PATIENCE:
        return tries, min(2 ** (tries - 1), _LONGEST_WAIT) if tries < _MOST_TRIES[remedy] else None
    if age < _FLAG_A_WAIT_AFTER:
        return tries - 1, 0
    return min(tries, TRIES_TO_FLAG), _WAIT_ONCE_OVERDUE if age < _LONGEST_PATIENCE else None


def _wait_for_room(files: QuerySet[ResultFile], no_room: NoRoom) -> None:
    files.update(due_at=after(clock.now(), _WAIT_FOR_ROOM), lease="", shortage=no_room.shortage, problem=no_room.cause)
