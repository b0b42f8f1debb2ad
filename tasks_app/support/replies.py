"""The answer for a customer, in each language that support can copy. The catalogues are in tasks_app/locale."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum, auto

from django.utils import formats, translation
from django.utils.translation import gettext, gettext_noop, ngettext

from tasks_app.health.backlog import Spot
from tasks_app.models import FileState, ResultFile, Task
from tasks_app.rules.messages import SENTENCES, Situation
from tasks_app.rules.statuses import ErrorKind, Flag, Status
from tasks_app.tasks import describe, lost_submits
from tasks_app.tasks.orders import Chain, Order, orders_of

LANGUAGES = {"en": "English", "es": "Español", "zh-hans": "中文"}


class Again(StrEnum):
    """Whether the customer should order again."""

    NO_NEED = auto()
    NO = auto()
    ASK_FIRST = auto()
    CHECK_THE_OTHER = auto()  # another task of the order has succeeded, and may or may not be the same work
    CHANGED = auto()
    UNLESS_DONE = auto()  # too many tasks have its reference to tell whether they already have
    YES = auto()


_AGAIN = {
    Again.NO_NEED: gettext_noop("There is no need to order again."),
    Again.NO: gettext_noop("Please do not order again, as the work could be done and charged twice."),
    Again.ASK_FIRST: gettext_noop("Please wait to hear from us before you order again."),
    Again.CHANGED: gettext_noop("The same request would fail again, so please change it before you order again."),
    Again.CHECK_THE_OTHER: gettext_noop("Please check what you have already received before you order again."),
    Again.UNLESS_DONE: gettext_noop("If you have not already placed this order again, you can do so now."),
    Again.YES: gettext_noop("You can order again."),
}


@dataclass(frozen=True)
class Reply:
    code: str
    name: str
    paragraphs: list[str]

    @property
    def text(self) -> str:
        return "\n\n".join(self.paragraphs)


def order_again(order: Order, *, handed_over: bool) -> Again:
    """Decides whether the customer should order again. `handed_over`: a task of the order waits for an operator."""
    task = order.chain.deciding_task
    if task.status == Status.SUCCEEDED:
        return Again.ASK_FIRST if task.flags else Again.NO_NEED
    if not task.terminal or order.others_unfinished:
        return Again.NO
    if handed_over or any(map(_may_still_deliver, order.chains)):  # an operator may be about to run it again
        return Again.ASK_FIRST
    if order.others_succeeded:
        return Again.CHECK_THE_OTHER
    if task.status == Status.FAILED and task.error_kind == ErrorKind.PERMANENT:
        return Again.CHANGED
    may_have_been_repeated = order.too_many or describe.was_taken_back(task)  # an SDK does that by itself
    return Again.UNLESS_DONE if may_have_been_repeated else Again.YES


def _may_still_deliver(chain: Chain) -> bool:
    """Says whether a result may yet come of a chain that seems to have ended without one."""
    if chain.deciding_task.status == Status.SUCCEEDED:
        return chain.deciding_task.has(Flag.RESULT_MISSING)
    never_ended = (not it.terminal or (it.status == Status.ABANDONED and it.provider_task_id) for it in chain.tasks)
    return any(never_ended) or chain.has_uncertain_submit


def replies(task: Task, order: Order, again: Again, spots: dict[int, Spot], now: datetime) -> list[Reply]:
    """Writes the reply in each language."""
    subject = order.chain.deciding_task
    file_states = set(ResultFile.objects.of_attempt(subject.pk, subject.attempt).values_list("state", flat=True))
    found = []
    for code, name in LANGUAGES.items():
        with translation.override(code):
            outlook = _in_line(subject, spots.get(subject.pk)) if subject.queued_at else _checks(subject, now)
            situation = [*_situation(task, subject), *_files(subject, file_states), *outlook]
            paragraphs = [situation, _other_tasks(order), [gettext(_AGAIN[again])], _counts(order)]
        space = "" if code.startswith("zh") else " "
        found.append(Reply(code, name, [space.join(sentences) for sentences in paragraphs if sentences]))
    return found


def summary(task: Task, order: Order) -> str:
    """Says in English where a task's order stands, in the reply's own words."""
    with translation.override("en"):
        return " ".join([*_situation(task, order.chain.deciding_task), *_other_tasks(order)])


def summaries(tasks: Collection[Task]) -> dict[int, str]:
    """Gives the `summary` of each task, by its id. Load the tasks `with_context()`."""
    orders = orders_of(tasks)
    return {task.pk: summary(task, orders[task.pk]) for task in tasks}


def _situation(task: Task, subject: Task) -> list[str]:
    said = [_sentence(subject) % {"id": subject.uid}]
    if subject != task:
        old, new = sorted((task, subject), key=lambda it: it.pk)
        if new.first_sent_at or new.attempt > 1:
            link = gettext("We sent task %(old)s again, as task %(new)s.")
        else:
            link = gettext("We replaced task %(old)s with task %(new)s.")
        said.insert(0, link % {"old": old.uid, "new": new.uid})
    return said


def _sentence(task: Task) -> str:
    """Words a task's situation. It is "still processing" only while the provider is heard to say so."""
    situation = describe.situation_of(task)
    if situation in (Situation.PAST_DEADLINE, Situation.READ_FAILING) and not (task.due_at or task.lease_until):
        return gettext("Task %(id)s had not finished when we last heard from the provider.")
    if situation is Situation.PAST_DEADLINE and (describe.in_an_outage(task) or task.has(Flag.READ_FAILING)):
        situation = Situation.READ_FAILING
    return gettext(SENTENCES[situation])


def _files(task: Task, states: set[str]) -> list[str]:
    """Says what the task's status alone would lead a customer to get wrong about its files."""
    if FileState.PENDING in states:
        return [gettext("We are still saving its files.")]
    if states == {FileState.DELETED}:
        return [gettext("We no longer keep its files.")]
    if FileState.KEPT in states and task.status != Status.SUCCEEDED:
        return [gettext("We have kept the files of the part that was done.")]
    return []


def _other_tasks(order: Order) -> list[str]:
    said = []
    if count := order.others_succeeded:
        succeeded = ngettext(
            "%(count)d other task for this order has succeeded.",
            "%(count)d other tasks for this order have succeeded.",
            count,
        )
        said.append(succeeded % {"count": count})
    if count := order.others_unfinished:
        unfinished = ngettext(
            "%(count)d other task for this order has not ended yet.",
            "%(count)d other tasks for this order have not ended yet.",
            count,
        )
        said.append(unfinished % {"count": count})
    return said


def _in_line(task: Task, spot: Spot | None) -> list[str]:
    """Says where a waiting task is in line, and when it may start.

    A task from a backup may be running already, so it is given no position.
    """
    if spot is None or task.may_be_accepted:
        return []
    said = [gettext("At the moment it is number %(place)d in line.") % {"place": spot.position}]
    if spot.starts_at and not spot.comes_after(task.expires_at):
        expected = gettext("We expect it to start at about %(time)s UTC on %(date)s.")
        said.append(expected % _written(spot.starts_at + timedelta(minutes=1)))
    return said


def _checks(task: Task, now: datetime) -> list[str]:
    """Says when the task was last read, and when it will be next.

    Times are by the clock and to the minute, so that the reply is still true when it is read.
    """
    said = []
    if task.last_read_at:
        said.append(gettext("We last checked on %(date)s at %(time)s UTC.") % _written(task.last_read_at))
    look_at = lost_submits.next_look(task)
    due_at = look_at or (task.due_at if task.provider_task_id else None)
    is_held = task.provider.state.stop(now, submits=False) if look_at else describe.hold_of(task)
    if due_at and not is_held:
        latest = max(due_at, now) + timedelta(minutes=1)
        said.append(gettext("We will check again by %(time)s UTC on %(date)s.") % _written(latest))
    elif look_at or task.due_at or task.lease_until:
        said.append(gettext("We will check again as soon as we can."))
    elif not task.terminal:
        said.append(gettext("The next check has to be made by our staff."))
    return said


def _written(moment: datetime) -> dict[str, str]:
    return {"date": formats.date_format(moment), "time": f"{moment:%H:%M}"}


def _counts(order: Order) -> list[str]:
    said = []
    if count := order.accepted:
        accepted = ngettext(
            "The provider accepted %(count)d submission for this order.",
            "The provider accepted %(count)d submissions for this order.",
            count,
        )
        said.append(accepted % {"count": count})
    elif order.unconfirmed:
        said.append(gettext("The provider has not confirmed any submission for this order."))
    else:
        said.append(gettext("The provider has not accepted any submission for this order."))
    if count := order.uncertain:
        uncertain = ngettext(
            "We do not know whether it accepted %(count)d unconfirmed submission.",
            "We do not know whether it accepted %(count)d unconfirmed submissions.",
            count,
        )
        said.append(uncertain % {"count": count})
    if count := order.in_place:
        again = ngettext(
            "It also ran the same job again %(count)d time, without a new submission.",
            "It also ran the same job again %(count)d times, without a new submission.",
            count,
        )
        said.append(again % {"count": count})
    if order.too_many:
        said.append(gettext("That leaves out the many other tasks that have the same reference."))
    return said
