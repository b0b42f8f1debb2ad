"""Notes on a task, and handing it from support to the operators."""

from django.db import transaction

from tasks_app.common.errors import Invalid, Refused
from tasks_app.common.limits import MAX_REASON_LENGTH
from tasks_app.common.text import typed
from tasks_app.models import HandOver, Note, Task
from tasks_app.rules.roles import Actor, Role


def add_note(actor: Actor, task: Task, text: str) -> None:
    actor.require(Role.SUPPORT)
    _write(actor, task, Note.Kind.NOTE, text)


@transaction.atomic
def hand_over(actor: Actor, task: Task, text: str) -> None:
    """Hands the task to the operators with a note. One that they already have keeps its turn, and gains the note."""
    actor.require(Role.SUPPORT)
    HandOver.objects.get_or_create(task=task, defaults={"note": _write(actor, task, Note.Kind.HANDED_OVER, text)})


@transaction.atomic
def mark_handled(actor: Actor, task: Task, text: str) -> None:
    actor.require(Role.OPERATOR)
    deleted, _ = HandOver.objects.filter(task=task).delete()
    if not deleted:
        raise Refused("not_handed_over", "This task is not waiting for an operator. Someone may have just handled it.")
    _write(actor, task, Note.Kind.HANDLED, text)


def _write(actor: Actor, task: Task, kind: Note.Kind, text: str) -> Note:
    text = typed("text", text.replace("\r\n", "\n"), MAX_REASON_LENGTH)
    if not text and kind != Note.Kind.HANDLED:
        raise Invalid({"text": "is empty"})
    return Note.objects.create(task=task, author=actor.name, kind=kind, text=text)
