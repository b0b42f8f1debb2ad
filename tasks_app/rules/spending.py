"""Where an attempt's cost stands in the books."""

from datetime import date
from enum import StrEnum, auto

from tasks_app.rules.statuses import TERMINAL, Flag, Status

WAITING = 0  # in place of a day: it has not been sent, and will be
WARNING_SHARE = 0.8  # of a budget
LOST = Flag.FILE_NOT_KEPT | Flag.RESULT_MISSING  # a success with either was paid for and not kept


class Yield(StrEnum):
    """What the money for an attempt has bought."""

    OPEN = auto()
    RESULT = auto()
    NOT_KEPT = auto()  # it succeeded, and its result or a file of it is lost
    NOTHING = auto()


def yield_of(status: str, flags: int, *, has_failed: bool) -> Yield:
    if status == Status.SUCCEEDED:
        return Yield.NOT_KEPT if flags & LOST.value else Yield.RESULT
    return Yield.NOTHING if has_failed or status in TERMINAL else Yield.OPEN


def day_number(day: date) -> int:
    return day.toordinal()


def day_of(number: int) -> date:
    return date.fromordinal(number)
