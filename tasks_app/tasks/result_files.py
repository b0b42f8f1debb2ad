"""The files of a task's result, as rows: planned when the job ends, and flagged when they cannot be kept.

`files.keeping` makes the downloads.
"""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain

from django.db.models import Q

from tasks_app.background import jobs
from tasks_app.common import mediatypes
from tasks_app.common.jsontext import texts_in
from tasks_app.models import Attempt, FileState, Payload, ResultFile, Task
from tasks_app.providers.account import Account
from tasks_app.providers.files import Access, FoundFile, Source, files_of_error, files_of_result, inline_file, may_fetch
from tasks_app.providers.replies import ParsedReply
from tasks_app.rules.statuses import Flag, Outcome, Status
from tasks_app.storage import blobs
from tasks_app.tasks.transaction import TaskTransaction

_LONGEST_WAIT_FOR_A_TURN = timedelta(seconds=60)
# For a file that competes with submits for the provider's limits, or whose link is short-lived.
_LONGEST_WAIT_IF_URGENT, _SHORT_LIFE = timedelta(seconds=3), timedelta(minutes=10)
_UNSAVED = (FileState.PENDING, FileState.FAILED)


@dataclass(frozen=True)
class Earlier:
    """The result or the error that a task had before a further read gave the same ending."""

    payload_id: uuid.UUID | None
    was_partial: bool = False

    @property
    def payload(self) -> Payload | None:
        return Payload.objects.filter(pk=self.payload_id).first() if self.payload_id else None


def plan(tx: TaskTransaction, task: Task, parsed: ParsedReply, at: datetime, *, earlier: Earlier | None) -> None:
    """Has the files of an ending kept. `earlier` is what the task had of this same ending, if it is a repeated one."""
    account = tx.account_of(task)
    definition, scope = account.definition, account.scope(task)
    is_a_success = parsed.outcome is Outcome.SUCCEEDED
    if not is_a_success:
        found = files_of_error(definition, parsed.error, scope, at)
    elif parsed.reply and parsed.reply.is_file:
        found = [FoundFile(Source.FETCH, content_type=parsed.result["content_type"])]
    else:
        found = files_of_result(definition, parsed.result, scope, at)
    if is_a_success and earlier is None and (found or definition.files.error_links):
        drop(task)  # those of an ending that was taken back, which must not pass for the result
    if not found:
        return
    rows = list(ResultFile.objects.of_attempt(task.pk, task.attempt))
    if rows or earlier is None:
        is_now_whole = earlier is not None and earlier.was_partial and not parsed.is_partial
        _merge(tx, task, rows, found, are_the_same_files=earlier is not None and not is_now_whole)
    # Files that were there before, and have no rows, came before the definition kept them.
    elif found[0].source is not Source.FETCH and not _files_in(account, task, task.status, earlier.payload):
        _merge(tx, task, rows, found, are_the_same_files=False)


def find_inline(account: Account, task: Task, row: ResultFile) -> FoundFile | None:
    """Finds a row's data: URI in what its attempt stored, though the task or the definition may have moved on."""
    attempt = task if row.attempt == task.attempt else Attempt.objects.get(task=task, number=row.attempt)
    key = attempt.result_id or attempt.error_id
    if key is None or (payload := Payload.objects.filter(pk=key).first()) is None:
        return None
    named = _files_in(account, task, attempt.status, payload)
    as_written = filter(None, map(inline_file, texts_in(payload.value)))
    return next((it for it in chain(named[row.position :], named, as_written) if it.address == row.url), None)


def _files_in(account: Account, task: Task, status: str, payload: Payload | None) -> list[FoundFile]:
    if payload is None:
        return []
    find = files_of_result if status == Status.SUCCEEDED else files_of_error
    return find(account.definition, payload.value, account.scope(task), task.ended_at or task.changed_at)


def try_again(tx: TaskTransaction, task: Task) -> None:
    """Starts the failed files afresh, under the definition as it is now."""
    rows = ResultFile.objects.of_attempt(task.pk, task.attempt)
    if rows.filter(source=Source.NONE).delete()[0]:  # the definition may have been corrected since
        payload = task.result if task.status == Status.SUCCEEDED else task.error
        found = _files_in(tx.account_of(task), task, task.status, payload)
        _merge(tx, task, list(rows), found, are_the_same_files=True)
    failed = rows.filter(state=FileState.FAILED).exclude(source=Source.NONE)
    failed.filter(lease="").update(due_at=tx.now)
    failed.update(state=FileState.PENDING, tries=0)
    follow_files(tx, task)


def follow_files(tx: TaskTransaction, task: Task) -> None:
    """Sets the task's flag by the state of its files, and tells its watchers."""
    has_failed = ResultFile.objects.of_attempt(task.pk, task.attempt).filter(state=FileState.FAILED).exists()
    task.set_flag(Flag.FILE_NOT_KEPT, has_failed)
    tx.announce(task)


def note_kept(tx: TaskTransaction, task: Task) -> None:
    follow_files(tx, task)
    if not ResultFile.objects.of_attempt(task.pk, task.attempt).filter(state__in=_UNSAVED).exists():
        tx.event(task, "files_kept")


def drop(task: Task) -> None:
    """Deletes the present attempt's files, which have turned out not to be its result's."""
    if ResultFile.objects.of_attempt(task.pk, task.attempt).delete()[0]:
        task.set_flag(Flag.FILE_NOT_KEPT, False)
        jobs.enqueue(blobs.sweep)


def are_piling_up(provider_id: int, now: datetime) -> bool:
    """Whether a file has long been waiting for its turn, or for room. More results would only be lost then."""

    def has_waited(time: timedelta) -> Q:
        has_had_no_try = Q(lease="", tries=0) | ~Q(shortage="")
        return Q(due_at__lt=now - time) | Q(has_had_no_try, created_at__lt=now - time)

    is_urgent = Q(uses_key=True) | Q(link_expires_at__lt=now + _SHORT_LIFE)
    planned = ResultFile.objects.filter(provider_id=provider_id, due_at__isnull=False, state=FileState.PENDING)
    return planned.filter(
        has_waited(_LONGEST_WAIT_FOR_A_TURN) | (is_urgent & has_waited(_LONGEST_WAIT_IF_URGENT))
    ).exists()


def _merge(
    tx: TaskTransaction, task: Task, rows: Sequence[ResultFile], found: Sequence[FoundFile], *, are_the_same_files: bool
) -> None:
    """Gives the files that are not kept their new links, and adds a row for each file that is new."""
    new_rows: list[ResultFile] = []
    number = max((row.number for row in rows), default=-1) + 1
    matched = _rows_for(found, rows, by_place=are_the_same_files)
    for position, (file, row) in enumerate(zip(found, matched, strict=True)):
        if row is None:
            new_rows.append(_new_row(tx, task, file, position, number + len(new_rows)))
        elif row.state in _UNSAVED and row.url != file.address:
            _give_new_link(tx, task, row, file)
    ResultFile.objects.bulk_create(new_rows)
    task.set_flag(Flag.FILE_NOT_KEPT, any(row.state == FileState.FAILED for row in (*rows, *new_rows)))


def _rows_for(found: Sequence[FoundFile], rows: Sequence[ResultFile], *, by_place: bool) -> list[ResultFile | None]:
    """Finds the row of each file. A renewed link may differ in its query alone, or in everything but its place."""
    matched: list[ResultFile | None] = [None] * len(found)
    left = {row.number: row for row in rows}
    for mark in (_whole, _without_query, _place) if by_place else (_whole, _without_query):
        candidates = {mark(row.url, row.position, row.source): row for row in reversed(left.values())}
        for position, file in enumerate(found):
            if matched[position] is None and (row := candidates.pop(mark(file.address, position, file.source), None)):
                matched[position] = left.pop(row.number)
    return matched


def _whole(link: str, position: int, source: str) -> object:
    return link or (position, source)


def _without_query(link: str, position: int, source: str) -> object:
    return link.partition("?")[0] or (position, source)


def _place(link: str, position: int, source: str) -> object:
    return position, source


def _new_row(tx: TaskTransaction, task: Task, file: FoundFile, position: int, number: int) -> ResultFile:
    name = mediatypes.plain_name(file.name) or f"{task.uid}-{number}"
    row = ResultFile(
        task_id=task.pk,
        provider_id=task.provider_id,
        attempt=task.attempt,
        number=number,
        position=position,
        created_at=tx.now,
        source=file.source,
        name=mediatypes.with_extension(name, file.content_type),
        content_type=file.content_type,
        uses_key=file.source is Source.FETCH,
        due_at=tx.now,
    )
    if file.source is Source.NONE:
        row.state, row.problem, row.due_at = FileState.FAILED, file.text, None
    elif file.address:
        _set_link(tx, task, row, file)
    return row


def _give_new_link(tx: TaskTransaction, task: Task, row: ResultFile, file: FoundFile) -> None:
    _set_link(tx, task, row, file)
    row.save(update_fields=["url", "link_expires_at", "uses_key"])
    ResultFile.objects.filter(pk=row.pk, due_at=None).update(due_at=tx.now)  # one more try, if it had been given up


def _set_link(tx: TaskTransaction, task: Task, row: ResultFile, file: FoundFile) -> None:
    row.url, row.link_expires_at = file.address, file.expires_at
    row.uses_key = may_fetch(tx.account_of(task).definition, file.address) is Access.WITH_KEY
