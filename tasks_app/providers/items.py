"""One item of a list: judging it as a read, and cutting a list's reply down to it."""

from collections.abc import Collection
from typing import Any

from tasks_app.common.jsontext import as_text, compact
from tasks_app.providers.definition import Definition
from tasks_app.providers.lists import Item
from tasks_app.providers.replies import ParsedReply, Scope, is_missing_its_result, judge
from tasks_app.providers.responses import Reply
from tasks_app.rules.statuses import ENDINGS, IN_PROGRESS, CallKind, Outcome

_DEEPEST_ITEM = 6  # levels into a reply


def judge_item(definition: Definition, item: Item, task_scope: Scope, *, is_garbled: bool = False) -> ParsedReply:
    reply = Reply(200, {}, compact(item.body), is_garbled, lacks_headers=True)
    return judge(definition, CallKind.READ, reply, task_scope)


def says_all_that_a_read_would(definition: Definition, item: ParsedReply, kept: Collection[str] = ()) -> bool:
    """Lists use other words, and leave things out. `kept` names the values that the task has already."""
    if item.outcome in IN_PROGRESS:
        return True
    if item.outcome not in ENDINGS or not (definition.list and definition.list.endings):
        return False
    if definition.cost.is_known and definition.cost.charged and item.charge is None:
        return False
    if item.outcome is Outcome.SUCCEEDED:
        lacks_a_value = definition.read.keep.keys() - set(kept) - item.kept.keys()
        is_empty = item.result in ([], {}) or is_missing_its_result(definition, CallKind.READ, item)
        return not (is_empty or item.is_partial or (definition.fetch and lacks_a_value))
    needs_its_error = item.outcome is Outcome.FAILED or definition.files.error_links
    return not (needs_its_error and definition.read.error and item.error is None)


def reply_with_only(definition: Definition, reply: Reply, item: Item, scope: Scope) -> Reply | None:
    """Cuts a list's reply down to one item, so that it holds nothing of other jobs. None if no cut gives just that."""
    marks = {item.id, item.id.rpartition("/")[2]}  # an id may be put together from a place and a name
    for depth in range(_DEEPEST_ITEM, 0, -1):
        cut = Reply(reply.code, {}, compact(_what_mentions(marks, reply.body, depth)))
        page = judge(definition, CallKind.LIST, cut, scope).page
        if page and page.size == 1 and page.items == [item]:
            return cut
    return None


def _what_mentions(marks: set[str], value: Any, depth: int) -> Any:
    """Drops each part of a value that has none of the marks, down to a depth. Deeper parts stay whole."""
    if depth and isinstance(value, dict):
        return {
            key: child if key in marks else _what_mentions(marks, child, depth - 1)
            for key, child in value.items()
            if key in marks or _mentions(marks, child)
        }
    if depth and isinstance(value, list):
        return [_what_mentions(marks, child, depth - 1) for child in value if _mentions(marks, child)]
    return value


def _mentions(marks: set[str], value: Any) -> bool:
    if isinstance(value, dict):
        return any(key in marks or _mentions(marks, child) for key, child in value.items())
    if isinstance(value, list):
        return any(_mentions(marks, child) for child in value)
    return as_text(value) in marks
