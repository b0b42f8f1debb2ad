"""A task's life on a time axis. Positions are percentages of the width."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby, pairwise
from typing import NamedTuple, Self

from tasks_app.models import Event, Task
from tasks_app.rules.statuses import POLL_KINDS, TERMINAL, CallKind, Cause
from tasks_app.tasks.orders import Try
from tasks_app.web.taskpage.history import History
from tasks_app.web.ui.labels import STATUS_STYLES
from tasks_app.web.ui.values import duration

_COLUMNS = 500  # reads closer together than this are drawn as one
_STEPS = (0.1, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400)
_MOST_TICKS = 5
_THINNEST = 0.2  # so that the briefest status can still be seen
_SHORTEST = timedelta(seconds=0.1)
_GAP = 0.2  # of the time that the attempts took
_FAR = 4  # a deadline this many lives away would squeeze the life into a corner, so it is only named


class Mark(NamedTuple):
    """A point on the axis."""

    x: float
    label: str = ""
    tone: str = "neutral"

    @property
    def anchor(self) -> str:
        """The label's SVG text-anchor, which keeps it inside the picture near either edge."""
        if self.x < 6:
            return "start"
        return "end" if self.x > 92 else "middle"


class Segment(NamedTuple):
    """The time spent in one status, as a bar."""

    x: float
    width: float
    status: str
    label: str
    tone: str


class Gap(NamedTuple):
    """An idle time between attempts, drawn shorter than it was."""

    begins: float
    ends: float
    middle: float
    label: str


class Listed(NamedTuple):
    """The time over which lists showed an attempt. Most of them left no row, so they have no marks of their own."""

    begins: float
    ends: float


@dataclass(frozen=True)
class Axis:
    phases: list[Segment]
    totals: list[Segment]  # one for each status, for the legend
    endings: list[Mark]
    reads: list[Mark]
    listed: list[Listed]
    sends: list[Mark]
    attempts: list[Mark]
    deadlines: list[Mark]
    gaps: list[Gap]
    ticks: list[Mark]
    far_deadline: datetime | None


@dataclass(frozen=True)
class Scale:
    """Time from the start, with the long gaps between attempts shortened so that the attempts stay visible."""

    start: datetime
    gaps: list[tuple[datetime, datetime]]
    gap_width: timedelta

    @classmethod
    def of(cls, start: datetime, end: datetime, changes: list[Event]) -> Self:
        idle = [(before.at, after.at) for before, after in pairwise(changes) if before.status in TERMINAL]
        busy = end - start - sum((ends - begins for begins, ends in idle), timedelta())
        width = max(busy, _SHORTEST) * _GAP
        return cls(start, [(begins, ends) for begins, ends in idle if ends - begins > 2 * width], width)

    def offset(self, moment: datetime) -> timedelta:
        """How far along the axis a moment is, with the gaps before it shortened."""
        offset = moment - self.start
        for begins, ends in self.gaps:
            if moment > begins:
                offset -= (min(moment, ends) - begins) * (1 - self.gap_width / (ends - begins))
        return offset


def draw(task: Task, history: History, tries: list[Try], now: datetime) -> Axis:
    """Lays out a task's statuses, calls, attempts and deadlines along one axis."""
    start = task.created_at
    last = (task.ended_at or task.changed_at) if task.terminal else now
    end = max(last, start + _SHORTEST)
    # The first event of each status of each attempt.
    events = _without_detached_jobs(history.events)
    changes = [next(alike) for _, alike in groupby(events, lambda event: (event.attempt, event.status))]
    scale = Scale.of(start, end, changes)
    deadlines = [one.state.deadline_fired_at for one in tries]
    coming = task.deadline_at if not task.terminal and task.deadline_at and task.deadline_at > now else None
    near = coming if coming and scale.offset(coming) <= scale.offset(end) * _FAR else None
    span = scale.offset(near or end)

    def x(moment: datetime) -> float:
        return round(min(max(scale.offset(moment) / span, 0), 1) * 100, 2)

    edges = pairwise([*(event.at for event in changes), end])
    phases, endings, spent = [], [], dict[str, timedelta]()
    for event, (begins, ends) in zip(changes, edges, strict=False):
        style = STATUS_STYLES[event.status]
        if event.status in TERMINAL:
            endings.append(Mark(x(begins), style.label, style.tone))
        else:
            spent[event.status] = spent.get(event.status, timedelta()) + (ends - begins)
            width = round(max(x(ends) - x(begins), _THINNEST), 2)
            phases.append(_segment(event.status, ends - begins, x(begins), width))

    reads: set[tuple[int, str]] = set()
    sends: set[tuple[int, str]] = set()
    for run in history.runs:
        if run.like.cause == Cause.LOOK:  # it may have been another task's job
            continue
        if run.like.kind == CallKind.UPLOAD:  # it would look like a second submit
            continue
        row = reads if run.like.kind in POLL_KINDS else sends
        row.update((column, run.like.tone) for column in _columns(run.times, scale, span))

    listed = []
    for one in tries:
        if (items := history.items_of(one.number)) and one.state.listings > len(items):
            listed.append(Listed(x(items[0]), x(max(items[-1], one.state.unfinished_at or items[-1]))))

    attempts = []
    if len(tries) > 1:
        for number, its_changes in groupby(changes, lambda event: event.attempt):
            attempts.append(Mark(x(next(its_changes).at), f"#{number}"))

    return Axis(
        phases=phases,
        totals=[_segment(status, length) for status, length in spent.items()],
        endings=endings,
        reads=_marks(reads),
        listed=listed,
        sends=_marks(sends),
        attempts=attempts,
        deadlines=[Mark(x(at), "Deadline", "warn") for at in (*deadlines, near) if at],
        gaps=[
            Gap(x(begins), x(ends), round((x(begins) + x(ends)) / 2, 2), f"{duration(ends - begins)} later")
            for begins, ends in scale.gaps
        ],
        ticks=[
            Mark(x(begins + step), duration(step))
            for begins, ends in _between_gaps(scale, near or end)
            for step in _steps(ends - begins, span)
        ],
        far_deadline=None if near else coming,
    )


def _without_detached_jobs(events: list[Event]) -> list[Event]:
    """Leaves out the statuses that came from a job which was then found to be another's."""
    detached_at = {event.attempt: event.pk for event in events if event.type == "task.detached"}
    return [event for event in events if not event.provider_task_id or event.pk > detached_at.get(event.attempt, 0)]


def _segment(status: str, length: timedelta, x: float = 0, width: float = 0) -> Segment:
    style = STATUS_STYLES[status]
    return Segment(x, width, status, f"{style.label} {duration(max(length, timedelta()))}", style.tone)


def _columns(times: list[datetime], scale: Scale, span: timedelta) -> set[int]:
    """The columns in which these times fall. Rechecks that came after the ending are left out."""
    width = span / _COLUMNS
    columns = {scale.offset(at) // width for at in times}
    return {column for column in columns if 0 <= column <= _COLUMNS}


def _marks(points: set[tuple[int, str]]) -> list[Mark]:
    """One mark for each column and tone. Trouble is drawn last, so that a crowd of good reads does not hide it."""
    in_order = sorted(points, key=lambda point: (point[1] in ("warn", "bad"), point))
    return [Mark(round(column * 100 / _COLUMNS, 2), tone=tone) for column, tone in in_order]


def _between_gaps(scale: Scale, end: datetime) -> list[tuple[datetime, datetime]]:
    """The times between the gaps. Each counts from zero."""
    edges = [scale.start, *(edge for gap in scale.gaps for edge in gap), end]
    return list(zip(edges[::2], edges[1::2], strict=True))


def _steps(length: timedelta, span: timedelta) -> list[timedelta]:
    """Where ticks go along `length`: at round intervals, of which the whole `span` has _MOST_TICKS at most."""
    seconds = span.total_seconds()
    days = 86400 * (seconds // 86400 // _MOST_TICKS + 1)
    step = timedelta(seconds=next((step for step in _STEPS if seconds / step <= _MOST_TICKS), days))
    return [count * step for count in range(length // step + 1)]
