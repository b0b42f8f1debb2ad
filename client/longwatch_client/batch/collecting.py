"""Following a file's tasks to their ends, and saving their files.

One long poll of the event feed covers them all, so a task costs calls only when something has happened to it.
"""

import asyncio
import time
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, replace
from http import HTTPStatus
from typing import Any

from longwatch_client import saving
from longwatch_client.api import Api, task_path
from longwatch_client.batch import results
from longwatch_client.batch.journal import Item, Journal, Submission
from longwatch_client.batch.results import Place, RowResult
from longwatch_client.errors import Refused
from longwatch_client.task import Outcome, Task
from longwatch_client.waiting import LONGEST_WAIT, Deadline, is_settled

_AT_ONCE = 4  # tasks that are being looked at or saved
# A doubt may clear with a change of status, so only the making of a task and the provider's new words are no news.
_NEWS = (
    "task.pending,task.queued,task.running,task.succeeded,task.failed,task.cancelled,task.expired,task.abandoned,"
    "task.flagged,task.unflagged,task.resubmitted,task.detached,task.files_kept"
)
_STARTS = ("task.queued", "task.running")
_BETWEEN_POLLS, _BETWEEN_LOOKS_AT_FILES = 0.2, 3.0  # seconds


@dataclass
class _Row:
    result: RowResult
    file_prefix: str
    deadline: Deadline
    is_settled: bool
    first_task_id: str | None  # from which Longwatch follows resubmits; None if it has been deleted
    awaits_files: bool = False


class Collector:
    def __init__(self, api: Api, journal: Journal, deadline: Deadline) -> None:
        self._api, self._journal, self._deadline = api, journal, deadline
        self._rows: dict[Place, _Row] = {}

    @property
    def results(self) -> list[RowResult]:
        return [row.result for row in self._rows.values()]

    async def collect(self, items: dict[str, Item]) -> None:
        """Returns once each row is settled, or past its deadline."""
        # Taken first, so that nothing can happen between the list and the feed.
        cursor = (await self._api.call("GET", "/events", params={"cursor": "now"}))["next"]
        listed: dict[Place, dict[str, Any]] = {}
        for submission in self._journal.submissions:
            if items.keys() & submission.row_ids:
                listed |= await self._first_tasks_of(submission)
        self._set_out_rows(items, listed)
        unchanged = {place: Task.from_api(task) for place, task in listed.items() if not task["resubmitted_as"]}
        await self._look_at([place for place, row in self._rows.items() if not row.is_settled], unchanged)

        files_seen_at = time.monotonic()
        while (seconds := self._seconds_left()) > 0:
            awaiting_files = {place for place, row in self._rows.items() if row.awaits_files}
            seconds = min(seconds, _BETWEEN_LOOKS_AT_FILES if awaiting_files else LONGEST_WAIT)
            params = {"cursor": cursor, "limit": 500, "omit_large": "true", "type": _NEWS}
            page = await self._api.long_poll("/events", params, seconds, self._deadline.timeout_at)
            cursor = page["next"]
            changed = {_place_of(event["task"]) for event in page["items"] if self._concerns_a_row(event)}
            # No event says that a file is kept while another of its task has failed.
            if time.monotonic() - files_seen_at >= _BETWEEN_LOOKS_AT_FILES:
                changed, files_seen_at = changed | awaiting_files, time.monotonic()
            await self._look_at(changed, {})
            await asyncio.sleep(_BETWEEN_POLLS)

    async def _first_tasks_of(self, submission: Submission) -> dict[Place, dict[str, Any]]:
        await self._require_batch(submission)
        newest_first = await self._api.all_of("/tasks", batch=str(submission.batch_id))
        return {_place_of(task): task for task in newest_first}

    async def _require_batch(self, submission: Submission) -> None:
        """Under another token or at another address, every task would seem to have been deleted."""
        try:
            await self._api.call("GET", f"/batches/{submission.batch_id}")
        except Refused as refusal:
            if refusal.http_status != HTTPStatus.NOT_FOUND:
                raise
            raise ValueError(
                f"These rows were submitted before, as batch {submission.batch_id}, which this token cannot find at"
                f" {self._api.url}. Use the same token and address. To pay for them again, give a new --round."
            ) from None

    def _set_out_rows(self, items: dict[str, Item], listed: dict[Place, dict[str, Any]]) -> None:
        places = {
            row_id: (str(submission.batch_id), batch_row)
            for submission in self._journal.submissions
            for batch_row, row_id in enumerate(submission.row_ids)
        }
        # Files are numbered in the order of submitting, which no edit of the file changes.
        file_numbers = {row_id: number for number, row_id in enumerate(places, 1)}
        before = results.collected_before(self._journal.folder)
        for number, (row_id, item) in enumerate(items.items(), 1):
            place, reference = places[row_id], item["reference"]
            result = before.get(place) or RowResult(number, reference, item["input"], *place)
            self._rows[place] = _Row(
                replace(result, row=number),
                file_prefix=f"{file_numbers[row_id]:04}-" + (f"{reference[:30]}-" if reference else ""),
                deadline=copy(self._deadline),
                is_settled=place in before,
                first_task_id=listed[place]["id"] if place in listed else None,
            )

    def _concerns_a_row(self, event: dict[str, Any]) -> bool:
        row = self._rows.get(_place_of(event["task"]))
        return row is not None and not (event["type"] in _STARTS and row.result.outcome == Outcome.RUNNING)

    def _seconds_left(self) -> float:
        return max((row.deadline.seconds_left for row in self._rows.values() if not row.is_settled), default=0)

    async def _look_at(self, places: Iterable[Place], known: dict[Place, Task]) -> None:
        remaining = iter(places)

        async def work() -> None:
            for place in remaining:
                row = self._rows[place]
                await self._update(row, known.get(place) or await self._get(row.first_task_id))

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(_AT_ONCE):
                    group.create_task(work())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _get(self, task_id: str | None) -> Task | None:
        if task_id is None:
            return None
        try:
            return Task.from_api(await self._api.call("GET", task_path(task_id)))
        except Refused as refusal:
            if refusal.http_status != HTTPStatus.NOT_FOUND:
                raise
            return None

    async def _update(self, row: _Row, task: Task | None) -> None:
        if task is None:
            row.result.outcome, row.result.message = Outcome.INCOMPLETE, "The task was deleted before it was collected."
            row.is_settled, row.awaits_files = True, False
            return
        row.deadline.note(task)
        row.is_settled = is_settled(task, with_files=True)
        row.awaits_files = task.terminal and not row.is_settled
        if row.is_settled:
            task = await saving.save_files(self._api, task, self._journal.folder, row.file_prefix)
        row.result.take(task, self._journal.folder)


def _place_of(task: dict[str, Any]) -> Place:
    return task["batch"], task["batch_row"]
