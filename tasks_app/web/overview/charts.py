"""Outcomes and durations over time, as shapes for SVG. Positions across are percentages, and heights are pixels."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any, NamedTuple

from django.db.models import Count, F

from tasks_app.health.attention import with_status
from tasks_app.models import Task
from tasks_app.rules.statuses import Status
from tasks_app.web.tasklist.links import tasks_url
from tasks_app.web.ui.values import duration

TOP, FLOOR = 8, 128
SAMPLE = 200  # successes a step, so that the cost does not grow with traffic
_ROUND_SECONDS = (1, 2, 4, 10, 20, 30, 60, 120, 240, 600, 1200, 1800, 3600, 7200, 14400, 28800, 43200, 86400)
SERIES = {
    "Succeeded": ("good", [Status.SUCCEEDED]),
    "Failed": ("bad", [Status.FAILED]),
    "Ended otherwise": ("neutral", [Status.CANCELLED, Status.EXPIRED, Status.ABANDONED]),
}


class Span(NamedTuple):
    label: str
    steps: int
    step: int  # seconds
    ticks: str  # a style of local time

    @property
    def length(self) -> timedelta:
        return timedelta(seconds=self.steps * self.step)


SPANS = {
    "5m": Span("5 min", 30, 10, "clock"),
    "15m": Span("15 min", 30, 30, "minute"),
    "1h": Span("1 h", 30, 120, "minute"),
    "24h": Span("24 h", 24, 3600, "minute"),
    "7d": Span("7 d", 28, 6 * 3600, "day"),
}


@dataclass(frozen=True)
class Step:
    start: datetime
    end: datetime
    counts: dict[str, int]  # by series
    seconds: list[float]  # from acceptance to success, sorted

    def percentile(self, share: float) -> float:
        return self.seconds[math.ceil(share * len(self.seconds)) - 1]


def fitting_span(now: datetime) -> str:
    """Chooses the span to show at first: a day, or less while the installation is younger than that."""
    first = Task.objects.order_by("created_at").values_list("created_at", flat=True).first() or now
    return next((name for name in ("5m", "15m", "1h") if now - first < SPANS[name].length), "24h")


def measure(span: Span, now: datetime, provider_id: int | None) -> list[Step]:
    """Counts the endings in each step of the span, and samples how long the successes took."""
    last = int(now.timestamp() // span.step) + 1
    edges = [datetime.fromtimestamp(edge * span.step, UTC) for edge in range(last - span.steps, last + 1)]
    tasks = Task.objects.all()
    if provider_id:  # as a sum, so that each step is still read from the index on the time of ending
        tasks = tasks.alias(at_provider=F("provider_id") + 0).filter(at_provider=provider_id)
    steps = []
    for start, end in pairwise(edges):
        ended = tasks.filter(ended_at__gte=start, ended_at__lt=end)
        by_status = dict(ended.values_list("status").annotate(n=Count("*")))
        counts = {name: sum(by_status.get(status, 0) for status in statuses) for name, (_, statuses) in SERIES.items()}
        # A watched id has no input, and began before we first saw it.
        timed = ended.filter(with_status({Status.SUCCEEDED}), accepted_at__isnull=False, input__isnull=False)
        sample = timed.order_by("-ended_at").values_list("accepted_at", "ended_at")[:SAMPLE]
        seconds = sorted(max((done - began).total_seconds(), 0) for began, done in sample if began and done)
        steps.append(Step(start, end, counts, seconds))
    return steps


def _y(value: float, top: float) -> float:
    return round(FLOOR - value / top * (FLOOR - TOP), 1)


def _x(position: float, steps: list[Step]) -> str:
    return f"{position / len(steps):.2%}"


def _ticks(steps: list[Step]) -> list[dict[str, Any]]:
    every = 4 if len(steps) == 28 else 6
    return [{"x": _x(at, steps), "at": steps[at].start} for at in range(every // 2, len(steps), every)]


def outcomes(steps: list[Step], provider: str) -> dict[str, Any]:
    def url(name: str, since: datetime, until: datetime | None) -> str:
        return tasks_url(status=",".join(SERIES[name][1]), provider=provider, ended_since=since, ended_until=until)

    most = max(sum(step.counts.values()) for step in steps)
    top = next(n for power in range(12) for digit in (2, 4, 6, 10) if (n := digit * 10**power) >= most)
    bars = []
    for at, step in enumerate(steps):
        y = float(FLOOR)
        for name, count in step.counts.items():
            if count:
                height = max(FLOOR - _y(count, top), 2)  # one failure among thousands must still show
                y -= height
                shape = {"x": _x(at + 0.12, steps), "y": round(y, 1), "height": round(height, 1)}
                about = {"tone": SERIES[name][0], "name": name, "count": count, "url": url(name, step.start, step.end)}
                bars.append(shape | about)
    return {
        "bars": bars,
        "width": _x(0.76, steps),
        "levels": [{"y": _y(level, top), "label": f"{level:,}"} for level in (0, top // 2, top)],
        "ticks": _ticks(steps),
        "totals": [
            {
                "name": name,
                "tone": tone,
                "count": sum(step.counts[name] for step in steps),
                "url": url(name, steps[0].start, None),
            }
            for name, (tone, _) in SERIES.items()
        ],
    }


def durations(steps: list[Step]) -> dict[str, Any]:
    timed = [(at, step.percentile(0.5), step.percentile(0.95)) for at, step in enumerate(steps) if step.seconds]
    most = max((slow for _, _, slow in timed), default=1)
    top = next((seconds for seconds in _ROUND_SECONDS if seconds >= most), 2 * 86400 * math.ceil(most / 2 / 86400))
    points = [
        {"x": _x(at + 0.5, steps), "median": median, "slow": slow, "y": _y(median, top), "slow_y": _y(slow, top)}
        for at, median, slow in timed
    ]
    return {
        "points": points,
        "lines": list(pairwise(points)),
        "levels": [{"y": _y(level, top), "label": duration(level)} for level in (0, top / 2, top)],
        "ticks": _ticks(steps),
    }
