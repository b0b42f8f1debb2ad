"""Charts, laid out in percentages so that a stored review can draw them again."""

from collections.abc import Sequence

import numpy as np

from tasks_app.common.durations import spoken
from tasks_app.review.analysis.durations import Durations
from tasks_app.review.analysis.history import Floats, Ints
from tasks_app.review.analysis.replay import reads_until
from tasks_app.review.phrases import share
from tasks_app.review.report import Bar, Chart, Mark, Strip
from tasks_app.rules.profile import Profile

_BARS = 56
_TICKS = (0.001, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 60, 180, 600, 1800, 3600, 10800, 43200, 86400, 604800, 2592000)
_MOST_TICKS = 6

Line = tuple[float, str, str]  # seconds, label, tone


class _TimeAxis:
    """A logarithmic axis of seconds, since the first read and the deadline are often a thousand times apart."""

    def __init__(self, seconds: Sequence[float]) -> None:
        self.start, self.end = max(min(seconds) / 1.5, 0.001), max(*seconds, 0.01) * 1.5
        self.edges = np.geomspace(self.start, self.end, _BARS + 1)

    def x(self, seconds: Floats | float) -> Floats:
        return np.round(100 * np.log(seconds / self.start) / np.log(self.end / self.start), 1)

    def chart(self, title: str, description: str, shares: Floats, lines: Sequence[Line], late: float) -> Chart:
        spans = zip(self.edges[:-1], self.edges[1:], shares, strict=True)
        bars = [
            Bar(
                x=float(self.x(low)),
                width=round(86 / _BARS, 2),
                height=part / shares.max(),
                tone="warn" if (low + high) / 2 > late else "info",
                label=f"{spoken(low)} to {spoken(high)}: {share(part)}",
            )
            for low, high, part in spans
            if part > 1e-5
        ]
        ticks = [Mark(x=float(self.x(at)), label=spoken(at)) for at in _TICKS if 2 < self.x(at) < 97]
        marks = [Mark(x=float(self.x(at)), label=f"{label} {spoken(at)}", tone=tone) for at, label, tone in lines]
        stride = len(ticks) // (_MOST_TICKS + 1) + 1
        ticks = ticks[::stride]
        return Chart(title=title, description=description, bars=bars, ticks=ticks, marks=marks)


def over_durations(
    durations: Durations | None,
    *,
    lines: Sequence[Line] = (),
    schedules: Sequence[tuple[str, str, Profile]] = (),
    late: float = np.inf,
) -> Chart:
    """A chart of how long tasks take, with each schedule's reads under it.

    `schedules` are a label, a tone and a profile. Bars past `late` seconds stand out.
    """
    shown = [at for at, _, _ in lines] + [float(reads_until(profile, 0)[0]) for _, _, profile in schedules]
    if durations:
        shown += [max(durations.quantile(0.005), durations.quantile(0.5) / 100), durations.quantile(0.999)]
    axis = _TimeAxis(shown)
    shares = np.diff(durations.below(axis.edges)) if durations else np.zeros(_BARS)
    title = "How long tasks take" if durations else "When a task is read"
    about = f"Half finish within {spoken(durations.stated_quantile(0.5))}." if durations else "No durations are known."
    chart = axis.chart(title, about, shares, lines, late)
    for label, tone, profile in schedules:
        xs = np.unique(axis.x(reads_until(profile, axis.end)))
        chart.strips.append(Strip(label=label, tone=tone, xs=xs[xs <= 100].tolist()))
    return chart


def over_reply_times(seconds: Floats, lines: Sequence[Line]) -> Chart:
    axis = _TimeAxis([float(np.quantile(seconds, 0.005)), float(seconds.max()), *(at for at, _, _ in lines)])
    counts, _ = np.histogram(seconds.clip(axis.start), axis.edges)
    about = f"Half are answered within {spoken(float(np.median(seconds)))}."
    return axis.chart("How long answered reads take", about, counts / len(seconds), lines, np.inf)


def by_hour(title: str, hits: Ints, sizes: Ints, standing_out: set[int]) -> Chart:
    rates = hits / np.maximum(sizes, 1)
    bars = [
        Bar(
            x=round(100 * hour / 24, 1),
            width=3.6,
            height=rate / rates.max(),
            tone="bad" if hour in standing_out else "neutral",
            label=f"{hour:02}:00 UTC: {hits[hour]:,} of {sizes[hour]:,}, {share(rate)}",
        )
        for hour, rate in enumerate(rates)
        if rate
    ]
    ticks = [Mark(x=round(100 * (hour + 0.43) / 24, 1), label=f"{hour:02}:00") for hour in range(2, 24, 4)]
    return Chart(title=title, description=f"The tallest bar is {share(rates.max())}.", bars=bars, ticks=ticks)
