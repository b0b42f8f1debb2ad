"""Submitting those of a file's rows that no earlier run has."""

from collections import Counter
from http import HTTPStatus
from typing import Any

from longwatch_client.api import Api
from longwatch_client.batch.journal import Item, Journal, Submission
from longwatch_client.errors import Refused
from longwatch_client.orders import digest_of, post_under_key

# These come before Longwatch has looked at the key, so they do not say that an earlier try was not taken.
_BEFORE_THE_KEY = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)


def by_row_id(items: list[Item], scope: Any) -> dict[str, Item]:
    """Names each row by what it says, and not by its place. Equal rows are numbered, since each is wanted."""
    seen: Counter[str] = Counter()
    rows = {}
    for item in items:
        digest = digest_of([scope, item])[:32]
        seen[digest] += 1
        rows[f"{digest}-{seen[digest]}"] = item
    return rows


def new_rows(journal: Journal, rows: dict[str, Item]) -> dict[str, Item]:
    known = {row_id for submission in journal.submissions for row_id in submission.row_ids}
    return {row_id: item for row_id, item in rows.items() if row_id not in known}


def order_of(rows: dict[str, Item], options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value} | {"items": list(rows.values())}


async def submit_new_rows(api: Api, journal: Journal, rows: dict[str, Item], options: dict[str, Any]) -> int:
    """Returns how many were new. A submission whose answer never came is first sent again, under its key."""
    for submission in list(journal.submissions):
        if submission.order and rows.keys() & submission.row_ids:
            await _send(api, journal, submission, submission.order, is_first_run=False)
    if new := new_rows(journal, rows):
        # The key follows from the rows, so an unchanged file finds its batch even without the journal.
        order = order_of(new, options)
        submission = Submission(f"batch-{digest_of(list(new))}", list(new), order)
        journal.submissions.append(submission)
        journal.save()
        await _send(api, journal, submission, order, is_first_run=True)
    return len(new)


async def _send(
    api: Api, journal: Journal, submission: Submission, order: dict[str, Any], *, is_first_run: bool
) -> None:
    try:
        submission.batch_id = (await post_under_key(api, "/batches", order, submission.key))["id"]
    except Refused as refusal:
        if is_first_run or refusal.http_status not in _BEFORE_THE_KEY:
            journal.submissions.remove(submission)
            journal.save()
        raise
    submission.order = None
    journal.save()
