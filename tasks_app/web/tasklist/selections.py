"""`?only=NAME:ARGUMENT`, which lists exactly the tasks that another page has counted."""

import re
from collections.abc import Callable
from typing import NamedTuple

from django.db.models import Q
from django.http import QueryDict

from tasks_app.batches.progress import deciding_tasks, find_batch
from tasks_app.common.errors import NotFound
from tasks_app.config import words
from tasks_app.models import BulkItem, Exhibit, HandOver
from tasks_app.providers.names import provider_named
from tasks_app.review import runs
from tasks_app.rules.roles import AUTOMATIC
from tasks_app.tasks.bulk_sends import Stage, at_stage
from tasks_app.web.checklist.stored import REVIEW_IS_GONE
from tasks_app.web.spend.scope import Scope
from tasks_app.web.spend.selection import ChargedTasks


class Selection(NamedTuple):
    label: str
    condition: Q
    note: Callable[[], str] = str  # what the list should say above its rows


def _in_bulk_action(argument: str) -> Selection:
    """Selects the tasks of a bulk action. The argument is RUN, RUN:STATE,STATE or RUN:STATE:CODE."""
    match = re.fullmatch(r"([0-9]{1,18})(?::([a-z,]+)(?::([a-z_]*))?)?", argument)
    if not match:
        raise NotFound("There is no such part of a bulk action.")
    run, states, code = match.groups()
    items = BulkItem.objects.filter(run_id=int(run))
    if states:
        items = items.filter(state__in=states.split(","))
    if code is not None:
        items = items.filter(code=code)
    label = " ".join(filter(None, [f"bulk action {run}", states and f"({states})", code]))
    return Selection(label, Q(pk__in=items.values("task_id")))


def _queued_by(argument: str) -> Selection:
    """Selects what a bulk retry or resubmit queued, by how far it has come. The argument is RUN:STAGE."""
    if not (match := re.fullmatch(rf"([0-9]{{1,18}}):({'|'.join(Stage)})", argument)):
        raise NotFound("There is no such part of a bulk action.")
    run, stage = match.groups()
    return Selection(f"from bulk action {run} ({stage})", at_stage(int(run), Stage(stage)))


def _rows_of(uid: str) -> Selection:
    """Selects the one task that stands for each row of a batch. The argument is the batch's id."""
    batch = find_batch(AUTOMATIC, uid)
    return Selection(f"the rows of {batch.name or batch.uid}", Q(pk__in=deciding_tasks(batch).values("pk")))


def _behind_finding(argument: str) -> Selection:
    """Selects the tasks behind one of a review's figures. The argument is REVIEW.NUMBER."""
    review, _, number = argument.partition(".")
    if not all(part.isdecimal() and len(part) < 10 for part in (review, number)):
        raise NotFound(REVIEW_IS_GONE)
    exhibit = Exhibit.objects.filter(review_id=int(review), number=int(number)).first()
    if exhibit is None:
        raise NotFound(REVIEW_IS_GONE)
    return Selection(f"{exhibit.label} (review {review})", runs.tasks_in(exhibit))


def _behind_spend(argument: str) -> Selection:
    """Selects the tasks whose attempts a figure of the Spend page sums. The argument is a `Scope` as a query."""
    scope = Scope.read(QueryDict(argument))
    tasks = ChargedTasks(scope.charges())

    def note() -> str:
        deleted = tasks.deleted()
        return deleted and f"Retention has deleted {deleted} behind this figure. The Spend page still counts the cost."

    return Selection(", ".join([f"spend {scope.days}", *scope.conditions().values()]), tasks.condition, note)


def _handed_over(argument: str) -> Selection:
    """Selects the tasks that support has handed to the operators. It takes no argument."""
    return Selection("handed to the operators", Q(pk__in=HandOver.objects.values("task_id")))


def _under_word(argument: str) -> Selection:
    """Selects the tasks whose status is an unknown word. The argument is PROVIDER:WORD."""
    name, _, word = argument.partition(":")
    tasks = words.tasks_under(provider_named(name), word)
    return Selection(f"under the unknown word “{word}”", Q(pk__in=tasks))


# Each is given the argument, and raises a Problem if it names nothing.
SELECTIONS: dict[str, Callable[[str], Selection]] = {
    "bulk": _in_bulk_action,
    "finding": _behind_finding,
    "handed_over": _handed_over,
    "queued_by": _queued_by,
    "rows_of": _rows_of,
    "spend": _behind_spend,
    "word": _under_word,
}
