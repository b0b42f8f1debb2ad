"""Notes on a task, and handing it from support to the operators."""

from django.db import transaction
from django.db.models import F

from tasks_app.common.errors import Invalid, Refused
from tasks_app.common.limits import MAX_REASON_LENGTH
from tasks_app.common.stamps import require_unchanged, stamp_of
from tasks_app.common.text import typed
from tasks_app.models import AuditEntry, HandOver, Note, Task
from tasks_app.rules.roles import Actor, Role


@transaction.atomic
def add_note(actor: Actor, task: Task, text: str) -> None:
    actor.require(Role.SUPPORT)
    _lock_hand_over(task)
    _write(actor, task, Note.Kind.NOTE, text)


@transaction.atomic
def hand_over(actor: Actor, task: Task, text: str) -> None:
    """Hands the task to the operators with a note. One that they already have keeps its turn, and gains the note."""
    actor.require(Role.SUPPORT)
    _lock_hand_over(task)
    note = _write(actor, task, Note.Kind.HANDED_OVER, text)
    _, is_new = HandOver.objects.get_or_create(task=task, defaults={"note": note})
    # The note's text stays off the audit log, which an erasure does not reach.
    AuditEntry.record(actor, "task.handed_over", task.uid, "" if is_new else "The operators already had it.")


def awaiting_an_answer(task: Task) -> list[Note]:
    """Returns the note with which the task was handed over and all since, or nothing if no operator is awaited."""
    return list(task.notes.filter(pk__gte=F("task__hand_over__note_id")).order_by("pk"))


def stamp_of_hand_over(actor: Actor, notes: list[Note]) -> str:
    """Sums up what an operator must have read before marking it as handled. Their own notes are no news to them."""
    return stamp_of([note.pk for note in notes if note.author != actor.name or note.kind != Note.Kind.NOTE])


@transaction.atomic
def mark_handled(actor: Actor, task: Task, text: str, stamp: str) -> None:
    """Ends the hand-over that `stamp` sums up. A newer one, or one that has gained a note since, stays."""
    actor.require(Role.OPERATOR)
    _lock_hand_over(task)
    if not (notes := awaiting_an_answer(task)):
        raise Refused("not_handed_over", "This task is not waiting for an operator. Someone may have just handled it.")
    require_unchanged(stamp, stamp_of_hand_over(actor, notes), "The hand-over")
    HandOver.objects.filter(task=task).delete()
    _write(actor, task, Note.Kind.HANDLED, text)
    AuditEntry.record(actor, "task.marked_as_handled", task.uid, f"{notes[0].author} had handed it over.")


def _lock_hand_over(task: Task) -> None:
    """Keeps a note from arriving unseen while an operator ends the hand-over."""
    list(HandOver.objects.select_for_update().filter(task=task))


def _write(actor: Actor, task: Task, kind: Note.Kind, text: str) -> Note:
    text = typed("text", text.replace("\r\n", "\n"), MAX_REASON_LENGTH)
    if not text and kind != Note.Kind.HANDLED:
        raise Invalid({"text": "is empty"})
    return Note.objects.create(task=task, author=actor.name, kind=kind, text=text)
