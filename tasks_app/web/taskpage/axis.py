"""A task's life on a time axis. Positions are percentages of the width."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby, pairwise
from typing import NamedTuple

from tasks_app.engine.chain import Try
from tasks_app.models import Task
from tasks_app.rules.statuses import POLL_KINDS, TERMINAL
from tasks_app.web.taskpage.history import History
from tasks_app.web.ui.labels import STATUS_LOOKS
from tasks_app.web.ui.values import duration

_COLUMNS = 500  # reads closer together than this are drawn as one
_STEPS = (0.1, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400)
_MOST_TICKS = 5
_FAR = 4  # a deadline this many lives away would squeeze the life into a corner, so it is only named


class Mark(NamedTuple):
    x: float
    label: str = ""
    tone: str = "neutral"

    @property
    def anchor(self) -> str:
        return "start" if self.x < 6 else "end" if self.x > 92 else "middle"


class Phase(NamedTuple):
    x: float
    width: float
    status: str
    label: str
    tone: str


@dataclass(frozen=True)
class Axis:
    phases: list[Phase]
    totals: list[Phase]  # one for each status, for the legend
    endings: list[Mark]
    reads: list[Mark]
    sends: list[Mark]
    attempts: list[Mark]
    deadlines: list[Mark]
    ticks: list[Mark]
    far_deadline: datetime | None


def draw(task: Task, history: History, tries: list[Try], now: datetime) -> Axis:
    start = task.created_at
    lived = max((task.ended_at or task.changed_at if task.terminal else now) - start, timedelta(seconds=0.1))
    deadlines = [at for one in tries if (at := one.state.deadline_fired_at)]
    coming = task.deadline_at if not task.terminal and task.deadline_at and task.deadline_at > now else None
    near = coming if coming and coming - start <= lived * _FAR else None
    span = near - start if near else lived

    def x(moment: datetime) -> float:
        return round(min(max((moment - start) / span, 0), 1) * 100, 2)

    changes = [next(alike) for _, alike in groupby(history.events, lambda event: (event.attempt, event.status))]
    edges = pairwise([*(event.at for event in changes), start + lived])
    phases, endings, spent = [], [], dict[str, timedelta]()
    for event, (begins, ends) in zip(changes, edges, strict=False):
        look = STATUS_LOOKS[event.status]
        if event.status in TERMINAL:
            endings.append(Mark(x(begins), look.label, look.tone))
        else:
            spent[event.status] = spent.get(event.status, timedelta()) + (ends - begins)
            phases.append(_phase(event.status, ends - begins, x(begins), round(max(x(ends) - x(begins), 0.2), 2)))
    calls = [(run.like, _columns(run.times, start, span)) for run in history.runs]
    return Axis(
        phases=phases,
        totals=[_phase(status, length) for status, length in spent.items()],
        endings=endings,
        reads=_marks({(at, like.tone) for like, places in calls if like.kind in POLL_KINDS for at in places}),
        sends=_marks({(at, like.tone) for like, places in calls if like.kind not in POLL_KINDS for at in places}),
        attempts=[
            Mark(x(next(alike).at), f"#{number}")
            for number, alike in groupby(changes, lambda event: event.attempt)
            if tries[1:]
        ],
        deadlines=[Mark(x(at), "Deadline", "warn") for at in (*deadlines, near) if at],
        ticks=_ticks(span.total_seconds()),
        far_deadline=None if near else coming,
    )


def _phase(status: str, length: timedelta, x: float = 0, width: float = 0) -> Phase:
    look = STATUS_LOOKS[status]
    return Phase(x, width, status, f"{look.label} {duration(max(length, timedelta()))}", look.tone)


def _columns(times: list[datetime], start: datetime, span: timedelta) -> set[int]:
    """Leaves out the rechecks that came after the ending."""
    width = span / _COLUMNS
    return {column for at in times if 0 <= (column := (at - start) // width) <= _COLUMNS}


def _marks(places: set[tuple[int, str]]) -> list[Mark]:
    """Trouble is drawn last, so that a crowd of good reads does not hide it."""
    in_order = sorted(places, key=lambda place: (place[1] in ("warn", "bad"), place))
    return [Mark(round(column * 100 / _COLUMNS, 2), tone=tone) for column, tone in in_order]


def _ticks(seconds: float) -> list[Mark]:
    days = 86400 * (seconds // 86400 // _MOST_TICKS + 1)
    step = next((step for step in _STEPS if seconds / step <= _MOST_TICKS), days)
    return [Mark(round(n * step / seconds * 100, 2), duration(n * step)) for n in range(int(seconds / step) + 1)]
