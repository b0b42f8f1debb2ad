"""The answer for a customer, in each language that support can copy. The catalogues are in tasks_app/locale."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum, auto

from django.utils import formats, translation
from django.utils.translation import gettext, gettext_noop, ngettext

from tasks_app.health.backlog import Spot
from tasks_app.models import Task
from tasks_app.rules.messages import SENTENCES
from tasks_app.rules.statuses import ErrorKind, Flag, Status
from tasks_app.tasks import describe
from tasks_app.tasks.orders import Chain

LANGUAGES = {"en": "English", "es": "Español", "zh-hans": "中文"}


class Again(StrEnum):
    """Whether the customer should order again."""

    NO_NEED = auto()
    NO = auto()
    ASK_FIRST = auto()
    CHANGED = auto()
    YES = auto()


_AGAIN = {
    Again.NO_NEED: gettext_noop("There is no need to order again."),
    Again.NO: gettext_noop("Please do not order again, as the work could be done and charged twice."),
    Again.ASK_FIRST: gettext_noop("Please wait to hear from us before you order again."),
    Again.CHANGED: gettext_noop("The same request would fail again, so please change it before you order again."),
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


def order_again(chain: Chain, *, handed_over: bool) -> Again:
    """Decides whether the customer should order again."""
    task, linked = chain.deciding_task, [link.task for link in chain.links]
    if task.status == Status.SUCCEEDED:
        return Again.ASK_FIRST if task.has(Flag.RESULT_MISSING) else Again.NO_NEED
    if not task.terminal:
        return Again.NO
    # An operator may be about to run it again, or a job that the provider never ended may still deliver.
    unsettled = any(not it.terminal or (it.status == Status.ABANDONED and it.provider_task_id) for it in linked)
    if handed_over or unsettled or chain.uncertain:
        return Again.ASK_FIRST
    return Again.CHANGED if task.status == Status.FAILED and task.error_kind == ErrorKind.PERMANENT else Again.YES


def replies(task: Task, chain: Chain, again: Again, spots: dict[int, Spot], now: datetime) -> list[Reply]:
    """Writes the reply in each language."""
    subject = chain.deciding_task
    found = []
    for code, name in LANGUAGES.items():
        with translation.override(code):
            outlook = _in_line(subject, spots.get(subject.pk)) if subject.queued_at else _checks(subject, now)
            paragraphs = [[*_situation(task, subject), *outlook], [gettext(_AGAIN[again])], _counts(chain)]
        space = "" if code.startswith("zh") else " "
        found.append(Reply(code, name, [space.join(sentences) for sentences in paragraphs]))
    return found


def _situation(task: Task, subject: Task) -> list[str]:
    said = [gettext(SENTENCES[describe.situation_of(subject)]) % {"id": subject.uid}]
    if subject.pk > task.pk:
        if subject.first_sent_at or subject.attempt > 1:
            link = gettext("We sent task %(old)s again, as task %(new)s.")
        else:
            link = gettext("We replaced task %(old)s with task %(new)s.")
        said.insert(0, link % {"old": task.uid, "new": subject.uid})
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
    if task.provider_task_id and task.due_at and describe.hold_of(task) is None:
        latest = max(task.due_at, now) + timedelta(minutes=1)
        said.append(gettext("We will check again by %(time)s UTC on %(date)s.") % _written(latest))
    elif task.due_at or task.lease_until:
        said.append(gettext("We will check again as soon as we can."))
    elif not task.terminal:
        said.append(gettext("The next check has to be made by our staff."))
    return said


def _written(moment: datetime) -> dict[str, str]:
    return {"date": formats.date_format(moment), "time": f"{moment:%H:%M}"}


def _counts(chain: Chain) -> list[str]:
    said = []
    if count := chain.accepted:
        accepted = ngettext(
            "The provider accepted %(count)d submission for this order.",
            "The provider accepted %(count)d submissions for this order.",
            count,
        )
        said.append(accepted % {"count": count})
    elif chain.uncertain:
        said.append(gettext("The provider has not confirmed any submission for this order."))
    else:
        said.append(gettext("The provider has not accepted any submission for this order."))
    if count := chain.uncertain:
        uncertain = ngettext(
            "We do not know whether it accepted %(count)d unconfirmed submission.",
            "We do not know whether it accepted %(count)d unconfirmed submissions.",
            count,
        )
        said.append(uncertain % {"count": count})
    if count := chain.in_place:
        again = ngettext(
            "It also ran the same job again %(count)d time, without a new submission.",
            "It also ran the same job again %(count)d times, without a new submission.",
            count,
        )
        said.append(again % {"count": count})
    return said
