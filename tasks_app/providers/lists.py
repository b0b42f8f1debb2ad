"""A page of a provider's list of jobs."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from tasks_app.common.jsontext import as_text
from tasks_app.common.limits import MAX_ID_LENGTH
from tasks_app.common.text import storable
from tasks_app.providers.expressions import value_or_none
from tasks_app.providers.links import moment_in
from tasks_app.providers.specs import ListSpec

_MOST_ITEMS = 5000  # of one page


class NotAList(Exception):
    """A reply holds no list that can be used. The message has no part of the reply."""


@dataclass(frozen=True)
class Item:
    id: str
    body: Any  # as a read of the job would give it
    key: str  # the attempt's, where the provider echoes it
    created_at: datetime | None


@dataclass(frozen=True)
class Page:
    items: list[Item]
    size: int  # with any items that have no id
    cursor: str | None  # of the next page


def scope_of_page(
    page: int = 1, offset: int = 0, cursor: str | None = None, ids: list[str] | None = None
) -> dict[str, Any]:
    """What a list's URL and expressions can use. A list is about no one task."""
    of_no_task: dict[str, Any] = {"key": None, "id": None, "workload": None, "kept": {}, "hook_url": None}
    return of_no_task | {"page": page, "offset": offset, "cursor": cursor, "ids": ids or []}


def page_in(spec: ListSpec, scope: dict[str, Any]) -> Page:
    """Takes the items out of a list's reply, which is in `scope`. Raises NotAList."""
    bodies = value_or_none(spec.items, scope)
    if not isinstance(bodies, list):
        raise NotAList(f"`{spec.items}` gives no list in this reply")
    items = []
    for body in bodies[:_MOST_ITEMS]:
        of_the_item = scope | {"body": body}
        if job := id_in(value_or_none(spec.id, of_the_item)):
            key = id_in(value_or_none(spec.key, of_the_item))
            created_at = moment_in(value_or_none(spec.created, of_the_item))
            items.append(Item(job, body, key, created_at))
    if bodies and not items:
        raise NotAList(f"`{spec.id}` gives no id in any item")
    return Page(items, len(bodies), id_in(value_or_none(spec.next, scope)) or None)


def has_a_next_page(spec: ListSpec, page: Page) -> bool:
    return page.cursor is not None if spec.next else spec.is_numbered and page.size > 0


def id_in(value: Any) -> str:
    """A value as an id that can be stored, or ""."""
    text = id_of_any_length(value)
    return text if len(text.encode()) <= MAX_ID_LENGTH else ""


def id_of_any_length(value: Any) -> str:
    text = "" if isinstance(value, bool | dict | list) else (as_text(value) or "").strip()
    return text if text == storable(text) else ""
