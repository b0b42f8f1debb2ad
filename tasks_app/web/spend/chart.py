"""Spending over time, as shapes for SVG. Positions across are percentages, and heights are pixels."""

import math
from collections import defaultdict
from datetime import date, timedelta
from typing import Any, NamedTuple

from django.conf import settings

from tasks_app.common import money
from tasks_app.rules.spending import day_of
from tasks_app.spend.headings import Heading
from tasks_app.spend.sums import Breakdown, Spending, all_of
from tasks_app.web.spend.periods import next_month
from tasks_app.web.spend.scope import HEADING_LABELS, WASTED, Scope, headings_named

TOP, FLOOR = 18, 198
SERIES = {Heading.RESULT: "info", Heading.OPEN: "neutral", WASTED: "bad"}  # with their tones, from the floor up
_MOST_DAYS, _MOST_MONTHS, _MOST_TICKS = 92, 60, 7
_MOST_LABELLED = 7  # bars; with more, a sum shows only under the pointer
_WIDEST_BAR = 0.06  # of the chart
_MULTIPLES = ((10**9, "B"), (10**6, "M"), (10**3, "k"))
_DAY = timedelta(days=1)


class Step(NamedTuple):
    first: date
    last: date
    tick: str


def _steps(first: date, last: date) -> tuple[str, list[Step]]:
    """Cuts the days into days, months or years, whichever gives bars that can be told apart."""
    days = (last - first).days + 1
    unit = "day" if days <= _MOST_DAYS else "month" if days <= 31 * _MOST_MONTHS else "year"
    steps, start = [], first
    while start <= last:
        following, tick = {
            "day": (start + _DAY, f"{start.day} {start:%b}"),
            "month": (next_month(start), f"{start:%b ’%y}"),
            "year": (date(start.year + 1, 1, 1), str(start.year)),
        }[unit]
        steps.append(Step(start, min(following - _DAY, last), tick))
        start = following
    return unit, steps


def _by_step(by_day: Breakdown, steps: list[Step]) -> list[Spending]:
    days: dict[Step, Breakdown] = defaultdict(dict)
    for number, spending in by_day.items():
        days[next(step for step in steps if day_of(number) <= step.last)][number] = spending
    return [all_of(days[step]) for step in steps]


def _round_top(most: int) -> int:
    """The least round amount that is no less, and whose half is round too."""
    tops = (digit * 10**power for power in range(1, 40) for digit in (2, 3, 4, 6, 8, 10))
    return next(top for top in tops if top >= most) if most else money.ONE


def _level(amount: int) -> str:
    """A round amount, short enough for the margin: "$20", "¥150k", or a plain number if the currency has no symbol."""
    size, letter = next((multiple for multiple in _MULTIPLES if amount >= multiple[0] * money.ONE), (1, ""))
    digits = f"{amount / (size * money.ONE):g}" if letter else money.as_text(amount).removesuffix(".00")
    return f"{money.SYMBOLS.get(settings.CURRENCY, '')}{digits}{letter}"


def draw(scope: Scope, first: date, last: date, by_day: Breakdown) -> dict[str, Any]:
    unit, steps = _steps(first, last)
    spent = _by_step(by_day, steps)
    top = _round_top(max(spending.total.known_amount for spending in spent))
    width = min(0.72 / len(steps), _WIDEST_BAR)
    columns = []
    for at, (step, spending) in enumerate(zip(steps, spent, strict=True)):
        if spending.total.attempts:
            middle = (at + 0.5) / len(steps)
            place = {"middle": f"{middle:.3%}", "x": f"{middle - width / 2:.3%}"}
            columns.append(place | _column(scope.narrowed(since=step.first, through=step.last), spending, top))
    every = math.ceil(len(steps) / _MOST_TICKS)
    return {
        "unit": unit,
        "is_roomy": len(steps) <= _MOST_LABELLED,
        "columns": columns,
        "width": f"{width:.3%}",
        "levels": [{"y": FLOOR - (FLOOR - TOP) * half // 2, "label": _level(top * half // 2)} for half in range(3)],
        "ticks": [
            {"x": f"{(at + 0.5) / len(steps):.2%}", "label": steps[at].tick} for at in range(len(steps))[::-every]
        ],
    }


def _column(scope: Scope, spending: Spending, top: int) -> dict[str, Any]:
    """One step's stack of bars. The estimated part of each is at its top."""
    bars, y = [], float(FLOOR)
    for name, tone in SERIES.items():
        part = spending.under(headings_named(name))
        if part.known_amount:
            height = max(part.known_amount / top * (FLOOR - TOP), 2)  # a little waste must still show
            estimated = height * part.estimated_amount / part.known_amount
            y -= height
            bars.append(
                {
                    "tone": tone,
                    "title": f"{scope.days}. {HEADING_LABELS[name]}: {part}",
                    "url": scope.narrowed(heading=name).tasks_url,
                    "estimated": {"y": round(y, 1), "height": round(estimated, 1)},
                    "charged": {"y": round(y + estimated, 1), "height": round(height - estimated, 1)},
                }
            )
    return {"scope": scope, "spending": spending, "bars": bars, "top": round(y, 1)}
